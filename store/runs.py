"""Runs: making, finding and closing them."""

import re
import secrets

from ..rules import records
from ..rules.authority import Caller
from ..rules.joining import DEFAULT_RUN
from ..rules.limits import Limits, hub_full
from ..rules.names import check_name, suggest
from ..rules.refusal import Refusal, quote
from ..rules.requests import NewRun
from ..rules.roster import OWN_RUN
from ..rules.waking import DEFAULT_BUDGET
from . import audit, hub, members, obstacles, topics, wakes
from .models import Archive, Run, Tally
from .sql import Row, Session, Statement, Transaction, slot, slots

_ID = r"run-[0-9a-f]{12}"
_BUSY = "The run cannot close yet. Use `runbus run finish`, or clear each of these:"

_ALL = Statement(Run.select().where(Run.state != "archived").order_by(Run.created))
_BY_ID = Statement(Run.select().where(Run.id == slot("run")))
_BY_NAME = Statement(Run.select().where(Run.name == slot("run")))
_BY_SOURCE = Statement(Run.select(Run.id).where(Run.source == slot("source")))
_ARCHIVED = Statement(
    Archive.select()
    .where((Archive.run == slot("run")) | (Archive.name == slot("run")))
    .order_by(Archive.started.desc())
)
_ADD = Statement(Run.insert(**slots("id", "name", "state", "created", "source", "wake", "budget")))
_MARK_ARCHIVED = Statement(Run.update(state="archived", source=None).where(Run.id == slot("run")))
_CLOSE = Statement(Run.update(state="closed").where(Run.id == slot("run")))
_TALLY = Statement(Tally.select(Tally.state, Tally.count).where(Tally.run == slot("run"), Tally.count > 0))


def find(db: Session, caller: Caller, run: str, *, to_change: bool = False) -> Row:
    """By id or name. Only an open run can change, so for that the open one is meant."""
    if not caller.is_operator:
        own = db.row(_BY_ID, run=caller.run)
        if not own:
            raise members.in_no_run()
        if run not in (OWN_RUN, own["id"], own["name"]):
            raise Refusal(
                "unknown-run", f"You are not in the run {quote(run)}.", "See `runbus-agent whoami`."
            )
        return own
    found = db.rows(_BY_ID, run=run) if re.fullmatch(_ID, run) else []
    found = [each for each in found or db.rows(_BY_NAME, run=run) if each["state"] != "archived"]
    if to_change:
        found = [each for each in found if each["state"] == "open"] or found
    if not found and (archive := db.row(_ARCHIVED, run=run)):
        raise Refusal("archived", f"The run {archive['name']} was archived to {archive['output']}.")
    if not found:
        hint = suggest(run, (each["name"] for each in db.rows(_ALL)), "See `runbus run list`.")
        raise Refusal("unknown-run", f"There is no run {quote(run)}.", hint)
    if len(found) > 1:
        choices = ", ".join(f"{each['id']} ({each['state']}, made {each['created']})" for each in found)
        raise Refusal("ambiguous", f"Several runs are named {run}: {choices}.", "Use an id.")
    return found[0]


def by_id(db: Session, run: str) -> Row:
    return db.one(_BY_ID, run=run)


def check_open(run: Row) -> None:
    if run["state"] != "open":
        raise Refusal("run-closed", f"The run {run['name']} is closed.", "Make one with `runbus run create`.")


def view(db: Session, run: Row) -> records.Run:
    counts = {state: count for state, count in db.rows(_TALLY, run=run["id"])}  # noqa: C416
    allowance = records.Wakes(
        bool(run["wake"]), run["budget"], bool(run["paused"]), wakes.held(db, run["id"])
    )
    return records.Run(
        run["id"], run["name"], run["state"], run["created"], run["messages"], counts, allowance
    )


def every(db: Session) -> list[records.Run]:
    return [view(db, run) for run in db.rows(_ALL)]


def open_ids(db: Session) -> list[str]:
    return [run["id"] for run in db.rows(_ALL) if run["state"] == "open"]


def open_named(db: Session, name: str) -> Row | None:
    return next((run for run in db.rows(_BY_NAME, run=name) if run["state"] == "open"), None)


def general(tx: Transaction) -> Row:
    """The run for agents who name none, made on demand."""
    return open_named(tx, DEFAULT_RUN) or by_id(tx, add(tx, DEFAULT_RUN))


def create(tx: Transaction, caller: Caller, request: NewRun) -> records.Run:
    run = add(tx, request.name, wake=request.wake)
    audit.record(tx, caller, "run.create", run, request.name + (" --wake" if request.wake else ""))
    return view(tx, by_id(tx, run))


def check_new(db: Session, name: str, limit: int, replacing: str | None = None) -> None:
    if re.fullmatch(_ID, check_name(name, "a run's name")):
        raise Refusal("invalid", f"{name} looks like a run's id.", "Pick another name.")
    if (existing := open_named(db, name)) and existing["id"] != replacing:
        cause = f"The open run {existing['id']} is named {name}."
        raise Refusal("name-taken", cause, "Use it, or pick another name.")
    _check_room(db, limit)


def add(tx: Transaction, name: str, *, wake: bool = False, source: str | None = None) -> str:
    """A run with a `source` is imported history, so it is born closed."""
    if source:
        _check_room(tx, tx.limits.runs)
    else:
        check_new(tx, name, tx.limits.runs)
    run, state = f"run-{secrets.token_hex(6)}", "closed" if source else "open"
    tx.insert(
        _ADD, id=run, name=name, state=state, created=tx.now, source=source, wake=wake, budget=DEFAULT_BUDGET
    )
    tx.topics.add(topics.RUNS)
    return run


def imported_from(db: Session, source: str) -> str | None:
    return db.value(_BY_SOURCE, source=source)


def close(tx: Transaction, caller: Caller, run: str) -> records.Run:
    obstacles.refuse("run-busy", _BUSY, obstacles.to_closing(tx, run))
    if by_id(tx, run)["state"] == "open":
        tx.change(_CLOSE, run=run)
        audit.record(tx, caller, "run.close", run)
        tx.topics.add(topics.RUNS)
    return view(tx, by_id(tx, run))


def mark_archived(tx: Transaction, run: str) -> None:
    tx.change(_MARK_ARCHIVED, run=run)
    tx.topics.add(topics.RUNS)


def _check_room(db: Session, limit: int) -> None:
    if hub.facts(db)["runs"] >= limit:
        raise hub_full(Limits(runs=limit), "runs")
