"""The whole hub at a glance, and what happened in it last."""

from bisect import bisect_left
from dataclasses import dataclass

from peewee import SQL, fn

from ..rules.authority import Caller
from ..rules.limits import Limits
from ..rules.records import AuditEntry, Node, Run, Usage
from ..rules.roster import Agent
from . import concerns, deliveries, events, hub, members, nodes, runs
from .models import Audit, Event
from .sql import Session, Statement, slot, timestamp

_MINUTES = 60
_TO_THE_MINUTE = len("2027-01-02T09:30")
_MINUTE = fn.SUBSTR(Event.ts, 1, _TO_THE_MINUTE)

_TIME_AT = Statement(Event.select(Event.ts).where(Event.id >= slot("id")).order_by(Event.id).limit(1))
_PER_MINUTE = Statement(
    Event.select(_MINUTE, fn.COUNT(SQL("*")))
    .where(Event.id >= slot("id"), Event.kind == "message")
    .group_by(_MINUTE)
)
_AUDIT = Statement(
    Audit.select().where(Audit.id < slot("before")).order_by(Audit.id.desc()).limit(slot("limit"))
)


@dataclass(frozen=True)
class Overview:
    """`agents` have not stopped or left. `unread` is the caller's own mail."""

    concerns: list[concerns.Concern]
    nodes: list[Node]
    runs: list[Run]
    agents: list[Agent]
    capacity: list[Usage]
    unread: int


def gather(db: Session, caller: Caller, limits: Limits) -> Overview:
    return Overview(
        concerns.every(db, limits),
        nodes.every(db),
        runs.every(db),
        [members.view(row) for row in members.active(db)],
        hub.usage(db, limits),
        deliveries.unread_count(db, caller.name),
    )


def traffic(db: Session) -> list[int]:
    """Events are in time order, so bisection finds the hour's first with no index on the send path."""
    minutes = [timestamp(-60 * ago)[:_TO_THE_MINUTE] for ago in reversed(range(_MINUTES))]
    first = bisect_left(
        range(events.last(db) + 1), minutes[0], key=lambda id: db.value(_TIME_AT, id=id) or ""
    )
    counts = {minute: count for minute, count in db.rows(_PER_MINUTE, id=first)}  # noqa: C416
    return [counts.get(minute, 0) for minute in minutes]


def latest_audit(db: Session, before: int, limit: int) -> list[AuditEntry]:
    return [AuditEntry(**row) for row in db.rows(_AUDIT, before=before, limit=limit)]
