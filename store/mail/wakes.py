"""Wakes: what grants or holds them. A run's pause, cap and budget can, and so can an agent's error.

A direct delivery's `wake` is `held` until the run allows it, then `granted`, then `told` once its
node knows. The mail itself moves like any other.
"""

from typing import Any, cast

from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.requests import ChangeWakes
from ...rules.states import UNREAD
from ...rules.wakes import DEFAULT_BUDGET, MAX_REFILL
from ...rules.work.usage import RunUsage, raise_caps
from ..db import audit, topics
from ..db.models import Delivery, Identity, Member, Message, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import members
from .deliveries import HOLD, HOLDS, RECEIPTS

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
_HELD_COUNT = Statement(_COUNT.join(Run, on=Run.id == Delivery.run).where(_IS_HELD, HOLD == "budget"))
_UNSUBMITTED_COUNT = Statement(
    _COUNT.where(_IS_OPEN, Delivery.wake.is_null(False), Delivery.state.in_(UNREAD))
)
_GRANTED = Statement(
    RECEIPTS.where(Delivery.recipient == slot("reader"), Delivery.wake == "granted", ~Delivery.resolved)
    .where(Delivery.state.in_(UNREAD), ~Delivery.cancelling, Delivery.state != slot("but"))
    .order_by(Delivery.id)
    .limit(slot("limit"))
)
_SET_WAKE = Statement(Delivery.update(**slots("wake")).where(Delivery.id == slot("id")))
_FAILED = Member.select(SQL("1")).where(
    Member.run == slot("run"), Member.name == slot("name"), Member.error.is_null(False)
)
_MAY_WAKE = cast(Any, _THIS_RUN & ~Run.paused & ~Run.capped & ~fn.EXISTS(_FAILED))
_ALLOWED = Statement(Run.select(SQL("1")).where(_MAY_WAKE))
_SPEND = Statement(Run.update(budget=Run.budget - 1).where(_MAY_WAKE, Run.budget > 0))
_RUN = Statement(Run.select().where(_THIS_RUN))
_CHANGE = Statement(
    Run.update(
        budget=Run.budget + slot("add"),
        paused=fn.COALESCE(slot("paused"), Run.paused),
        wake=fn.COALESCE(slot("wake"), Run.wake),
    ).where(_THIS_RUN)
)


def is_paused(db: Session, run: str) -> bool:
    """Whether the run holds every wake, even those that it has granted: it is paused, or at its cap."""
    found = db.one(_RUN, run=run)
    return bool(found["paused"] or found["capped"])


def allow(tx: Transaction, run: str, name: str | None, *, by_operator: bool) -> str:
    """Return `granted` or `held` for one wake of an agent. Only agents spend the budget."""
    allowed = tx.row(_ALLOWED, run=run, name=name) if by_operator else tx.change(_SPEND, run=run, name=name)
    return "granted" if allowed else "held"


def why_held(run: Row) -> str:
    """Return the key in `HOLDS` of this run's reason for holding a wake."""
    return "pause" if run["paused"] else "cap" if run["capped"] else "budget"


def demand(tx: Transaction, run: str, *, by_operator: bool) -> None:
    """Take a wake that no agent's error holds, or refuse with the run's reason."""
    if allow(tx, run, None, by_operator=by_operator) == "held":
        found = tx.one(_RUN, run=run)
        why = why_held(found)
        flag = "--resume" if why == "pause" else f"--add {DEFAULT_BUDGET}"
        command = f"runbus run wakes {found['name']} {flag}"
        if why == "cap":
            used = RunUsage(found["tokens"], found["cost"], found["max_tokens"], found["max_cost"])
            command = raise_caps(found["name"], used)
        raise Refusal("wakes-held", f"No turn can start: {HOLDS[why]}.", f"Run `{command}`.")


def would_hold(db: Session, run: str, name: str) -> str | None:
    """Return why an operator's wake of this agent would be held, or None if it would be granted."""
    if db.row(_ALLOWED, run=run, name=name):
        return None
    return HOLDS[why_held(db.one(_RUN, run=run)) if is_paused(db, run) else "error"]


def release(tx: Transaction, run: str) -> None:
    """Grant the held wakes that nothing holds any more, oldest first."""
    tx.topics.add(topics.TASKS)
    for row in tx.rows(_HELD, run=run):
        if allow(tx, run, row["recipient"], by_operator=row["kind"] == "operator") == "granted":
            tx.change(_SET_WAKE, id=row["id"], wake="granted")
            tx.topics.add(topics.mailbox(row["recipient"]))


def announce(tx: Transaction, run: str) -> None:
    """Tell the run's adapters that its pause or its cap has changed."""
    tx.topics.update(topics.mailbox(row["name"]) for row in members.rows_of_run(tx, run) if row["direct"])


def held(db: Session, run: str) -> int:
    """Return how many wakes wait: for budget or, under a pause or a cap, all that are not yet submitted."""
    return db.value(_UNSUBMITTED_COUNT if is_paused(db, run) else _HELD_COUNT, run=run)


def granted(db: Session, name: str, limit: int, but: str = "") -> list[Row]:
    """Return the oldest unread deliveries whose wake is granted, except those in the state `but`."""
    return db.rows(_GRANTED, reader=name, limit=limit, but=but)


def mark_told(tx: Transaction, delivery: int) -> None:
    tx.change(_SET_WAKE, id=delivery, wake="told")


def change(tx: Transaction, caller: Caller, run: str, request: ChangeWakes) -> None:
    if not 0 <= request.add <= MAX_REFILL:
        raise Refusal("invalid", f"A refill adds 0 to {MAX_REFILL:,} wakes.")
    tx.change(_CHANGE, run=run, add=request.add, paused=request.paused, wake=request.by_default)
    release(tx, run)
    announce(tx, run)
    changes = [
        {None: "", True: "on", False: "off"}[request.by_default],
        f"add {request.add}" if request.add else "",
        {None: "", True: "pause", False: "resume"}[request.paused],
    ]
    audit.record(tx, caller, "run.wakes", run, ", ".join(filter(None, changes)))
