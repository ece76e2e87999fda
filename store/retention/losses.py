"""Lost nodes, and write-offs of deliveries and spools. Only the owner asks for these; none is automatic."""

from ...rules.authority import Caller
from ...rules.mail import Receipt
from ...rules.records import Node
from ...rules.refusal import Refusal
from ...rules.retention import Confirmed
from ...rules.states import FINAL
from ...rules.text.phrases import being
from ..agents import children, launches
from ..db import audit, confirmations, topics
from ..db.models import Delivery, Launch
from ..db.sql import Row, Statement, Transaction, slot
from ..mail import deliveries
from ..roster import gaps, members, nodes
from ..runs import blockers
from . import archives

_MAX_REASON = 1000

_WRITE_OFF = Statement(
    Delivery.update(write_off=slot("note"), cancelling=0).where(Delivery.id == slot("id"), ~Delivery.resolved)
)
_WRITE_OFF_SPOOL = Statement(Launch.update(write_off=slot("note")).where(Launch.name == slot("name")))


def lose_node(tx: Transaction, caller: Caller, name: str, request: Confirmed) -> Node:
    note = _checked_reason(tx, caller, request)
    if nodes.find(tx, name)["name"] == nodes.LOCAL:
        raise Refusal("invalid", "The node `local` is this machine.", "Write off its agents' spools instead.")
    nodes.set_state(tx, name, "lost", note)
    for launch in launches.unarchived_on(tx, name):
        _lose(tx, launch, f"its node was declared lost: {note}")
    archives.forget_node(tx, name)
    gaps.release_sends(tx)
    audit.record(tx, caller, "node.lost", name, request.reason)
    return nodes.get(tx, name)


def write_off_spool(tx: Transaction, caller: Caller, name: str, request: Confirmed) -> None:
    """Let archival go on without an agent's spool. An agent that is stuck at `stopping` becomes `lost`."""
    note, launch = _checked_reason(tx, caller, request), launches.find(tx, name)
    if launch["state"] not in ("stopping", *FINAL):
        cause = f"{members.describe(tx, name)} {being(launch['state'])}."
        raise Refusal("agent-busy", cause, f"First run `runbus agent stop {name}`.")
    _lose(tx, launch, note)
    audit.record(tx, caller, "spool.write-off", name, request.reason)


def write_off_archives(tx: Transaction, caller: Caller, name: str, request: Confirmed) -> Node:
    """Give up every archived spool on the node that was not pulled."""
    _checked_reason(tx, caller, request)
    archives.forget_node(tx, nodes.find(tx, name)["name"])
    audit.record(tx, caller, "archives.write-off", name, request.reason)
    return nodes.get(tx, name)


def write_off_delivery(tx: Transaction, caller: Caller, delivery: int, request: Confirmed) -> Receipt:
    note, row = _checked_reason(tx, caller, request), deliveries.find(tx, caller, delivery)
    if not row["write_off"]:
        if row["resolved"]:
            raise Refusal("too-late", f"Delivery {delivery} is {row['state']}, which is resolved.")
        _check_gone(tx, row["recipient"], row["run"])
        tx.change(_WRITE_OFF, id=delivery, note=note)
        tx.topics.add(topics.CAPACITY)
        audit.record(tx, caller, "delivery.write-off", str(delivery), request.reason)
    return deliveries.view(deliveries.find(tx, caller, delivery))


def write_off_mail(tx: Transaction, caller: Caller, member: Row, request: Confirmed) -> list[Receipt]:
    """Write off every unresolved delivery to one agent."""
    _checked_reason(tx, caller, request)
    _check_gone(tx, member["name"], member["run"])
    mail = [row for row in blockers.open_deliveries(tx, member["run"]) if row["recipient"] == member["name"]]
    return [write_off_delivery(tx, caller, row["id"], request) for row in mail]


def _lose(tx: Transaction, launch: Row, note: str) -> None:
    tx.change(_WRITE_OFF_SPOOL, name=launch["name"], note=launch["write_off"] or note)
    members.move(tx, launch["run"], launch["name"], "lost", note)
    children.ended(tx, launch["run"], launch["name"])
    tx.topics.add(topics.mailbox(launch["name"]))


def _check_gone(tx: Transaction, name: str, run: str) -> None:
    if not any(row["state"] in FINAL for row in members.called(tx, name, run)):
        cause = f"{members.describe(tx, name, run)} can still read its mail."
        raise Refusal("agent-busy", cause, "Cancel the delivery, or stop the agent first.")


def _checked_reason(tx: Transaction, caller: Caller, request: Confirmed) -> str:
    """Refuse a request with no confirmation or reason. Return the reason, with who gave it and when."""
    confirmations.require(request.confirm, "This cannot be undone.")
    if not 0 < len(request.reason.strip()) <= _MAX_REASON:
        raise Refusal("invalid", f"A reason has 1 to {_MAX_REASON:,} characters.", "Give one with --reason.")
    return f"{request.reason.strip()} ({caller.name}, {tx.now})"
