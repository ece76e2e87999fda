"""Runs: making, finding and closing them."""

import os
import re
import secrets
import shlex
from datetime import datetime
from fnmatch import fnmatchcase

from ...rules import records
from ...rules.authority import Caller
from ...rules.joining import DEFAULT_RUN
from ...rules.limits import Limits, hub_full
from ...rules.names import check_name, suggest
from ...rules.refusal import Refusal, in_field, quote
from ...rules.requests import ChangeWakes, NewRun
from ...rules.roster import OWN_RUN
from ...rules.wakes import DEFAULT_BUDGET
from ...rules.work.usage import ChangeCaps
from ..db import audit, hub, topics
from ..db.models import Archive, Run, Tally
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import log, wakes
from ..roster import members
from . import blockers, caps, repositories, usage
from .repositories import Prepared

_ID = r"run-[0-9a-f]{12}"
_LISTED = 20
_SEE_ALL = "See `runbus run list`."
_BUSY = "The run cannot close yet. Use `runbus run finish {}`, or clear each of these:"

_ALL = Statement(Run.select().where(Run.state != "archived").order_by(Run.created))
_BY_ID = Statement(Run.select().where(Run.id == slot("run")))
_BY_NAME = Statement(Run.select().where(Run.name == slot("run")).order_by(Run.created))
_BY_SOURCE = Statement(Run.select(Run.id).where(Run.source == slot("source")))
_ARCHIVED = Statement(
    Archive.select()
    .where((Archive.run == slot("run")) | (Archive.name == slot("run")))
    .order_by(Archive.started.desc())
)
_ADD = Statement(Run.insert(**slots("id", "name", "state", "created", "source", "wake", "budget")))
_MARK_ARCHIVED = Statement(Run.update(state="archived", source=None).where(Run.id == slot("run")))
_CLOSE = Statement(Run.update(state="closed", closed=slot("now")).where(Run.id == slot("run")))
_TALLY = Statement(Tally.select(Tally.state, Tally.count).where(Tally.run == slot("run"), Tally.count > 0))


def find(db: Session, caller: Caller, run: str, *, to_change: bool = False) -> Row:
    """Return a run by id or name. `-` means an agent's own run, or an operator's only open one.

    A name that fits several means the open one. With none open, a reader gets the newest.
    """
    if not caller.is_operator:
        return _own(db, caller, run)
    if run == OWN_RUN:
        return _only_open(db)
    found = _called(db, run)
    return _only(_open(found) or (found if to_change else found[-1:]))


def find_exactly(db: Session, run: str, *, to_close: bool = False) -> Row:
    """Return a run for a step that cannot be undone: it must be named, and the name must fit one run.

    Only an open run can close, so for that a closed namesake does not count.
    """
    if run == OWN_RUN:
        raise Refusal("invalid", "This cannot be undone, so it needs the run's name or id.", _SEE_ALL)
    found = _called(db, run)
    return _only((to_close and _open(found)) or found)


def _own(db: Session, caller: Caller, run: str) -> Row:
    own = db.row(_BY_ID, run=caller.run)
    if not own:
        raise members.in_no_run()
    if run not in (OWN_RUN, own["id"], own["name"]):
        raise Refusal("unknown-run", f"You are not in the run {quote(run)}.", "See `runbus-agent whoami`.")
    return own


def _only_open(db: Session) -> Row:
    retained = db.rows(_ALL)
    if len(found := _open(retained)) == 1:
        return found[0]
    if found:
        raise Refusal("ambiguous", f"Several runs are open: {_newest(found)}.", "Name one with --run.")
    closed = f", or name a closed one with --run: {_newest(retained)}" if retained else ""
    raise Refusal("unknown-run", "No run is open.", f"Open one with `runbus run create NAME`{closed}.")


def _newest(found: list[Row]) -> str:
    names = list(dict.fromkeys(each["name"] for each in reversed(found)))
    return ", ".join(names[:_LISTED]) + (" and more" if names[_LISTED:] else "")


def _called(db: Session, run: str) -> list[Row]:
    """Return the runs with this id or name, oldest first. Refuse if there is none."""
    found = db.rows(_BY_ID, run=run) if re.fullmatch(_ID, run) else []
    found = [each for each in found or db.rows(_BY_NAME, run=run) if each["state"] != "archived"]
    if not found and (archive := db.row(_ARCHIVED, run=run)):
        bundle = f"{archive['output']}/{repositories.BUNDLE}"
        remedy = f"For its code, run `git clone {shlex.quote(bundle)}`." * os.path.exists(bundle)
        raise Refusal("archived", f"The run {archive['name']} was archived to {archive['output']}.", remedy)
    if not found:
        hint = suggest(run, (each["name"] for each in db.rows(_ALL)), _SEE_ALL)
        raise Refusal("unknown-run", f"There is no run {quote(run)}.", hint)
    return found


def _open(found: list[Row]) -> list[Row]:
    return [each for each in found if each["state"] == "open"]


def _only(found: list[Row]) -> Row:
    if len(found) > 1:
        choices = ", ".join(f"{each['id']} ({each['state']}, made {each['created']})" for each in found)
        raise Refusal("ambiguous", f"Several runs are named {found[0]['name']}: {choices}.", "Use an id.")
    return found[0]


