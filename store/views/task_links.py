"""Tasks with what they wait for, and what waits for them."""

from dataclasses import dataclass, replace

from ...rules.work.landings import Landing
from ...rules.work.tasks import MAX_PREREQUISITES, Task, TaskState, task_id
from ..db import models
from ..db.sql import Row, Session, Statement, opaque_slot, slot
from ..runs import landings, tasks

_ORDER: tuple[TaskState, ...] = ("failed", "claimed", "ready", "waiting", "done", "cancelled")
_OF_EACH_STATE, _LINKS_IN_A_LIST = 20, 5

_TASK, _LINK = models.Task, models.Prerequisite
_NAMED = _TASK.select(_TASK.id, _TASK.title, _TASK.state).limit(slot("limit"))
_CLAIMED = Statement(_NAMED.where(_TASK.owner == slot("agent"), _TASK.state == "claimed"))
_NEEDS = Statement(
    _NAMED.join(_LINK, on=_LINK.needs == _TASK.id)
    .where(_LINK.task == slot("id"))
    .order_by(_TASK.state == "done", _TASK.id)
)
_NEEDED_BY = Statement(
    _NAMED.join(_LINK, on=_LINK.task == _TASK.id)
    .where(_LINK.run == slot("run"), _LINK.needs == slot("id"))
    .order_by(_LINK.task)
)
_IN_STATE = (
    _TASK.select().where(_TASK.run == slot("run"), _TASK.state == opaque_slot("state")).limit(slot("limit"))
)
_OLDEST = Statement(_IN_STATE.where(_TASK.id > slot("after")).order_by(_TASK.id))
_NEWEST = Statement(_IN_STATE.order_by(_TASK.id.desc()))


@dataclass(frozen=True)
class TaskLink:
    id: str
    title: str
    state: TaskState


@dataclass(frozen=True)
class LinkedTask:
    """A task with the first of its prerequisites, unfinished ones first, and the first tasks that need it.

    `needed_by_more` says that some of those are left out. `failed_landing` is given only for a claimed task
    that is asked for alone: its owner's last landing, if that ended without landing since the task changed.
    """

    task: Task
    needs: list[TaskLink]
    needed_by: list[TaskLink]
    needed_by_more: bool
    failed_landing: Landing | None = None


@dataclass(frozen=True)
class LinkedTasks:
    """Some of a run's tasks, and how many it has in each state."""

    counts: dict[str, int]
    tasks: list[LinkedTask]


def page(db: Session, run: str, state: TaskState | None, after: int, limit: int) -> LinkedTasks:
    """Return a page of one state, oldest first. With none, return a few of each: the newest, once ended."""
    if state:
        rows = db.rows(_OLDEST, run=run, state=state, after=after, limit=limit)
    else:
        statements = {it: _NEWEST if it in ("done", "cancelled") else _OLDEST for it in _ORDER}
        rows = [
            row
            for each, statement in statements.items()
            for row in db.rows(statement, run=run, state=each, after=0, limit=_OF_EACH_STATE)
        ]
    return LinkedTasks(tasks.counts(db, run), [_linked(db, row, whole=False) for row in rows])


def show(db: Session, run: str, task: str) -> LinkedTask:
    """Return a task with its text and all its prerequisites."""
    row = tasks.find(db, run, task)
    last = landings.last_of(db, run, row["owner"]) if row["state"] == "claimed" else None
    has_failed = last and last.state not in landings.ON_BRANCH and (last.ended or "") >= row["changed"]
    return replace(_linked(db, row, whole=True), failed_landing=last if has_failed else None)


def claimed_by(db: Session, agent: str) -> list[TaskLink]:
    return _links(db.rows(_CLAIMED, agent=agent, limit=_LINKS_IN_A_LIST))


def _linked(db: Session, row: Row, *, whole: bool) -> LinkedTask:
    most = MAX_PREREQUISITES if whole else _LINKS_IN_A_LIST
    needs = _links(db.rows(_NEEDS, id=row["id"], limit=most))
    needed_by = _links(db.rows(_NEEDED_BY, run=row["run"], id=row["id"], limit=most + 1))
    return LinkedTask(tasks.view(db, row, whole=whole), needs, needed_by[:most], len(needed_by) > most)


def _links(rows: list[Row]) -> list[TaskLink]:
    return [TaskLink(task_id(number), title, state) for number, title, state in rows]
