"""The controller's side of an exchange: what to offer a spool, and what to make of its reply."""

from dataclasses import dataclass, field
from itertools import groupby

from ...rules import mail
from ...rules.link.wire import BATCH, DeliveryReport
from ...rules.names import split_id
from ...rules.states import FINAL
from ..db import starts
from ..db.models import Delivery, Message
from ..db.sql import Row, Session, Statement, Transaction, slot
from ..mail import deliveries, messages, wakes
from ..mail.deliveries import RECEIPTS
from ..roster import members
from . import children
from .arrivals import NONE, Arrivals, explain, next_mail

_MINE = Delivery.recipient == slot("agent")
_CANCELLING = Statement(RECEIPTS.where(_MINE, Delivery.cancelling).order_by(Delivery.id).limit(BATCH))
_UNCERTAIN = Statement(
    RECEIPTS.where(_MINE, ~Delivery.resolved, Delivery.state == "host-uncertain").limit(BATCH)
)
_BATCH_END = Statement(
    Delivery.select(Delivery.id)
    .where(_MINE, ~Delivery.resolved, Delivery.state == "host-stored")
    .limit(1)
    .offset(BATCH - 1)
)
_COPY = Statement(
    RECEIPTS.where(
        _MINE, Message.sender == slot("sender"), Message.run == slot("run"), Message.seq == slot("seq")
    ).where(Delivery.state != "host-stored")  # a receipt for mail that never left is about other mail
)
_MAIL = Statement(messages.COPIES.where(Delivery.id == slot("id")))


@dataclass(frozen=True)
class Offer:
    """The mail for one exchange. `ask`, `cancel` and `wake` map message ids to delivery ids.

    `more` says that a whole further batch is ready to follow. `clock` is the hub's, at this commit.
    `hashes` are those of the mail in `ask` and `cancel`. `lacking` is mail that is offered once its files
    have been pushed, and `unwanted` the deliveries whose files are needed no more.
    """

    store: list[mail.Message]
    ask: dict[str, int]
    cancel: dict[str, int]
    wake: dict[str, int]
    more: bool = False
    clock: int = 0
    hashes: dict[str, str] = field(default_factory=dict[str, str])
    lacking: list[mail.Message] = field(default_factory=list[mail.Message])
    unwanted: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.store or self.ask or self.cancel or self.wake)


def offer(tx: Transaction, launch: Row, arrivals: Arrivals = NONE) -> Offer:
    """Take the next mail, marking it `host-uncertain`. While any already is, only ask the node about it."""
    agent = launch["name"]
    if launch["state"] in FINAL:
        return Offer([], {}, {}, {})
    cancel = {messages.message_id(row): row["id"] for row in tx.rows(_CANCELLING, agent=agent)}
    uncertain = tx.rows(_UNCERTAIN, agent=agent)
    ask = {messages.message_id(row): row["id"] for row in uncertain if not row["cancelling"]}
    closed = uncertain or launch["state"] == "stopping"  # a stop must get through, even on a full disk
    unwanted = arrivals.begun if launch["state"] == "stopping" else explain(tx, arrivals)
    store, lacking = ([], []) if closed else next_mail(tx, agent, arrivals)
    deliveries.move(tx, [message.delivery or 0 for message in store], "host-uncertain")
    granted = wakes.granted(tx, agent, BATCH, "host-stored") if launch["direct"] and not uncertain else []
    wake = {messages.message_id(row): row["id"] for row in granted}
    more = len(store) == BATCH and bool(tx.row(_BATCH_END, agent=agent))
    hashes = {
        message: messages.hash_held(tx.one(_MAIL, reader=agent, id=delivery))
        for message, delivery in (ask | cancel).items()
    }
    return Offer(store, ask, cancel, wake, more, starts.clock(tx), hashes, lacking, unwanted)


def settle(
    tx: Transaction,
    run: str,
    agent: str,
    offered: Offer,
    holds: list[DeliveryReport],
    receipts: list[DeliveryReport],
) -> None:
    """Apply a node's reports. They are looked up among this agent's deliveries, so it can touch no others."""
    known = {message.id: message.delivery for message in offered.store} | offered.ask | offered.cancel
    # Neighbours with the same state move in one statement; the order of the reports is kept.
    for (state, detail), reports in groupby(holds + receipts, lambda it: (it.state, it.detail)):
        if state == "absent":
            # The node declines mail whose files it has lost since they were pushed.
            unsure = {each.id: each.delivery for each in offered.store if each.attachments} | offered.ask
            for delivery in filter(None, (unsure.get(report.message) for report in reports)):
                deliveries.return_to_host(tx, delivery)
        else:
            found = (known.get(report.message) or _copy(tx, run, agent, report.message) for report in reports)
            deliveries.move(tx, list(filter(None, found)), state, detail and detail[:1000])
    for delivery in offered.wake.values():
        wakes.mark_told(tx, delivery)


def finish_stop(tx: Transaction, run: str, agent: str) -> None:
    """Withdraw a sealed, drained spool's unread mail, and mark the agent `stopped` once none is left."""
    if not deliveries.withdraw_unread(tx, agent):
        members.move(tx, run, agent, "stopped")
        children.ended(tx, run, agent)


def in_transit(db: Session, sender: str, recipient: str) -> bool:
    """Return whether any mail between the two has yet to reach the recipient's node."""
    return any(
        messages.pending(db, recipient, state, 1, sender=sender)
        for state in ("host-stored", "host-uncertain")
    )


def _copy(db: Session, run: str, agent: str, message: str) -> int | None:
    parts = split_id(message)
    return db.value(_COPY, agent=agent, run=run, sender=parts[0], seq=parts[1]) if parts else None
