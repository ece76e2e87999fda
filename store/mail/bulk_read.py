"""Marking an operator's mail as read in bulk."""

from ..db.models import Delivery
from ..db.sql import Statement, Transaction, slot, unless_null
from . import deliveries

_UNREAD = Statement(
    Delivery.select(Delivery.id)
    .where(Delivery.recipient == slot("reader"), ~Delivery.resolved, Delivery.state == "host-stored")
    .where(Delivery.message <= slot("through"), unless_null("run", Delivery.run == slot("run")))
)


def mark_through(tx: Transaction, reader: str, run: str | None, through: int) -> int:
    """Mark the reader's copies up to the position `through`, and return how many were unread."""
    unread = [delivery for (delivery,) in tx.rows(_UNREAD, reader=reader, run=run, through=through)]
    return deliveries.move(tx, unread, "tool-read")
