"""What `--restart on-failure` does next for an agent, and when. It follows from the agent's rows alone."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import msgspec

from ...rules.runtimes import MOST_RESTARTS
from ...rules.text.phrases import seconds_since, span
from ..db.models import Launch, Member, Node, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import member_views, members
from . import grants

_HOUR = 3600
_PASSING = ("rate-limit", "network")

_THIS = Launch.name == slot("name")
_ROWS = (
    Member.select(Member, Launch.restart, Launch.exit_code, Launch.exited, Launch.tries, Launch.go_on)
    .select_extend(Node.state.alias("node_state"), Run.paused, Run.capped, Run.budget)
    .join_from(Member, Run, on=Run.id == Member.run)
    .join_from(Member, Launch, on=Launch.name == Member.name)
    .join_from(Launch, Node, on=Node.name == Launch.node)
)
_ONE = Statement(_ROWS.where(Member.name == slot("name")))
_STALLED = Statement(
    _ROWS.where(Member.run.in_(Run.select(Run.id).where(Run.state == "open")))
    .where(Member.state.in_(["ready", "exited"]), Member.parking.is_null())
    .where(
        Launch.go_on.is_null(False)
        | ((Launch.restart == "on-failure") & (Member.halted | (Member.state == "exited")))
    )
)
_SET_TRIES = Statement(Launch.update(**slots("tries")).where(_THIS))
_SET_GO_ON = Statement(Launch.update(**slots("go_on")).where(_THIS))


class Plan(NamedTuple):
    """An agent's next step, and the time from which it is due.

    `retry` continues it after a failed turn, and `go-on` after a resume. Only `resume` and `retry` are tries.
    """

    agent: str
    run: str
    step: Literal["resume", "retry", "go-on", "give-up"]
    due: str
    by_operator: bool = False


def plans(db: Session) -> list[Plan]:
    return [plan for row in db.rows(_STALLED) if (plan := _plan(db, row))]


def plan_for(db: Session, name: str) -> Plan | None:
    row = db.row(_ONE, name=name)
    return _plan(db, row) if row else None


def announcement(db: Session, name: str) -> str | None:
    """Return a sentence on the hub's next try for a failed or exited agent, or None if it needs a human."""
    row = db.row(_ONE, name=name)
    plan = _try(db, row) if row else None
    if not (row and plan) or plan.step == "give-up":
        return None
    if plan.step == "retry" and (row["paused"] or row["capped"] or not row["budget"]):
        return None
    if plan.step == "retry" and row["presence"] != "idle":
        return "The hub tries again, unless its runtime gets through first."
    return f"The hub tries again in {span(max(-seconds_since(plan.due), 1))}."


def note_try(tx: Transaction, name: str) -> None:
    tries = [*_tries(tx.one(_ONE, name=name)), tx.now][-MOST_RESTARTS:]
    tx.change(_SET_TRIES, name=name, tries=msgspec.json.encode(tries).decode())


def forget_tries(tx: Transaction, name: str) -> None:
    tx.change(_SET_TRIES, name=name, tries="[]")


def set_go_on(tx: Transaction, name: str, wanted_by: Literal["hub", "operator"] | None) -> None:
    """Say that the agent is to be told to go on once it is ready, or with None, that it is not."""
    tx.change(_SET_GO_ON, name=name, go_on=wanted_by)


def _plan(db: Session, row: Row) -> Plan | None:
    if row["go_on"] and not row["parking"] and row["state"] == "ready" and row["direct"]:
        by_operator = row["go_on"] == "operator"
        if by_operator or not row["halted"]:
            return Plan(row["name"], row["run"], "go-on", row["exited"], by_operator)
    # A busy runtime is trying again by itself.
    return _try(db, row) if row["state"] == "exited" or row["presence"] == "idle" else None


def _try(db: Session, row: Row) -> Plan | None:
    plan = _after_failure(row) if row["restart"] == "on-failure" and not row["parking"] else None
    if plan is None or plan.step == "give-up":
        return plan
    # A try that cannot reach the node would be wasted, and a grant that has ended starts no more work.
    usable = row["node_state"] == "connected" and not grants.lapse(members.find(db, row["name"]))
    return plan if usable else None


def _after_failure(row: Row) -> Plan | None:
    if row["state"] == "exited":
        return None if row["exit_code"] == 0 else _next_try(row, "resume", row["exited"], 1)
    error = member_views.error(row)
    # An interrupt since the failure is an operator's.
    is_stalled = row["halted"] and row["last_turn"] == row["error"]
    if not (error and error.failure in _PASSING and is_stalled and row["state"] == "ready"):
        return None
    plan = _next_try(row, "retry", error.ended, 1 if error.retry_at else 20)
    return plan._replace(due=max(plan.due, error.retry_at or ""))


def _next_try(row: Row, step: Literal["resume", "retry"], failed: str, first_pause: float) -> Plan:
    """Plan a try, after a pause that triples with each one in the hour before this failure."""
    tries = _tries(row)
    failed = max([failed, *tries])  # a node's clock may be behind
    recent = sum(each > _later(failed, -_HOUR) for each in tries)
    if recent >= MOST_RESTARTS:
        return Plan(row["name"], row["run"], "give-up", failed)
    return Plan(row["name"], row["run"], step, _later(failed, first_pause * 3**recent))


def _tries(row: Row) -> list[str]:
    return msgspec.json.decode(row["tries"], type=list[str])


def _later(moment: str, seconds: float) -> str:
    return (datetime.fromisoformat(moment) + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")
