"""A run's task list: adding to it, reading it, ending a task, and telling its maker."""

import re
from typing import Any

from peewee import SQL

from ...rules.authority import Caller
from ...rules.names import known_as
from ...rules.refusal import Refusal, in_field, quote
from ...rules.states import FINAL, RECEIVING
from ...rules.text.notices import NO_REPLY
from ...rules.text.phrases import being
from ...rules.text.wrapper import one_line, wrap_content
from ...rules.work.tasks import (
    MAX_PREREQUISITES,
    MAX_TASKS,
    MAX_TEXT_BYTES,
    MAX_TITLE,
    Task,
    TaskState,
    TaskSummary,
    some,
    task_id,
)
from ..db import audit, models, topics
from ..db.models import Prerequisite, Run
from ..db.sql import Row, Session, Statement, Transaction, opaque_slot, slot, slots
from ..mail import notices, wakes
from ..roster import identities, members, newcomers

_HOLDING = ("failed", "cancelled")
_MOST_NOTABLE = 10  # of each state
_NOTICED_CHARACTERS = 300

_TASK = models.Task
_THIS = _TASK.id == slot("id")
_OF_RUN = _TASK.run == slot("run")
_DEPENDANTS = Prerequisite.select(Prerequisite.task).where(
    Prerequisite.run == slot("run"), Prerequisite.needs == slot("id")
)
_LISTED = _TASK.select().where(_OF_RUN, _TASK.id > slot("after")).order_by(_TASK.id).limit(slot("limit"))

_FIND = Statement(_TASK.select().where(_THIS))
_PAGE, _IN_STATE = Statement(_LISTED), Statement(_LISTED.where(_TASK.state == opaque_slot("state")))
_LAST = Statement(_TASK.select(_TASK.position).where(_OF_RUN).order_by(_TASK.id.desc()).limit(1))
_TALLY = models.Tasktally
_COUNTS = Statement(
    _TALLY.select(_TALLY.state, _TALLY.count).where(_TALLY.run == slot("run"), _TALLY.count > 0)
)
_CLAIMED = Statement(_TASK.select().where(_TASK.owner == slot("agent"), _TASK.state == "claimed"))
_LANDING = Statement(_TASK.select().where(_TASK.landing == slot("landing")))
_UNTOLD = Statement(_TASK.select().where(_TASK.untold).limit(100))
_RUN_STATE = Statement(Run.select(Run.state).where(Run.id == slot("run")))
_NEEDS = Statement(
    Prerequisite.select(Prerequisite.needs, _TASK.state)
    .join(_TASK, on=_TASK.id == Prerequisite.needs)
    .where(Prerequisite.task == slot("id"))
    .order_by(Prerequisite.needs)
)
_HELD = Statement(
    Prerequisite.select(Prerequisite.task)
    .join(_TASK, on=_TASK.id == Prerequisite.task)
    .where(Prerequisite.run == slot("run"), Prerequisite.needs == slot("id"), _TASK.state == "waiting")
    .limit(11)
)
_NEW = ("run", "position", "title", "text", "maker", "meant_for", "state", "unmet", "added", "changed")
_ADD = Statement(_TASK.insert(**slots(*_NEW)))
_REQUIRE = Statement(Prerequisite.insert(**slots("task", "needs", "run")))
_CHANGING = ("state", "meant_for", "owner", "result", "landing", "former", "saved", "given_up", "untold")
_UPDATE = Statement(_TASK.update(**slots(*_CHANGING, "changed")).where(_THIS))
_MET = Statement(
    _TASK.update(
        unmet=_TASK.unmet - 1,
        state=SQL("CASE WHEN unmet = 1 AND state = 'waiting' THEN 'ready' ELSE state END"),
        **slots("changed"),
    ).where(_TASK.id.in_(_DEPENDANTS))
)


def view(db: Session, row: Row, *, whole: bool = True) -> Task:
    needs = db.rows(_NEEDS, id=row["id"])
    facts = (
        "title",
        "state",
        "maker",
        "added",
        "changed",
        "owner",
        "meant_for",
        "landing",
        "former",
        "saved",
    )
    return Task(
        task_id(row["id"]),
        row["id"],
        row["run"],
        after=[task_id(number) for number, _ in needs],
        held_by=[task_id(number) for number, state in needs if state in _HOLDING],
        **{name: row[name] for name in (*facts, *("text", "result") * whole)},
    )


def get(db: Session, number: int) -> Row:
    return db.one(_FIND, id=number)


