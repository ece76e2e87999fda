"""The hub's record of the snapshots that it wrote, and of what went wrong with the latest."""

import secrets

import msgspec

from ....rules.authority import Caller
from ....rules.work.snapshots import NewSnapshot, Snapshot
from ...db import audit, models, topics
from ...db.disk import folder_of
from ...db.sql import Row, Session, Statement, Transaction, slot, slots
from .. import bundles

_BY_HAND_KEPT = 16  # rows, not folders
_MOST_NAMED = 3

_ROW, _FAULT = models.Snapshot, models.SnapshotFault
_NEWEST_FIRST = _ROW.select().order_by(_ROW.id.desc())
_WHOLE = _NEWEST_FIRST.where(_ROW.result.is_null(False))
_EVERY = Statement(_NEWEST_FIRST)
_NEWEST = Statement(_WHOLE.limit(1))
_SCHEDULED = Statement(_NEWEST_FIRST.where(_ROW.scheduled))
_ADD = Statement(_ROW.insert(**slots("name", "path", "scheduled")))
_FINISH = Statement(_ROW.update(**slots("result")).where(_ROW.name == slot("name")))
_FORGET = Statement(_ROW.delete().where(_ROW.name == slot("name")))
_BY_HAND = _ROW.select(_ROW.id).where(~_ROW.scheduled).order_by(_ROW.id.desc())
_TRIM = Statement(_ROW.delete().where(_ROW.id.in_(_BY_HAND.offset(_BY_HAND_KEPT))))
_FAULTS = Statement(_FAULT.select())
_SET_FAULT = Statement(_FAULT.replace(**slots("scheduled", "cause")))
_END_SCHEDULE = Statement(_FAULT.delete().where(_FAULT.scheduled))
_CLEAR_FAULTS = Statement(_FAULT.delete().where(_FAULT.scheduled <= slot("scheduled")))


class Order(msgspec.Struct):
    """What the writing process is to do. `earlier` has the paths and names of snapshots, newest first."""

    name: str
    state: str
    output: str
    skip_damaged: bool
    earlier: list[tuple[str, str]]


class Outcome(msgspec.Struct):
    """What the writing process answers: a snapshot, or else a refusal's code and message."""

    snapshot: Snapshot | None
    code: str = ""
    message: str = ""


def view(row: Row) -> Snapshot | None:
    return msgspec.json.decode(row["result"], type=Snapshot) if row["result"] else None


def newest(db: Session) -> Snapshot | None:
    return view(row) if (row := db.row(_NEWEST)) else None


def scheduled(db: Session) -> list[Row]:
    """Return the schedule's snapshots, newest first, with those that may never have been finished."""
    return db.rows(_SCHEDULED)


def faults(db: Session) -> list[Row]:
    return db.rows(_FAULTS)


def begin(tx: Transaction, request: NewSnapshot, *, scheduled: bool) -> Order:
    """Record a snapshot before it is written, so that one which outlives a crash is known as the hub's."""
    earlier = [(row["path"], row["name"]) for row in tx.rows(_EVERY)]
    tx.insert(_ADD, name=(name := secrets.token_hex(8)), path=request.output, scheduled=scheduled)
    return Order(name, folder_of(tx), request.output, request.skip_damaged, earlier)


def finish(tx: Transaction, caller: Caller | None, name: str, made: Snapshot) -> None:
    """Record a whole snapshot. With no caller it is the schedule's, which also ends the schedule's fault."""
    tx.change(_FINISH, name=name, result=msgspec.json.encode(made).decode())
    tx.change(_TRIM)
    tx.change(_CLEAR_FAULTS, scheduled=not caller)
    if caller:
        audit.record(tx, caller, "hub.snapshot", made.path)
    causes: list[str] = []
    if made.left_out and not caller:
        lacking = bundles.listed(made.left_out, _MOST_NAMED)
        causes.append(f"The snapshot {made.path} lacks what is damaged in {folder_of(tx)}: {lacking}.")
    if made.damaged_earlier:
        damaged = bundles.listed(made.damaged_earlier, _MOST_NAMED)
        causes.append(f"An earlier snapshot is damaged: {damaged}. {made.path} does not share that damage.")
    if causes:
        note_fault(tx, " ".join(causes), scheduled=not caller)


def note_fault(tx: Transaction, cause: str, *, scheduled: bool) -> None:
    tx.change(_SET_FAULT, scheduled=scheduled, cause=cause)
    tx.topics.add(topics.CONCERNS)


def end_schedule(tx: Transaction) -> None:
    """Forget the fault of a schedule that is now switched off."""
    tx.change(_END_SCHEDULE)


def forget(tx: Transaction, name: str) -> None:
    tx.change(_FORGET, name=name)
