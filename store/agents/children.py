"""What follows from the end of a spawned agent, or of one that has spawned: a notice, and ended grants."""

from ...rules.states import FINAL
from ...rules.text.wrapper import one_line
from ..db.models import Launch, Member
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import notices, wakes
from ..roster import members
from ..runs import runs
from . import grants, restarts

_SPAWNED = (
    Launch.select(Launch.name, Launch.run, Launch.node, Launch.template, Launch.spawned_by, Launch.restart)
    .select_extend(Launch.exit_code, Launch.parent_told, Member.label, Member.state, Member.detail)
    .select_extend(Member.parking)
    .join(Member, on=(Member.run == Launch.run) & (Member.name == Launch.name))
    .where(Launch.template.is_null(False))
)
_ONE = Statement(_SPAWNED.where(Launch.name == slot("name")))
_OF_RUN = Statement(_SPAWNED.where(Launch.run == slot("run")))
_SET_TOLD = Statement(Launch.update(**slots("parent_told")).where(Launch.name == slot("name")))


def of_run(db: Session, run: str) -> list[Row]:
    """Return every agent that was ever spawned in the run."""
    return db.rows(_OF_RUN, run=run)


def has_ended(db: Session, child: Row) -> bool:
    """Whether only an operator could make it run again. One that is parked has not ended."""
    if child["state"] != "exited" or child["parking"]:
        return child["state"] in FINAL
    if child["restart"] != "on-failure" or child["exit_code"] == 0:
        return True
    plan = restarts.plan_for(db, child["name"])
    return bool(plan and plan.step == "give-up")


def observed(tx: Transaction, before: Row) -> None:
    """Act on what a node has just reported of a spawned agent. `before` is its launch until then."""
    child = tx.one(_ONE, name=before["name"])
    if child["state"] == "ready" and child["parent_told"]:
        tx.change(_SET_TOLD, name=child["name"], parent_told=False)
    if child["state"] != "exited" or child["parking"]:
        return
    code = "" if child["exit_code"] is None else f" with status {child['exit_code']}"
    why = f" Its node says: {one_line(child['detail'][:300])}" if child["detail"] else ""
    is_over = has_ended(tx, child)
    then = "The hub does not start it again." if is_over else "The hub tries again a few times."
    then += f" `runbus-agent stop {child['name']}` takes it out of the run."
    if before["state"] in ("starting", "unknown") and before["attempt"] == 1 and child["exit_code"] != 0:
        _tell(tx, child, "failed to start", f"It exited{code}.{why} {then}")
    elif is_over:
        _tell(tx, child, "has exited", f"It ended{code or ' with no status'}.{why} {then}")


def ended(tx: Transaction, run: str, name: str) -> None:
    """Act on a launched agent's becoming `stopped` or `lost`."""
    grants.end_below(tx, run, name)
    if child := tx.row(_ONE, name=name):
        how = "was lost with its node" if child["state"] == "lost" else "was stopped by an operator"
        _tell(tx, child, how, "That is final.")


def spare_notice(tx: Transaction, name: str) -> None:
    """Send no notice of this agent's end, which its parent has asked for."""
    tx.change(_SET_TOLD, name=name, parent_told=True)


def _tell(tx: Transaction, child: Row, what: str, more: str) -> None:
    parent, run = members.current(tx, child["spawned_by"]), child["run"]
    if child["parent_told"] or not parent or parent["state"] == "stopping":
        return
    tx.change(_SET_TOLD, name=child["name"], parent_told=True)
    wakes_it = parent["direct"] and (runs.by_id(tx, run)["wake"] or parent["may_wake"])
    wake = wakes.allow(tx, run, parent["name"], by_operator=False) if wakes_it else None
    who = child["label"] or child["name"]
    text = f"{who} ({child['name']}), which you spawned, {what}. {more}"
    notices.send(tx, run, parent["name"], f"{who} {what}", text, wake=wake)
