"""Delivery records: their receipts, and every change of state."""

from datetime import UTC, datetime
from typing import Any, cast

from peewee import JOIN, SQL, Case, fn

from ...rules.authority import Caller
from ...rules.mail import Receipt
from ...rules.refusal import Refusal
from ...rules.states import DELIVERY_MOVES, MEANINGS, RESOLVED, SUBMITTED, UNREAD, DeliveryState
from ...rules.text.phrases import being
from ..db import audit, topics
from ..db.models import Delivery, Identity, Launch, Member, Message, Node, Outbound, Question, Run
from ..db.sql import Row, Session, Statement, Transaction, given, slot, slots, unless_null
from .messages import message_id

AT_HUB = ("host-stored", "queued")  # no node has been offered it, so the hub can cancel it alone
UNPROVED = ("uncertain", "adapter-submitted")  # claimed for a runtime, which may or may not have it

_NODE_DOWN = (
    Node.select(Node.state)
    .join(Launch, on=Launch.node == Node.name)
    .where(Launch.name == Delivery.recipient, Node.state.not_in(["connecting", "connected"]))
)
_WAITS_FOR_NODE = cast(Any, Case(None, [(Delivery.state.in_(["host-stored", "host-uncertain"]), _NODE_DOWN)]))
# Why a wake can be held.
HOLDS = {
    "pause": "the run's wakes are paused",
    "cap": "the run has reached its cap on usage",
    "error": "its recipient's turn failed, and none has succeeded since",
    "budget": "the run's wake budget is used up",
}
# A failed agent's new wakes are held, and while it is halted so are those that were granted before.
_FAILED = Member.select(SQL("1")).where(
    (Member.run == Delivery.run) & (Member.name == Delivery.recipient),
    Member.error.is_null(False),
    Member.halted | (Delivery.wake == "held"),
)
# Why a delivery's wake waits, as a key of `HOLDS`.
HOLD = cast(
    Any,
    Case(
        None,
        [
            (Delivery.wake.is_null() | Delivery.state.not_in(UNREAD), None),
            (Run.paused, "pause"),
            (Run.capped, "cap"),
            (fn.EXISTS(_FAILED), "error"),
            (Delivery.wake == "held", "budget"),
        ],
    ),
)
RECEIPTS = (
    Delivery.select(Delivery, Message.sender, Message.seq, Outbound.doubt)
    .select_extend(HOLD.alias("hold"), _WAITS_FOR_NODE.alias("node_down"))
    .join_from(Delivery, Message, on=Message.id == Delivery.message)
    .join_from(Delivery, Run, JOIN.LEFT_OUTER, on=Run.id == Delivery.run)
    .join_from(Delivery, Outbound, JOIN.LEFT_OUTER, on=Outbound.delivery == Delivery.id)
)
_PAGED = RECEIPTS.where(Delivery.id > slot("after")).order_by(Delivery.id).limit(slot("limit"))
_OF_RUN = _PAGED.where(Delivery.run == slot("run"))
_OPEN_TO = (Delivery.recipient == slot("name")) & ~Delivery.resolved

_FIND = Statement(RECEIPTS.where(Delivery.id == slot("id")))
_ALL = Statement(_OF_RUN)
_OPEN = Statement(_OF_RUN.where(~Delivery.resolved, unless_null("sender", Message.sender == slot("sender"))))
_OF_MESSAGE = Statement(_PAGED.where(Delivery.message == slot("message")))
# Deliveries are numbered in the order of their messages, so a page of a sender's is found by `seq`.
_OF_SENDER = Statement(
    RECEIPTS.where(Message.sender == slot("sender"), Message.run == slot("run"), Message.seq >= slot("seq"))
    .where(Delivery.id > slot("after"))
    .order_by(Message.seq, Delivery.id)
    .limit(slot("limit"))
)
_UNREAD = Statement(RECEIPTS.where(_OPEN_TO, Delivery.state.in_(UNREAD)))
# Unread is unresolved less submitted. Counting it that way costs the same however much is unread.
_SUBMITTED_COUNT = Delivery.select(fn.COUNT(SQL("*"))).where(_OPEN_TO, Delivery.state.in_(SUBMITTED))
_UNREAD_COUNT = Statement(
    Identity.select(Identity.unresolved - _SUBMITTED_COUNT).where(Identity.name == slot("name"))
)
_ASK_CANCEL = Statement(Delivery.update(cancelling=1).where(Delivery.id == slot("id")))
_SET_SESSION = Statement(Delivery.update(**slots("session")).where(Delivery.id == slot("id")))
_EXPLAIN = Statement(Delivery.update(**slots("detail")).where(Delivery.id == slot("id")))
_UNASK = Statement(
    Question.delete().where(
        Question.run == slot("run"), Question.agent == slot("agent"), Question.message == slot("message")
    )
)
_MOVES = {
    state: Statement(
        Delivery.update(
            state=state, cancelling=Delivery.cancelling if state in UNREAD else 0, **slots("since", "detail")
        ).where(
            Delivery.id.in_(given()),
            Delivery.write_off.is_null(),
            Delivery.state.in_([old for old, moves in DELIVERY_MOVES.items() if state in moves]),
            Delivery.wake.in_(["granted", "told"]) if state in SUBMITTED else SQL("1"),
        )
    )
    for state in DELIVERY_MOVES
}


def move(tx: Transaction, ids: list[int], state: DeliveryState, detail: str | None = None) -> int:
    """Move those that `DELIVERY_MOVES` allows, and return how many. So a late report changes nothing."""
    moved = tx.change_all(_MOVES[state], ids, since=tx.now, detail=detail)
    if moved and state in RESOLVED:
        tx.topics.add(topics.CAPACITY)
    return moved