def find(db: Session, run: str | None, task: str) -> Row:
    """Return a task by its id, in one run or in any."""
    row = db.row(_FIND, id=_number(task))
    if not row or run not in (None, row["run"]):
        raise _unknown(task)
    return row


def show(db: Session, caller: Caller, run: str | None, task: str) -> Task:
    """Return a task with its text."""
    return view(db, find(db, run, task))


def page(db: Session, caller: Caller, run: str, in_state: str | None, after: int, limit: int) -> list[Task]:
    """Return a run's tasks, oldest first, without their texts."""
    rows = db.rows(_IN_STATE if in_state else _PAGE, run=run, state=in_state, after=after, limit=limit)
    return [view(db, row, whole=False) for row in rows]


def claimed_by(db: Session, agent: str) -> list[Task]:
    """Return the tasks that an agent has claimed and not finished."""
    return [view(db, row) for row in db.rows(_CLAIMED, agent=agent)]


def summary(db: Session, run: str) -> TaskSummary:
    found = [
        row
        for state in (*_HOLDING, "claimed")
        for row in db.rows(_IN_STATE, run=run, state=state, after=0, limit=_MOST_NOTABLE)
    ]
    holds = {task_id(it["id"]): held for it in found if it["state"] in _HOLDING and (held := holding(db, it))}
    notable = [it for it in found if it["state"] != "cancelled" or task_id(it["id"]) in holds]
    return TaskSummary(counts(db, run), [view(db, row, whole=False) for row in notable], holds)


def counts(db: Session, run: str) -> dict[str, int]:
    """Return how many of a run's tasks are in each state that has any."""
    return {state: count for state, count in db.rows(_COUNTS, run=run)}  # noqa: C416


def holding(db: Session, row: Row) -> list[str]:
    """Return the first tasks that wait for this one."""
    return [task_id(number) for (number,) in db.rows(_HELD, run=row["run"], id=row["id"])]


def successor(db: Session, run: str, maker: str) -> Row | None:
    """Return the member that holds the label of a maker which has ended for good."""
    found = members.called(db, maker, run)
    if not (found and found[-1]["state"] in FINAL and (label := found[-1]["label"])):
        return None
    return next((it for it in members.called(db, label, run) if it["state"] not in FINAL), None)


def maker_of(db: Session, row: Row) -> str:
    """Return who counts as a task's maker: the one that added it, or else its successor."""
    heir = successor(db, row["run"], row["maker"])
    return heir["name"] if heir else row["maker"]


def add(
    tx: Transaction,
    caller: Caller,
    run: str,
    title: str,
    text: str | None,
    after: list[str],
    meant_for: str | None,
) -> Task:
    """Add a task. Its prerequisites are earlier tasks, so only one that names itself could close a cycle."""
    if not title.strip() or len(title) > MAX_TITLE:
        raise Refusal(
            "invalid", f"A title has 1 to {MAX_TITLE} characters.", "Put the rest in its text.", field="title"
        )
    with in_field("text"):
        check_words(text)
    if (position := (tx.value(_LAST, run=run) or 0) + 1) > MAX_TASKS:
        raise Refusal("capacity", f"A run holds at most {MAX_TASKS:,} tasks.", "Go on in a new run.")
    with in_field("after"):
        numbers = sorted({_number(each.strip()) for given in after for each in given.split(",")})
    if len(numbers) > MAX_PREREQUISITES:
        remedy = "Gather some behind a task of their own."
        raise Refusal(
            "invalid", f"A task has at most {MAX_PREREQUISITES} prerequisites.", remedy, field="after"
        )
    states = {it: row["state"] for it in numbers if (row := tx.row(_FIND, id=it)) and row["run"] == run}
    unmet = sum(state != "done" for state in states.values())
    number = tx.insert(
        _ADD,
        run=run,
        position=position,
        title=title,
        text=text,
        maker=caller.name,
        meant_for=None if meant_for is None else able_member(tx, run, meant_for),
        state="waiting" if unmet else "ready",
        unmet=unmet,
        added=tx.now,
        changed=tx.now,
    )
    own = task_id(number)
    for needs in numbers:
        if needs == number:
            cause = f"This task would be {own}, so it would wait for itself in the cycle {own} -> {own}."
            raise Refusal("cycle", cause, "Name only tasks that exist already.", field="after")
        if needs not in states:
            with in_field("after"):
                raise _unknown(task_id(needs))
        tx.insert(_REQUIRE, task=number, needs=needs, run=run)
    if caller.is_operator:
        audit.record(tx, caller, "task.add", own, run=run)
    if not unmet:
        tx.topics.add(topics.TASKS)
    return view(tx, get(tx, number))


