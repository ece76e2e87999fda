"""Mail whose files or commits must reach its node first: what may pass it, and what its receipt says."""

from dataclasses import dataclass, field

from ...rules import mail
from ...rules.link.wire import BATCH
from ...rules.work.attachments import Attachment
from ..db import topics
from ..db.models import Delivery
from ..db.sql import Session, Statement, Transaction, slot, slots
from ..mail import messages

MOST_OPEN = 16  # messages whose files move to one agent at once
ON_THEIR_WAY = "its files or commits are on their way to its node"
HELD = "its files or commits wait: "

_SMALL_BYTES = 2**20

_AT_HUB = (Delivery.id == slot("id")) & (Delivery.state == "host-stored")
_DETAIL = Statement(Delivery.select(Delivery.detail).where(_AT_HUB, ~Delivery.resolved))
_EXPLAIN = Statement(Delivery.update(**slots("detail")).where(_AT_HUB))


@dataclass(frozen=True)
class Arrivals:
    """How far one agent's files are, by delivery: `begun`, and of those `arrived`, or `slow` and why."""

    begun: frozenset[int] = frozenset()
    arrived: frozenset[int] = frozenset()
    slow: dict[int, str] = field(default_factory=dict[int, str])


NONE = Arrivals()


def is_small(files: list[Attachment]) -> bool:
    """Tell whether these files are worth a moment's wait."""
    return sum(each.size for each in files) <= _SMALL_BYTES


def next_mail(db: Session, agent: str, arrivals: Arrivals) -> tuple[list[mail.Message], list[mail.Message]]:
    """Return the next mail to offer, and the mail before or beside it whose files have yet to arrive.

    Later mail passes a message with large or slow files. It keeps its place behind any other.
    """
    ready: list[mail.Message] = []
    lacking: list[mail.Message] = []
    after, blocked = 0, False
    while True:
        page = messages.pending(db, agent, "host-stored", BATCH, after=after)
        for message in page:
            if (message.attachments or message.commit) and message.delivery not in arrivals.arrived:
                lacking.append(message)
                is_quick = is_small(message.attachments) and message.delivery not in arrivals.slow
                blocked |= is_quick and len(arrivals.slow) < MOST_OPEN
            elif not blocked:
                ready.append(message)
        if blocked or len(page) < BATCH or len(ready) >= BATCH:
            return ready[:BATCH], lacking
        after = page[-1].position


def explain(tx: Transaction, arrivals: Arrivals) -> frozenset[int]:
    """Have receipts say why they are slow. Return those of `begun` that no longer wait at the hub."""
    waiting = {each: row["detail"] for each in arrivals.begun if (row := tx.row(_DETAIL, id=each))}
    for delivery, detail in arrivals.slow.items():
        if waiting.get(delivery, detail) != detail:
            tx.change(_EXPLAIN, id=delivery, detail=detail)
            tx.topics.add(topics.CONCERNS)
    return arrivals.begun.difference(waiting)
