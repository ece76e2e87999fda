"""Finishing a run: what it would take, and the last step, which happens whole or not at all."""

from collections import Counter

from ..rules.authority import Caller
from ..rules.requests import NewRun
from ..rules.retention import Finish, FinishPlan
from ..rules.states import FINAL
from . import deliveries, joins, members, obstacles, runs
from .sql import Row, Session, Transaction


def plan(db: Session, run: Row) -> FinishPlan:
    present = [agent for agent in members.of_run(db, run["id"]) if agent.state not in FINAL]
    mail = list(obstacles.open_deliveries(db, run["id"]))
    return FinishPlan(
        id=run["id"],
        name=run["name"],
        open=run["state"] == "open",
        stop=[agent for agent in present if agent.kind == "launched"],
        remove=[agent for agent in present if agent.kind == "joined"],
        cancel=dict(Counter(row["recipient"] for row in mail if not obstacles.is_stuck(row))),
        blocked=obstacles.first_of(obstacles.of_delivery(row) for row in mail if obstacles.is_stuck(row)),
    )


def check(db: Session, run: Row, request: Finish, limit: int) -> None:
    """Refuse what can be foreseen, before any agent is stopped."""
    if request.successor is None:
        return
    if run["state"] == "open" or not runs.open_named(db, request.successor):  # else this is a repeat
        runs.check_open(run)
        runs.check_new(db, request.successor, limit, replacing=run["id"])
        for member in _joined(db, run["id"]):
            joins.check_read(db, member, request.cancel_unread)


def finish(tx: Transaction, caller: Caller, run: str, request: Finish) -> None:
    """The launched agents are stopped by now."""
    joined, wake = _joined(tx, run), bool(runs.by_id(tx, run)["wake"])
    for member in joined:
        joins.leave(tx, member["name"], request.cancel_unread or request.successor is None)
    for row in list(obstacles.open_deliveries(tx, run)):
        if row["state"] in ("host-stored", "queued") and not row["doubt"]:
            deliveries.move(tx, [row["id"]], "cancelled")
    runs.close(tx, caller, run)
    if request.successor is None:
        return
    successor = runs.create(tx, caller, NewRun(request.successor, wake))
    for member in joined:
        members.enrol(tx, successor.id, member["name"], member["label"], "ready", direct=member["direct"])
        if member["role"] != "agent":
            members.set_role(tx, caller, member["name"], member["role"])


def _joined(db: Session, run: str) -> list[Row]:
    return [
        row for row in members.rows_of_run(db, run) if row["kind"] == "joined" and row["state"] not in FINAL
    ]
