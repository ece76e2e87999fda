"""Wakes: a run's switch, budget and pause.

A direct delivery's `wake` is `held` until the run allows it, then `granted`, then `told` once its
node knows. The mail itself moves like any other.
"""

from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.requests import ChangeWakes
from ...rules.states import UNREAD
from ...rules.wakes import MAX_REFILL
from ..db import audit, topics
from ..db.models import Delivery, Identity, Message, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import members
from .deliveries import RECEIPTS

_IS_OPEN = (Delivery.run == slot("run")) & ~Delivery.resolved
_IS_HELD = _IS_OPEN & (Delivery.wake == "held")
_THIS_RUN = Run.id == slot("run")

_HELD = Statement(
    RECEIPTS.select_extend(Identity.kind)
    .join_from(Message, Identity, on=Identity.name == Message.sender)
    .where(_IS_HELD)
    .order_by(Delivery.id)
)
_COUNT = Delivery.select(fn.COUNT(SQL("*")))
_HELD_COUNT = Statement(_COUNT.where(_IS_HELD))
_UNSUBMITTED_COUNT = Statement(
    _COUNT.where(_IS_OPEN, Delivery.wake.is_null(False), Delivery.state.in_(UNREAD))
)
_GRANTED = Statement(
    RECEIPTS.where(Delivery.recipient == slot("reader"), Delivery.wake == "granted", ~Delivery.resolved)
    .where(Delivery.state.in_(UNREAD), ~Delivery.cancelling)
    .order_by(Delivery.id)
    .limit(slot("limit"))
)
_SET_WAKE = Statement(Delivery.update(**slots("wake")).where(Delivery.id == slot("id")))
_SPEND = Statement(Run.update(budget=Run.budget - 1).where(_THIS_RUN, Run.budget > 0, ~Run.paused))
_PAUSED = Statement(Run.select(Run.paused).where(_THIS_RUN))
_CHANGE = Statement(
    Run.update(
        budget=Run.budget + slot("add"),
        paused=fn.COALESCE(slot("paused"), Run.paused),
        wake=fn.COALESCE(slot("wake"), Run.wake),
    ).where(_THIS_RUN)
)


def is_paused(db: Session, run: str) -> bool:
    return bool(db.value(_PAUSED, run=run))


def allow(tx: Transaction, run: str, *, by_operator: bool) -> str:
    """Return `granted` or `held` for one direct delivery. Only agents spend the budget."""
    allowed = not is_paused(tx, run) if by_operator else tx.change(_SPEND, run=run)
    return "granted" if allowed else "held"


def held(db: Session, run: str) -> int:
    """Return how many wakes wait: for budget or, in a paused run, all that are not yet submitted."""
    return db.value(_UNSUBMITTED_COUNT if is_paused(db, run) else _HELD_COUNT, run=run)


def granted(db: Session, name: str, limit: int) -> list[Row]:
    return db.rows(_GRANTED, reader=name, limit=limit)


def mark_told(tx: Transaction, delivery: int) -> None:
    tx.change(_SET_WAKE, id=delivery, wake="told")


def change(tx: Transaction, caller: Caller, run: str, request: ChangeWakes) -> None:
    if not 0 <= request.add <= MAX_REFILL:
        raise Refusal("invalid", f"A refill adds 0 to {MAX_REFILL:,} wakes.")
    tx.change(_CHANGE, run=run, add=request.add, paused=request.paused, wake=request.by_default)
    for row in tx.rows(_HELD, run=run):
        tx.change(_SET_WAKE, id=row["id"], wake=allow(tx, run, by_operator=row["kind"] == "operator"))
    tx.topics.update(topics.mailbox(row["name"]) for row in members.rows_of_run(tx, run) if row["direct"])
    changes = [
        {None: "", True: "on", False: "off"}[request.by_default],
        f"add {request.add}" if request.add else "",
        {None: "", True: "pause", False: "resume"}[request.paused],
    ]
    audit.record(tx, caller, "run.wakes", run, ", ".join(filter(None, changes)))
