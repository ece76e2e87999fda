"""The event log, which triggers write. Each reader sees only what it could ask for directly."""

from dataclasses import replace

from ...rules import records
from ...rules.authority import Caller
from ...rules.states import RESOLVED
from ..agents import approvals
from ..db.models import Event
from ..db.sql import Row, Session, Statement, slot
from ..mail import deliveries, messages

PAGE = 100

_NEXT = Event.select().where(Event.id > slot("after"), Event.id <= slot("end")).order_by(Event.id).limit(PAGE)
_OF_HUB = Statement(_NEXT)
_OF_RUN = Statement(_NEXT.where(Event.run == slot("run")))
_LAST = Statement(Event.select(Event.id).order_by(Event.id.desc()).limit(1))


def last(db: Session) -> int:
    """Return the newest event's id, or 0."""
    return db.value(_LAST) or 0


def page(db: Session, caller: Caller, run: str | None, after: int) -> tuple[list[records.Event], int]:
    """Return the events that the caller may see among the next `PAGE`, and the cursor to go on from."""
    if caller.viewer:
        run = caller.run or ""
    end = last(db)
    rows = db.rows(_OF_HUB if run is None else _OF_RUN, run=run, after=after, end=end)
    shown = (_view(db, caller, row) for row in rows)
    return [event for event in shown if event], rows[-1]["id"] if len(rows) == PAGE else max(after, end)


def _view(db: Session, caller: Caller, row: Row) -> records.Event | None:
    event = records.Event(row["id"], row["ts"], row["kind"], row["run"], row["subject"], row["state"])
    if event.kind == "message":
        found = messages.at(db, caller, row["message"])
        return (
            replace(event, subject=messages.message_id(found), message=messages.view(found))
            if found
            else None
        )
    if event.kind == "approval":
        asked = approvals.get(db, event.subject) if caller.is_operator else None
        return asked and replace(event, approval=asked)
    if event.kind == "landing":
        return event if caller.is_operator else None
    if event.kind == "receipt":
        found = deliveries.visible(db, caller, row["delivery"])
        if not found:
            return None
        at_the_time = {"state": event.state, "resolved": event.state in RESOLVED, "since": event.ts}
        receipt = replace(deliveries.view(found), age=deliveries.age(event.ts), **at_the_time)
        return replace(event, subject=receipt.message, receipt=receipt)
    return None if event.kind == "rejection" and caller.viewer not in (None, event.subject) else event