def by_id(db: Session, run: str) -> Row:
    return db.one(_BY_ID, run=run)


def check_open(run: Row) -> None:
    if run["state"] != "open":
        raise Refusal(
            "run-closed", f"The run {run['name']} is closed.", "Make one with `runbus run create NAME`."
        )


def view(db: Session, run: Row) -> records.Run:
    counts = {state: count for state, count in db.rows(_TALLY, run=run["id"])}  # noqa: C416
    waking = records.Wakes(bool(run["wake"]), run["budget"], bool(run["paused"]), wakes.held(db, run["id"]))
    facts = run["id"], run["name"], run["state"], run["created"], run["messages"]
    repository = repositories.find(db, run["id"])
    return records.Run(*facts, counts, waking, usage.of_run(db, run), repository, run["closed"])


def every(db: Session) -> list[records.Run]:
    return [view(db, run) for run in db.rows(_ALL)]


def matching(
    db: Session, state: str | None, name: str | None, before: datetime | None, since: datetime | None
) -> list[records.Run]:
    """Return the runs that fit. `name` may hold * and ?. A closed run's age counts from its closing."""
    return [
        view(db, run)
        for run in db.rows(_ALL)
        if state in (None, run["state"])
        and (name is None or fnmatchcase(run["name"], name))
        and is_between(run["closed"] or run["created"], since, before)
    ]


def is_between(moment: str, since: datetime | None, before: datetime | None) -> bool:
    time = log.time_of(moment)
    return (not since or time >= log.aware(since)) and (not before or time < log.aware(before))


def open_ids(db: Session) -> list[str]:
    return [run["id"] for run in _open(db.rows(_ALL))]


def open_named(db: Session, name: str) -> Row | None:
    return next(iter(_open(db.rows(_BY_NAME, run=name))), None)


def general(tx: Transaction) -> Row:
    """Return the run for agents who name none, making it if need be."""
    return open_named(tx, DEFAULT_RUN) or by_id(tx, add(tx, DEFAULT_RUN))


def change_wakes(tx: Transaction, caller: Caller, run: str, request: ChangeWakes) -> records.Run:
    """Change a run's wake settings. `general` can be set to wake before anyone has joined it."""
    found = (
        general(tx) if run == DEFAULT_RUN and request.by_default else find(tx, caller, run, to_change=True)
    )
    check_open(found)
    wakes.change(tx, caller, found["id"], request)
    return view(tx, by_id(tx, found["id"]))


def change_caps(tx: Transaction, caller: Caller, run: str, request: ChangeCaps) -> records.Run:
    check_open(found := find(tx, caller, run, to_change=True))
    caps.change(tx, caller, found["id"], request)
    return view(tx, by_id(tx, found["id"]))


def create(tx: Transaction, caller: Caller, request: NewRun, made: Prepared | None = None) -> records.Run:
    run = add(tx, request.name, wake=request.wake, run=made and made.run)
    audit.record(tx, caller, "run.create", run, request.name + (" --wake" if request.wake else ""))
    if made:
        repositories.add(tx, caller, made)
    if (request.max_tokens, request.max_cost) != (None, None):
        caps.change(tx, caller, run, ChangeCaps(request.max_tokens, request.max_cost))
    return view(tx, by_id(tx, run))


def check_new(db: Session, name: str, limit: int, replacing: str | None = None) -> None:
    with in_field("name"):
        if re.fullmatch(_ID, check_name(name, "a run's name")):
            raise Refusal("invalid", f"{name} looks like a run's id.", "Pick another name.")
        if (existing := open_named(db, name)) and existing["id"] != replacing:
            cause = f"The open run {existing['id']} is named {name}."
            raise Refusal("name-taken", cause, "Use it, or pick another name.")
    _check_capacity(db, limit)


def new_id() -> str:
    return f"run-{secrets.token_hex(6)}"


def add(
    tx: Transaction, name: str, *, wake: bool = False, source: str | None = None, run: str | None = None
) -> str:
    """Insert a run, and return its id. One with a `source` is imported history, and starts closed."""
    if source:
        _check_capacity(tx, tx.limits.runs)
    else:
        check_new(tx, name, tx.limits.runs)
    run, state = run or new_id(), "closed" if source else "open"
    tx.insert(
        _ADD, id=run, name=name, state=state, created=tx.now, source=source, wake=wake, budget=DEFAULT_BUDGET
    )
    tx.topics.add(topics.RUNS)
    return run


def imported_from(db: Session, source: str) -> str | None:
    return db.value(_BY_SOURCE, source=source)


def close(tx: Transaction, caller: Caller, run: str) -> records.Run:
    blockers.refuse("run-busy", _BUSY.format(run), blockers.to_closing(tx, run))
    if by_id(tx, run)["state"] == "open":
        tx.change(_CLOSE, run=run, now=tx.now)
        audit.record(tx, caller, "run.close", run)
        tx.topics.update((topics.RUNS, topics.CAPACITY))  # the other runs' shares grow
    return view(tx, by_id(tx, run))


def mark_archived(tx: Transaction, run: str) -> None:
    tx.change(_MARK_ARCHIVED, run=run)
    tx.topics.add(topics.RUNS)


def _check_capacity(db: Session, limit: int) -> None:
    if hub.facts(db)["runs"] >= limit:
        raise hub_full(Limits(runs=limit), "runs")
