"""The hub's overview, and its last hour of traffic."""

from dataclasses import dataclass

from ...rules.authority import Caller
from ...rules.limits import Limits
from ...rules.records import Node, Run, Usage
from ...rules.roster import Agent
from ...rules.work.concerns import Concern
from ..db import hub
from ..db.models import Traffic
from ..db.sql import Session, Statement, timestamp
from ..mail import deliveries
from ..roster import member_views, members, nodes
from ..runs import runs
from . import concerns

_MINUTES = 60
_TO_THE_MINUTE = len("2027-01-02T09:30")

_TRAFFIC = Statement(Traffic.select(Traffic.minute, Traffic.count))


@dataclass(frozen=True)
class Overview:
    """The whole hub. `agents` leaves out those in a final state; `unread` counts the caller's own mail."""

    concerns: list[Concern]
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
        [member_views.view(row) for row in members.active(db)],
        hub.usage(db, limits),
        deliveries.unread_count(db, caller.name),
    )


def traffic(db: Session) -> list[int]:
    """Return the number of messages in each of the last 60 minutes, oldest first."""
    minutes = [timestamp(-60 * ago)[:_TO_THE_MINUTE] for ago in reversed(range(_MINUTES))]
    counts = {minute: count for minute, count in db.rows(_TRAFFIC)}  # noqa: C416
    return [counts.get(minute, 0) for minute in minutes]
