"""A run's landings: the queue, each one's steps, and the notice of an outcome that nobody waited for."""

import json
from collections.abc import Sequence
from dataclasses import replace

from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.body import MAX_BODY_BYTES, encode_body
from ...rules.refusal import Refusal
from ...rules.states import RECEIVING
from ...rules.work.code import check_commit, kept_ref
from ...rules.work.landings import (
    OUTPUT_CHARACTERS,
    CheckVerdict,
    Landing,
    LandingState,
    NewLanding,
    outcome,
)
from ..db import audit, models, topics
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp, unless_null
from ..mail import commits, notices, wakes
from ..roster import members, newcomers
from . import repositories, runs, saves, tasks

ON_BRANCH = ("landed", "contained")
_REFUSED = ("conflict", "check-failed", "failed")
MOST_OPEN = 8  # of one asker
NOTICE_SECONDS = 10  # time for a tool that timed out to be called again

_ROW = models.Landing
_THIS = _ROW.id == slot("id")
_IS_OPEN = _ROW.ended.is_null()

_FIND = Statement(_ROW.select().where(_THIS))
_LISTED = (
    _ROW.select()
    .where(_ROW.run == slot("run"), _ROW.id > slot("after"), unless_null("by", _ROW.asker == slot("by")))
    .limit(slot("limit"))
)
_OLDEST, _NEWEST = Statement(_LISTED.order_by(_ROW.id)), Statement(_LISTED.order_by(_ROW.id.desc()))
_ENDED_SINCE = (_ROW.run == slot("run")) & (_ROW.ended >= slot("since"))
_COUNTS = Statement(_ROW.select(_ROW.state, fn.COUNT(SQL("*"))).where(_ENDED_SINCE).group_by(_ROW.state))
_ASKERS = Statement(_ROW.select(_ROW.asker).where(_ENDED_SINCE).distinct())
_LAST_OF_EACH = _ROW.select(fn.MAX(_ROW.id)).where(_ROW.run == slot("run")).group_by(_ROW.asker)
_LAST_REFUSED = Statement(
    _ROW.select().where(_ROW.id.in_(_LAST_OF_EACH), _ENDED_SINCE, _ROW.state.in_(_REFUSED)).order_by(_ROW.id)
)
_OPEN = Statement(_ROW.select().where(_IS_OPEN).order_by(_ROW.run, _ROW.id))
_QUEUE = Statement(_ROW.select().where(_IS_OPEN, _ROW.run == slot("run")).order_by(_ROW.id))
_LATEST = Statement(
    _ROW.select()
    .where(_ROW.asker == slot("asker"), _ROW.tip == slot("tip"))
    .order_by(_ROW.id.desc())
    .limit(1)
)
_NEXT_NOTICE = Statement(
    _ROW.select().where(_ROW.notice_due.is_null(False)).order_by(_ROW.notice_due).limit(1)
)
_ADD = Statement(_ROW.insert(**slots("run", "asker", "kind", "tip", "unchecked", "asked")))
_STEP = Statement(_ROW.update(**slots("state", "onto", "merged")).where(_THIS, _IS_OPEN))
_PASS = Statement(_ROW.update(state="moving", checked=1).where(_THIS))
_END = Statement(
    _ROW.update(**slots("state", "files", "output", "why", "ended", "notice_due")).where(_THIS, _IS_OPEN)
)
_SEEN = Statement(_ROW.update(seen=1, notice_due=None).where(_THIS, _ROW.ended.is_null(False)))
_NOTICED = Statement(_ROW.update(notice_due=None).where(_THIS))


def view(row: Row) -> Landing:
    asked = row["id"], row["run"], row["asker"], row["tip"], row["asked"], row["state"]
    found = json.loads(row["files"]), row["output"], row["why"], row["ended"]
    return Landing(*asked, row["onto"], row["merged"], bool(row["checked"]), *found)