def explain(tx: Transaction, delivery: int, detail: str) -> None:
    tx.change(_EXPLAIN, id=delivery, detail=detail)


def claim(tx: Transaction, delivery: int, session: str) -> None:
    move(tx, [delivery], "uncertain")
    tx.change(_SET_SESSION, id=delivery, session=session)


def return_to_host(tx: Transaction, delivery: int) -> None:
    """Take back a delivery that its node never stored, and cancel it if a cancel came meanwhile."""
    move(tx, [delivery], "cancelled" if tx.one(_FIND, id=delivery)["cancelling"] else "host-stored")


def mark_read(tx: Transaction, caller: Caller, message: Row) -> None:
    """Mark the caller's copy as read. A launched agent's is left for its node to report."""
    if message["delivery"] and caller.kind != "launched":
        if message["state"] in UNPROVED:
            explain(tx, message["delivery"], "its submission is unproved, but the recipient's tool read it")
        else:
            move(tx, [message["delivery"]], "tool-read")


def age(since: str) -> float:
    return max(0.0, round((datetime.now(UTC) - datetime.fromisoformat(since)).total_seconds(), 3))


def _detail(row: Row) -> str | None:
    if row["cancelling"]:
        return "a cancel waits for the node's decision"
    if row["node_down"]:
        return f"its node {being(row['node_down'])}, and `runbus node list` says why"
    if row["hold"]:
        return f"stored and readable, but its wake waits: {HOLDS[row['hold']]}"
    return row["detail"]


def view(row: Row) -> Receipt:
    return Receipt(
        id=row["id"],
        message=message_id(row),
        to=row["recipient"],
        state=row["state"],
        resolved=row["state"] in RESOLVED,
        since=row["since"],
        age=age(row["since"]),
        detail=_detail(row),
        direct=row["wake"] is not None,
        write_off=row["write_off"],
    )


def visible(db: Session, caller: Caller, delivery: int) -> Row | None:
    """Return the delivery if the caller may see it: an agent sees only those that it sent."""
    found = db.row(_FIND, id=delivery)
    return found if found and caller.viewer in (None, found["sender"]) else None


def find(db: Session, caller: Caller, delivery: int) -> Row:
    found = visible(db, caller, delivery)
    if not found:
        raise Refusal(
            "unknown-delivery", f"You have no delivery {delivery}.", "Take its id from the receipts."
        )
    return found


def addressed_to(db: Session, caller: Caller, delivery: int) -> Row:
    found = db.row(_FIND, id=delivery)
    if not found or found["recipient"] != caller.name:
        raise Refusal("unknown-delivery", f"Delivery {delivery} is not addressed to you.")
    return found


def page(
    db: Session, run: str, *, after: int = 0, limit: int, unresolved: bool = False, sender: str | None = None
) -> list[Receipt]:
    if sender and not unresolved:
        last = db.row(_FIND, id=after)
        seq = last["seq"] if last and (last["sender"], last["run"]) == (sender, run) else 0
        rows = db.rows(_OF_SENDER, run=run, sender=sender, seq=seq, after=after, limit=limit)
    else:
        rows = db.rows(_OPEN if unresolved else _ALL, run=run, sender=sender, after=after, limit=limit)
    return [view(row) for row in rows]


def of_message(db: Session, message: int, after: int = 0, limit: int = -1) -> list[Row]:
    return db.rows(_OF_MESSAGE, message=message, after=after, limit=limit)


def unread_count(db: Session, name: str) -> int:
    return db.value(_UNREAD_COUNT, name=name)


def cancel(tx: Transaction, caller: Caller, delivery: int) -> None:
    found = find(tx, caller, delivery)
    check_cancellable(found)
    if found["write_off"]:
        raise Refusal("too-late", f"Delivery {delivery} was written off.")
    if found["state"] != "cancelled":
        _withdraw(tx, found)
        tx.change(_UNASK, run=found["run"], agent=found["recipient"], message=found["message"])
        if caller.is_operator:  # an agent's own mail is not audited
            detail = f"{message_id(found)} to {found['recipient']}"
            audit.record(tx, caller, "delivery.cancel", str(delivery), detail, run=found["run"])


def check_cancellable(row: Row) -> None:
    if row["doubt"]:
        cause = f"An attempt to hand delivery {row['id']} to its peer may have arrived."
        raise Refusal("too-late", cause, "It ends by itself, as delivered or failed.")
    if (state := row["state"]) != "cancelled" and "cancelled" not in DELIVERY_MOVES[state]:
        cause = f"Delivery {row['id']} is {state}: {MEANINGS[state]}."
        raise Refusal("too-late", cause, "It can no longer be withdrawn; send a correction instead.")


def withdraw_unread(tx: Transaction, name: str) -> int:
    """Cancel all of someone's unread mail. Return how many copies their node has yet to decide on."""
    for row in tx.rows(_UNREAD, name=name):
        if not row["cancelling"]:
            _withdraw(tx, row)
    return unread_count(tx, name)


def _withdraw(tx: Transaction, row: Row) -> None:
    if row["state"] in AT_HUB:
        move(tx, [row["id"]], "cancelled")
        tx.topics.add(topics.mailbox(row["recipient"]))  # its files may be on their way
    else:
        tx.change(_ASK_CANCEL, id=row["id"])
        tx.topics.add(topics.mailbox(row["recipient"]))
