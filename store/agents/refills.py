"""Refilling a spool that was put back from an older copy, with the mail that it is known to have held."""

from ...rules.link.wire import DeliveryReport, Known
from ..db.models import Delivery, Launch
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import deliveries, messages

_PAGE = 32
_NOT_WOKEN = (
    "Its spool was put back from an older copy, so it may have been submitted. It waits in the inbox."
)

_THIS = Launch.name == slot("name")
_NOTE_STAMP = Statement(Launch.update(**slots("stamp")).where(_THIS, Launch.stamp < slot("stamp")))
_NOTE_REFILL = Statement(Launch.update(**slots("refilled")).where(_THIS))
_END_WAKES = Statement(
    Delivery.update(wake="told", **slots("detail")).where(
        Delivery.recipient == slot("name"),
        ~Delivery.resolved,
        Delivery.state.in_(["host-uncertain", "node-stored"]),
        Delivery.wake.in_(["granted", "told"]),
    )
)
_KNOWN = Statement(
    messages.COPIES.select_extend(Delivery.detail)
    .where(Delivery.run == slot("run"), Delivery.id > slot("after"))
    .where(Delivery.state.not_in(["host-stored", "host-uncertain"]))
    .order_by(Delivery.id)
    .limit(_PAGE)
)


def note_stamp(tx: Transaction, agent: str, stamp: int) -> None:
    tx.change(_NOTE_STAMP, name=agent, stamp=stamp)


def begin(tx: Transaction, agent: str, refused: list[int]) -> None:
    """Start a refill, ending pending wakes. The spool never held `refused`, so those are sent afresh."""
    for delivery in refused:
        deliveries.return_to_host(tx, delivery)
    tx.change(_END_WAKES, name=agent, detail=_NOT_WOKEN)
    tx.change(_NOTE_REFILL, name=agent, refilled=messages.last_position(tx))


def page(db: Session, launch: Row, after: int) -> list[Known]:
    """Return the next deliveries after this id that the spool once held."""
    return [
        Known(messages.view(row), DeliveryReport(messages.message_id(row), row["state"], row["detail"]))
        for row in db.rows(_KNOWN, reader=launch["name"], run=launch["run"], after=after)
    ]