def able_member(db: Session, run: str, agent: str) -> str:
    """Return the name of a member that can still do a task, or refuse."""
    member = members.find(db, agent, run)
    if member["state"] not in RECEIVING:
        raise Refusal(
            "agent-gone", f"{members.known_as(member)} {being(member['state'])}, so it takes no task."
        )
    return member["name"]


def check_words(text: str | None) -> None:
    if text and len(one_line(text).encode()) > MAX_TEXT_BYTES:
        remedy = "Shorten it, and send the rest as mail or in a file."
        raise Refusal("too-large", f"A task's text holds at most {MAX_TEXT_BYTES:,} bytes.", remedy)


def update(tx: Transaction, row: Row, **changes: Any) -> Row:
    """Change a task's columns, and return its new row."""
    tx.change(_UPDATE, id=row["id"], changed=tx.now, **{name: row[name] for name in _CHANGING} | changes)
    if changes.get("state", row["state"]) == "ready":
        tx.topics.add(topics.TASKS)
    return get(tx, row["id"])


def end(tx: Transaction, row: Row, state: TaskState, result: str | None) -> Row:
    """Record that its owner has done or failed a task. One that is done frees its dependants."""
    row = update(tx, row, state=state, result=result, landing=row["landing"] if state == "done" else None)
    owner = named(tx, row, row["owner"])
    if state == "done":
        tx.change(_MET, run=row["run"], id=row["id"], changed=tx.now)
        news = f"was done by {owner}." + " Its code is on the run's branch." * bool(row["landing"])
    else:
        held = holding(tx, row)
        news = f"was failed by {owner}." + f" It holds {some(held)}." * bool(held)
        news += " Releasing it makes it ready again."
    tx.topics.add(topics.TASKS)
    if (maker := maker_of(tx, row)) != row["owner"]:
        tell(tx, row, maker, state, news)
    return row


def landing_ended(tx: Transaction, landing: int, *, is_on_branch: bool) -> None:
    """Finish the tasks that waited for a landing. If it did not land, they stay with their owner."""
    for row in tx.rows(_LANDING, landing=landing):
        if row["state"] == "claimed" and is_on_branch:
            end(tx, row, "done", row["result"])
        elif row["state"] == "claimed":
            update(tx, row, landing=None, result=None)


def untold(db: Session) -> list[Row]:
    """Return some of the tasks whose makers have yet to be told that their owners ended."""
    return db.rows(_UNTOLD)


def tell_losses(tx: Transaction) -> None:
    for row in untold(tx):
        update(tx, row, untold=0)
        if (maker := maker_of(tx, row)) != row["former"]:
            former = named(tx, row, row["former"])
            tell(tx, row, maker, "lost its owner", f"was released, since {former} has ended.")


def is_going(db: Session, run: str) -> bool:
    """Whether the run is open, and not being finished."""
    return db.value(_RUN_STATE, run=run) == "open" and not newcomers.being_finished(db, run)


def named(db: Session, row: Row, name: str) -> str:
    """Return what a notice about this task calls an agent or an operator."""
    labels = (each["label"] for each in members.called(db, name, row["run"]) if each["name"] == name)
    return known_as(name, next(labels, None))


def tell(tx: Transaction, row: Row, to: str, subject: str, news: str) -> None:
    """Send an operator or a member a notice about a task. It wakes an agent that has an adapter."""
    run, id, member = row["run"], task_id(row["id"]), members.current(tx, to)
    is_there = (
        (member["run"] == run and member["state"] in RECEIVING) if member else to in identities.operators(tx)
    )
    if not (is_there and is_going(tx, run)):
        return
    words, result = {"title": row["title"]}, row["result"] or ""
    if result:
        words["result"] = result[:_NOTICED_CHARACTERS]
    more = f" For all of its result, run `task show {id}`." * (len(result) > _NOTICED_CHARACTERS)
    wakeable = member and member["direct"] and not member["parking"]
    wake = wakes.allow(tx, run, to, by_operator=False) if wakeable else None
    text = f"Task {id} {news}{more}{NO_REPLY}\n{wrap_content(words)}"
    notices.send(tx, run, to, f"Task {id}: {subject}", text, wake=wake)


def _number(task: str) -> int:
    if not (found := re.fullmatch("t?([0-9]{1,15})", task)):
        raise _unknown(task)
    return int(found[1])


def _unknown(task: str) -> Refusal:
    return Refusal("unknown-task", f"There is no task {quote(task)} here.", "See `task list` for the ids.")