def get(db: Session, id: int) -> Row:
    if not (row := db.row(_FIND, id=id)):
        raise _unknown(id)
    return row


def find(db: Session, caller: Caller, run: str, id: int) -> Row:
    """Return one of a run's landings. An agent finds only its own."""
    row = get(db, id)
    if row["run"] != run or caller.viewer not in (None, row["asker"]):
        raise _unknown(id)
    return row


def page(db: Session, caller: Caller, run: str, after: int, limit: int, newest: bool) -> list[Landing]:
    rows = db.rows(_NEWEST if newest else _OLDEST, run=run, by=caller.viewer, after=after, limit=limit)
    return [view(row) for row in rows]


def last_of(db: Session, run: str, asker: str) -> Landing | None:
    row = db.row(_NEWEST, run=run, by=asker, after=0, limit=1)
    return view(row) if row else None


def counts(db: Session, run: str, since: str | None) -> dict[str, int]:
    """Count the landings that have ended, by state."""
    return {row[0]: row[1] for row in db.rows(_COUNTS, run=run, since=since or "")}


def askers(db: Session, run: str, since: str) -> set[str]:
    """Return those whose landings have ended from that time on."""
    return {row[0] for row in db.rows(_ASKERS, run=run, since=since)}


def last_refused(db: Session, run: str, since: str | None) -> list[Landing]:
    """Return the landings that failed and whose askers have not tried again."""
    return [view(row) for row in db.rows(_LAST_REFUSED, run=run, since=since or "")]


def every_open(db: Session) -> list[Row]:
    return db.rows(_OPEN)


def queue(db: Session, run: str) -> list[Row]:
    """Return a run's open landings. It is the turn of the first."""
    return db.rows(_QUEUE, run=run)


def add(tx: Transaction, caller: Caller, run: str, new: NewLanding) -> int:
    """Queue a landing and return its id, or that of the same one if it is open or its verdict is unseen.

    A launched agent's commit is fetched from its node. Anyone else's must be on the controller already.
    """
    found, tip = runs.by_id(tx, run), check_commit(new.commit)
    runs.check_open(found)
    repositories.require(tx, found)
    if new.unchecked and not caller.is_operator:
        raise Refusal("forbidden", "Only an operator can land without the run's check.", "Ask one.")
    same = tx.row(_LATEST, asker=caller.name, tip=tip)
    if same and (same["run"], same["unchecked"]) == (run, new.unchecked) and _is_awaited(same):
        return same["id"]
    _check_asker(tx, caller, run)
    if (caller.kind == "joined" and not commits.is_supplied(tx, run, caller.name, tip)) or (
        caller.is_operator and not repositories.read_ref(repositories.path_of(tx, run), kept_ref(tip))
    ):
        raise Refusal("unknown-ref", f"The controller was not given the commit {tip}.", "Upload it first.")
    if caller.is_operator:
        audit.record(tx, caller, "run.land", run, tip + ", unchecked" * new.unchecked)
    tx.topics.add(topics.LANDINGS)
    who = {"asker": caller.name, "kind": caller.kind}
    return tx.insert(_ADD, run=run, tip=tip, unchecked=new.unchecked, asked=tx.now, **who)


def step(tx: Transaction, id: int, state: LandingState, onto: str, merged: str | None) -> None:
    """Record the merge of a landing that is still open."""
    tx.change(_STEP, id=id, state=state, onto=onto, merged=merged)
    tx.topics.add(topics.LANDINGS)


def judge(tx: Transaction, id: int, verdict: CheckVerdict) -> None:
    """Record a verdict, if the landing is being checked on that very commit."""
    row = get(tx, id)
    if (row["state"], row["merged"]) != ("checking", verdict.commit):
        return
    if verdict.passed:
        tx.change(_PASS, id=id)
        tx.topics.add(topics.LANDINGS)
    else:
        seconds = repositories.require(tx, runs.by_id(tx, row["run"])).check_seconds
        end(tx, id, "check-failed", verdict.why(seconds), output=verdict.output[-OUTPUT_CHARACTERS:])


