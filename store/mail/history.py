"""The handlers of the declared operations `thread` and `receipts`."""

from ...rules.authority import Caller
from ...rules.mail import Message, Receipt
from ..db.sql import Session
from . import deliveries, listings, messages


def thread(
    db: Session, caller: Caller, run: str | None, message: str, after: int, limit: int
) -> list[Message]:
    """Return the turns of a message's thread that the caller may see, oldest first."""
    return listings.thread(db, caller, messages.find(db, caller, run, message), after, limit)


def receipts(
    db: Session, caller: Caller, run: str, message: str | None, unresolved: bool, after: int, limit: int
) -> list[Receipt]:
    """Return a run's receipts, oldest first. An agent gets only those of its own messages."""
    if message is None:
        return deliveries.page(db, run, after=after, limit=limit, unresolved=unresolved, sender=caller.viewer)
    rows = deliveries.of_message(db, messages.find(db, caller, run, message)["id"], after)
    own = [
        row for row in rows if caller.viewer in (None, row["sender"]) and not (unresolved and row["resolved"])
    ]
    return [deliveries.view(row) for row in own[:limit]]
