"""Finds the failed tasks whose makers have ended, and have no successor."""

from functools import cache

from ...rules.states import FINAL
from ...rules.work.tasks import some, task_id
from ..db.models import Task
from ..db.sql import Statement, slot
from ..roster import members
from ..runs import tasks
from .concern_survey import ConcernKey, Survey

_MOST_OF_A_RUN = 100
_FAILED = Statement(
    Task.select(Task.id, Task.run, Task.maker)
    .where(Task.run == slot("run"), Task.state == "failed")
    .order_by(Task.id.desc())
    .limit(_MOST_OF_A_RUN)
)


def check(survey: Survey, run: str) -> None:
    db = survey.db

    @cache
    def gone(maker: str) -> str | None:
        """Return how a maker is known, if it has ended and has no successor."""
        if not (found := members.called(db, maker, run)) or found[-1]["state"] not in FINAL:
            return None
        return None if tasks.successor(db, run, maker) else members.known_as(found[-1])

    for row in db.rows(_FAILED, run=run):
        if who := gone(row["maker"]):
            task, held = task_id(row["id"]), tasks.holding(db, row)
            cause = f"Task {task} has failed, and its maker, {who}, has ended."
            cause += f" It holds {some(held)}." * bool(held)
            remedy = f"See `runbus task show {task}`. Then `runbus task release {task}`, or cancel it."
            survey.add(ConcernKey("task", task, run), cause, remedy)
