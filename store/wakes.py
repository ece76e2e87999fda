"""Wakes: a run's budget and pause, and the claims of a joined agent's own adapter.

A direct delivery's `wake` is `held` until the run allows it, then `granted`, then `told` once its
node knows. The mail itself moves like any other.
"""

from peewee import SQL, fn

from ..rules import mail
from ..rules.authority import Caller
from ..rules.refusal import Refusal
from ..rules.requests import ChangeWakes
from ..rules.states import UNREAD
from ..rules.waking import MAX_REFILL, Binding, Due, Submitted
from . import audit, deliveries, members, messages, topics
from .deliveries import RECEIPTS
from .models import Delivery, Identity, Message, Run
from .sql import Row, Session, Statement, Transaction, slot, slots

_UNPROVED_SHOWN = 50

_IS_HELD = (Delivery.run == slot("run")) & (Delivery.wake == "held") & ~Delivery.resolved
_IS_GRANTED = (Delivery.recipient == slot("reader")) & (Delivery.wake == "granted") & ~Delivery.resolved
_THIS_RUN = Run.id == slot("run")

_HELD = Statement(
    RECEIPTS.select_extend(Identity.kind)
    .join_from(Message, Identity, on=Identity.name == Message.sender)
    .where(_IS_HELD)
    .order_by(Delivery.id)
)
_HELD_COUNT = Statement(Delivery.select(fn.COUNT(SQL("*"))).where(_IS_HELD))
_UNSUBMITTED_COUNT = Statement(
    Delivery.select(fn.COUNT(SQL("*"))).where(
        Delivery.run == slot("run"),
        ~Delivery.resolved,
        Delivery.wake.is_null(False),
        Delivery.state.in_(UNREAD),
    )
)
_GRANTED = Statement(
    RECEIPTS.where(_IS_GRANTED, Delivery.state.in_(UNREAD), ~Delivery.cancelling)
    .order_by(Delivery.id)
    .limit(slot("limit"))
)
_SET_WAKE = Statement(Delivery.update(**slots("wake")).where(Delivery.id == slot("id")))
_SPEND = Statement(Run.update(budget=Run.budget - 1).where(_THIS_RUN, Run.budget > 0, ~Run.paused))
_PAUSED = Statement(Run.select(Run.paused).where(_THIS_RUN))
_CHANGE = Statement(
    Run.update(budget=Run.budget + slot("add"), paused=fn.COALESCE(slot("paused"), Run.paused)).where(
        _THIS_RUN
    )
)


def allow(tx: Transaction, run: str, *, by_operator: bool) -> str:
    """The `wake` of one direct delivery. Only agents draw on the budget."""
    allowed = not tx.value(_PAUSED, run=run) if by_operator else tx.change(_SPEND, run=run)
    return "granted" if allowed else "held"


def held(db: Session, run: str) -> int:
    return db.value(_UNSUBMITTED_COUNT if db.value(_PAUSED, run=run) else _HELD_COUNT, run=run)


def granted(db: Session, name: str, limit: int) -> list[Row]:
    return db.rows(_GRANTED, reader=name, limit=limit)


def mark_told(tx: Transaction, delivery: int) -> None:
    tx.change(_SET_WAKE, id=delivery, wake="told")


def change(tx: Transaction, caller: Caller, run: str, request: ChangeWakes) -> None:
    if not 0 <= request.add <= MAX_REFILL:
        raise Refusal("invalid", f"A refill adds 0 to {MAX_REFILL:,} wakes.")
    tx.change(_CHANGE, run=run, add=request.add, paused=request.paused)
    for row in tx.rows(_HELD, run=run):
        tx.change(_SET_WAKE, id=row["id"], wake=allow(tx, run, by_operator=row["kind"] == "operator"))
    tx.topics.update(topics.mailbox(row["name"]) for row in members.rows_of_run(tx, run) if row["direct"])
    pause = {None: "", True: ", pause", False: ", resume"}[request.paused]
    audit.record(tx, caller, "run.wakes", run, f"add {request.add}{pause}")


def bind(tx: Transaction, caller: Caller, binding: Binding) -> None:
    member = members.own(tx, caller)
    if len(binding.session or "") > 200:
        raise Refusal("invalid", "A session's id has at most 200 characters.")
    members.set_runtime(tx, member, binding.session is not None, binding.presence)
    if member["session"] is None:
        members.set_session(tx, member, binding.session)
    elif binding.session not in (None, member["session"]):
        why = f"its runtime's session changed; run `runbus agent rebind {caller.name}` to wake the new one"
        members.move(tx, member["run"], caller.name, "suspended", why)


def rebind(tx: Transaction, member: Row) -> None:
    """The next session that the adapter names is bound."""
    members.set_session(tx, member, None)
    members.move(tx, member["run"], member["name"], "ready")


def due(db: Session, caller: Caller) -> Due:
    member = members.own(db, caller)
    ready = granted(db, caller.name, 1) if _may_claim(db, member) else []
    row = messages.at(db, caller, ready[0]["message"]) if ready else None
    unproved: list[mail.Message] = []
    for state in ("uncertain", "adapter-submitted"):
        unproved += messages.pending(db, caller.name, state, _UNPROVED_SHOWN, run=member["run"])
    return Due(messages.view(row) if row else None, unproved)


def report(tx: Transaction, caller: Caller, delivery: int, submitted: Submitted) -> mail.Receipt:
    """A claim is made once, and only the session that made it can speak of it afterwards."""
    member, row = members.own(tx, caller), deliveries.addressed_to(tx, caller, delivery)
    if submitted.state == "uncertain":
        due = row["wake"] == "granted" and row["state"] in UNREAD and _may_claim(tx, member)
        if not due or member["session"] not in (None, submitted.session):
            raise Refusal(
                "too-late", f"Delivery {delivery} is {row['state']} and not due.", "Do not submit it."
            )
        members.set_session(tx, member, submitted.session)
        deliveries.claim(tx, delivery, submitted.session)
    elif row["session"] != submitted.session:
        raise Refusal("wrong-session", f"This session never claimed delivery {delivery}.")
    else:
        deliveries.move(tx, [delivery], submitted.state, submitted.detail and submitted.detail[:1000])
    return deliveries.view(deliveries.addressed_to(tx, caller, delivery))


def _may_claim(db: Session, member: Row) -> bool:
    return bool(member["direct"]) and member["state"] == "ready" and not db.value(_PAUSED, run=member["run"])
