"""Offers: waking one agent for a ready task, and another if that one claims nothing.

An agent has at most one offer open, and a task too. The next step follows from the rows alone.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from peewee import JOIN, SQL, fn

from ...rules.states import FINAL, RECEIVING
from ..db import models
from ..db.models import Identity, Launch, Member, Node, Offer, Run, Sequence
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp
from ..roster import member_views, members
from ..runs import claims, tasks
from . import grants

PATIENCE_SECONDS = 120  # for a woken agent to claim, if its turn goes on

Step = Callable[[Transaction], object]

_TASK = models.Task
_THIS = (Offer.run == slot("run")) & (Offer.agent == slot("agent"))
_IS_OPEN = Offer.task.is_null(False)
_READY = _TASK.select(SQL("1")).where(_TASK.state == "ready", _TASK.run == Member.run)
_HAS_CLAIM: Any = fn.EXISTS(
    _TASK.select(SQL("1")).where(_TASK.state == "claimed", _TASK.owner == Member.name)
)
_MAY_TAKE = Launch.takes_tasks & (Member.presence == "idle") & ~_HAS_CLAIM
_AGENTS = (
    Member.select(Member, Identity.kind, Identity.seen, Node.state.alias("node_state"))
    .select_extend(Offer.task, Offer.turn, Offer.passed, Offer.due, _MAY_TAKE.alias("may_take"))
    .select_extend((Run.paused | Run.capped | (Run.budget <= 0)).alias("held"))
    .join_from(Member, Run, on=Run.id == Member.run)
    .join_from(Member, Identity, on=Identity.name == Member.name)
    .join_from(Member, Launch, JOIN.LEFT_OUTER, on=Launch.name == Member.name)
    .join_from(Launch, Node, JOIN.LEFT_OUTER, on=Node.name == Launch.node)
    .join_from(Member, Offer, JOIN.LEFT_OUTER, on=(Offer.run == Member.run) & (Offer.agent == Member.name))
    .where(Member.run == slot("run"))
)
_OFFERED = Statement(_AGENTS.where(_IS_OPEN))
_WANTED = Statement(
    _AGENTS.where(Offer.task.is_null(), Member.state.in_(RECEIVING), Member.parking.is_null())
    .where(_MAY_TAKE | fn.EXISTS(_READY.where(_TASK.meant_for == Member.name)))
    .order_by(Offer.newest)
)
_RUNS = Statement(
    Run.select(Run.id).where(
        Run.state == "open",
        fn.EXISTS(_TASK.select(SQL("1")).where(_TASK.state == "ready", _TASK.run == Run.id))
        | fn.EXISTS(Offer.select(SQL("1")).where(Offer.run == Run.id, _IS_OPEN)),
    )
)
_FRESH = Statement(
    _TASK.select()
    .where(_TASK.run == slot("run"), _TASK.state == "ready", SQL("meant_for IS :meant_for"))
    .where(_TASK.readied > slot("passed"), ~(_TASK.given_up & (_TASK.former == slot("agent"))))
    .order_by(_TASK.readied)
    .limit(slot("limit"))
)
_NEWEST = Sequence.select(Sequence.seq).where(Sequence.name == "event")
_NEW = {"newest": _NEWEST, "due": None, **slots("task", "turn")}
_OPEN = Statement(
    Offer.insert(**_NEW, **slots("run", "agent")).on_conflict(
        conflict_target=[Offer.run, Offer.agent], update=_NEW
    )
)
_PASS = Statement(Offer.update(task=None, due=None, passed=Offer.newest).where(_THIS))
_SET_DUE = Statement(Offer.update(**slots("due")).where(_THIS))
_NEXT_DUE = Statement(
    Offer.select(fn.MIN(Offer.due)).where(Offer.run.in_(Run.select(Run.id).where(Run.state == "open")))
)


def next_due(db: Session) -> str | None:
    return db.value(_NEXT_DUE)


def has_steps(db: Session) -> bool:
    return any(_steps(db))


def review(tx: Transaction) -> None:
    """Take the steps that are due. They may make others due."""
    for step in list(_steps(tx)):
        step(tx)


def _steps(db: Session) -> Iterator[Step]:
    for (run,) in db.rows(_RUNS):
        offered = db.rows(_OFFERED, run=run)
        yield from filter(None, (_follow_up(db, row) for row in offered))
        if tasks.is_going(db, run):
            yield from _new_offers(db, run, {row["task"] for row in offered})


def _follow_up(db: Session, agent: Row) -> Step | None:
    """Return what an open offer needs: its end, or a start or a stop of its clock."""
    task, this = tasks.get(db, agent["task"]), {"run": agent["run"], "agent": agent["name"]}
    is_ready = task["state"] == "ready" and task["meant_for"] in (None, agent["name"])
    is_own = is_ready and task["meant_for"] is not None
    had_turn = agent["last_turn"] != agent["turn"] and member_views.rests(agent)
    is_late = agent["due"] and agent["due"] <= timestamp() and not agent["held"]
    if had_turn or is_late:
        return lambda tx: tx.change(_PASS if is_ready else claims.CLOSE_OFFER, **this)
    is_reassigned = task["state"] == "ready" and not is_ready
    if is_reassigned or agent["state"] in FINAL or not (is_own or _can_wake(db, agent)):
        return lambda tx: tx.change(claims.CLOSE_OFFER, **this)
    is_timed = not (is_own or agent["held"])
    if is_timed != bool(agent["due"]):
        return lambda tx: tx.change(_SET_DUE, due=timestamp(PATIENCE_SECONDS) if is_timed else None, **this)
    return None


def _new_offers(db: Session, run: str, taken: set[int]) -> Iterator[Step]:
    """Pair agents with tasks that have no offer. The agent that was woken longest ago comes first."""
    for agent in db.rows(_WANTED, run=run):
        is_free = agent["may_take"] and member_views.rests(agent) and _can_wake(db, agent)
        mine = {"run": run, "agent": agent["name"], "passed": agent["passed"] or 0, "limit": len(taken) + 1}
        found = db.rows(_FRESH, meant_for=agent["name"], **mine)
        found += db.rows(_FRESH, meant_for=None, **mine) if is_free else []
        task = next((it for it in found if it["id"] not in taken), None)
        if task and _may_act(db, agent):
            taken.add(task["id"])
            yield partial(_offer, agent, task)


def _can_wake(db: Session, agent: Row) -> bool:
    is_up = agent["state"] == "ready" and agent["direct"] and not agent["parking"]
    return bool(is_up and not member_views.obstacle(agent)) and _may_act(db, agent)


def _may_act(db: Session, agent: Row) -> bool:
    return not grants.lapse(members.find(db, agent["name"], agent["run"]))


def _offer(agent: Row, task: Row, tx: Transaction) -> None:
    tx.change(_OPEN, run=agent["run"], agent=agent["name"], task=task["id"], turn=agent["last_turn"])
    whose = " for you" * bool(task["meant_for"])
    news = f"is ready{whose}. Take the next with the task tool's claim, or `runbus-agent task claim`."
    tasks.tell(tx, task, agent["name"], "ready", news)