def end(
    tx: Transaction,
    id: int,
    state: LandingState,
    why: str | None = None,
    *,
    files: Sequence[str] = (),
    output: str | None = None,
) -> None:
    """End a landing, unless it has ended."""
    row = get(tx, id)
    due = None if row["kind"] == "operator" else timestamp(NOTICE_SECONDS)
    found = {"files": json.dumps(files), "output": output, "why": why and why[:1000]}
    if tx.change(_END, id=id, state=state, ended=tx.now, notice_due=due, **found):
        tasks.landing_ended(tx, id, is_on_branch=state in ON_BRANCH)
    tx.topics.add(topics.LANDINGS)
    if state == "landed":
        tx.topics.add(topics.BRANCHES)
        saves.ask(tx, row["asker"])  # its list of unlanded changes is out of date


def cancel(tx: Transaction, caller: Caller, run: str, id: int) -> Landing:
    """Cancel an open landing, unless it has passed and the branch is moving."""
    row = find(tx, caller, run, id)
    if row["state"] in ("waiting", "checking"):
        end(tx, id, "cancelled", f"It was cancelled by {caller.name}.")
        audit.record(tx, caller, "landing.cancel", run, str(id))
    elif row["state"] != "cancelled":
        cause = f"Landing {id} is past cancelling: its state is {row['state']}."
        raise Refusal("settled", cause, f"See `runbus run landings {run}`.")
    return view(get(tx, id))


def mark_seen(tx: Transaction, id: int) -> None:
    tx.change(_SEEN, id=id)


def next_notice(db: Session) -> Row | None:
    return db.row(_NEXT_NOTICE)


def send_notice(tx: Transaction, id: int) -> None:
    """Tell an agent how its landing ended, unless it has seen that or been told."""
    if not (row := tx.row(_FIND, id=id)) or not row["notice_due"]:
        return
    tx.change(_NOTICED, id=id)
    member, run = members.current(tx, row["asker"]), row["run"]
    if member and member["run"] == run and member["state"] in RECEIVING:
        wake = wakes.allow(tx, run, row["asker"], by_operator=False) if member["direct"] else None
        notices.send(tx, run, row["asker"], f"Landing {id}: {row['state']}", _notice(view(row)), wake=wake)


def _notice(landing: Landing) -> str:
    """Return the outcome, with as much of its files, output and cause as a message can hold."""
    while len(encode_body({"text": ""})) + len(json.dumps(text := outcome(landing))) > MAX_BODY_BYTES:
        files, output, why = landing.files, landing.output or "", landing.why or ""
        shorter = why if landing.files or landing.output else why[: len(why) // 2]
        landing = replace(
            landing, files=files[: len(files) // 2], output=output[len(output) // 2 + 1 :], why=shorter
        )
    return text


def _is_awaited(row: Row) -> bool:
    if row["ended"] is None:
        return True
    has_verdict = row["state"] not in ("failed", "cancelled")
    return not row["seen"] and bool(has_verdict or row["notice_due"])


def _check_asker(db: Session, caller: Caller, run: str) -> None:
    if newcomers.being_finished(db, run):
        raise Refusal("run-closed", "The run is being finished, so nothing more can land.")
    member = None if caller.is_operator else members.current(db, caller.name)
    if not (caller.is_operator or (member and member["state"] in RECEIVING)):
        raise Refusal("agent-gone", "An agent that is stopped, or has left, can land nothing.")
    if sum(row["asker"] == caller.name for row in queue(db, run)) >= MOST_OPEN:
        raise Refusal("capacity", f"You have {MOST_OPEN} landings open.", "Wait until one ends.")


def _unknown(id: int) -> Refusal:
    return Refusal("unknown-landing", f"There is no landing {id} here.", "List the run's landings.")
