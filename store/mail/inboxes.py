"""The inboxes that the hub itself holds: those of joined agents and operators.

Mail that was claimed for submission may never have reached its runtime. It stays listed until the runtime
accepts it or the tool reads it, and is listed again if its adapter reports it missed. Neither that report nor
the read changes its state: both are noted in its `detail`.
"""

from ...rules import mail
from ...rules.authority import Caller
from ...rules.names import split_id, withdrawn
from ...rules.refusal import Refusal
from ..db.models import Delivery, Message
from ..db.sql import Session, Statement, Transaction, slot, unless_null
from . import deliveries, messages
from .deliveries import UNPROVED

MISSED = "the runtime has not taken it in, so the recipient's inbox lists it"

_OWN = (
    Delivery.select(Delivery.id)
    .where(Delivery.recipient == slot("name"))
    .where(unless_null("run", Delivery.run == slot("run")))
)
_UNSEEN_CLAIMS = Statement(
    _OWN.where(~Delivery.resolved, Delivery.state.in_(UNPROVED)).where(
        ((Delivery.state == "uncertain") & Delivery.detail.is_null()) | (Delivery.detail == MISSED)
    )
)
_UNREAD_THROUGH = Statement(
    _OWN.where(~Delivery.resolved, Delivery.state == "host-stored", Delivery.message <= slot("through"))
)
_WITHDRAWN = Statement(
    _OWN.join(Message, on=Message.id == Delivery.message).where(
        Message.run == slot("run"),
        Message.sender == slot("sender"),
        Message.seq == slot("seq"),
        Delivery.state == "cancelled",
    )
)


def listing(
    db: Session, name: str, limit: int, *, after: int, run: str | None, sender: str | None
) -> list[mail.Message]:
    """Return unread mail, oldest first."""

    def pending(state: str, most: int) -> list[mail.Message]:
        return messages.pending(db, name, state, most, after=after, run=run, sender=sender)

    found = pending("host-stored", limit)
    if unseen := {delivery for (delivery,) in db.rows(_UNSEEN_CLAIMS, name=name, run=run)}:
        found += [each for state in UNPROVED for each in pending(state, -1) if each.delivery in unseen]
        found.sort(key=lambda each: each.position)
    return found[:limit]


def count(db: Session, caller: Caller) -> int:
    unseen = db.rows(_UNSEEN_CLAIMS, name=caller.name, run=caller.run) if caller.run else []
    return deliveries.unread_count(db, caller.name) + len(unseen)


def read(tx: Transaction, caller: Caller, run: str | None, message: str) -> mail.Message:
    """Return a message and mark it read, in one transaction so that a cancel cannot also succeed."""
    try:
        found = messages.find(tx, caller, run, message)
    except Refusal:
        parts = split_id(message)
        if parts and tx.row(_WITHDRAWN, name=caller.name, run=run, sender=parts[0], seq=parts[1]):
            raise withdrawn(message) from None
        raise
    deliveries.mark_read(tx, caller, found)
    return messages.view(found)


def mark_through(tx: Transaction, name: str, run: str | None, through: int) -> int:
    """Mark the copies up to the position `through` as read, and return how many were unread."""
    unread = [delivery for (delivery,) in tx.rows(_UNREAD_THROUGH, name=name, run=run, through=through)]
    return deliveries.move(tx, unread, "tool-read")
