"""Finds live agents that were given one folder on a node, and tells them."""

import msgspec

from ...rules.link.launches import LaunchRecord
from ...rules.refusal import quote
from ...rules.states import FINAL
from ..db.models import Launch, Member
from ..db.sql import Session, Statement, Transaction, slot
from ..mail import notices

_LIVE = Statement(
    Launch.select(Launch.record)
    .join(Member, on=Member.name == Launch.name)
    .where(Launch.node == slot("node"), Member.state.not_in([*FINAL, "exited"]))
)


def sharers(db: Session, record: LaunchRecord) -> list[LaunchRecord]:
    """Return the other live agents that work in the folder which was named for this one."""
    if not record.named_folder:
        return []
    live = (msgspec.json.decode(row["record"], type=LaunchRecord) for row in db.rows(_LIVE, node=record.node))
    return [
        each
        for each in live
        if each.agent != record.agent and (each.named_folder or each.workspace) == record.named_folder
    ]


def tell(tx: Transaction, record: LaunchRecord) -> None:
    """Tell a starting agent that it shares its folder, and also the one that had it alone until now."""
    if others := sharers(tx, record):
        _notify(tx, record, others)
        if len(others) == 1:
            _notify(tx, others[0], [record])


def _notify(tx: Transaction, to: LaunchRecord, others: list[LaunchRecord]) -> None:
    first = next((each for each in others if each.run_id == to.run_id), None)
    who = (first.label or first.agent) if first else "an agent of another run"
    text = (
        f"You share your folder, {quote(to.workspace)}, with {who}"
        f"{f' and {len(others) - 1} more' if others[1:] else ''}. You see each other's edits at once, and"
        " switching a branch, stashing or resetting there changes the other's files too."
    )
    notices.send(tx, to.run_id, to.agent, notices.SHARED_WORKSPACE, text)
