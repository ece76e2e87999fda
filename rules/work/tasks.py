"""Tasks: their public types, their bounds, and the words for them."""

from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen
from ..text.wrapper import list_line, wrap_content
from .commits import mail_ref

TaskState = Literal["waiting", "ready", "claimed", "done", "failed", "cancelled"]

MAX_TASKS = 250_000  # in one run
MAX_PREREQUISITES = 100
MAX_TITLE = 200
MAX_TEXT_BYTES = 8000
NO_TASK = "no-task"
NEEDS_COMMIT = "needs-commit"


@frozen
class Task:
    """One task. `id` is `t` and its `number`, and is unique on its hub. A listing has no `text` or `result`.

    `after` are its prerequisites, and `held_by` those of them that failed or were cancelled. `owner` has
    claimed, finished or failed it, and `result` is what it said. `landing` is the one that finishes it.
    `former` owned it before, and `saved` is the commit with that agent's unlanded work, for any task.
    """

    id: str
    number: int
    run_id: str
    title: str
    state: TaskState
    maker: str
    added: str
    changed: str
    owner: Optional[str] = None
    meant_for: Optional[str] = None
    after: list[str] = field(default_factory=list[str])
    held_by: list[str] = field(default_factory=list[str])
    text: Optional[str] = None
    result: Optional[str] = None
    landing: Optional[int] = None
    former: Optional[str] = None
    saved: Optional[str] = None


@frozen
class NewClaim:
    """The task to claim. With none, it is the oldest ready one for the caller, or else for anyone."""

    task: Optional[str] = None


@frozen
class Claim(Task):
    """A task as its new owner gets it. `unsaved` says why some of the former owner's work may be missing."""

    has_repository: bool = False
    unsaved: Optional[str] = None


@frozen
class TaskSummary:
    """How many of a run's tasks are in each state, and the first that are claimed, failed or hold others.

    `holds` lists, by the id of a failed or cancelled task, the first tasks that wait for it.
    """

    counts: dict[str, int] = field(default_factory=dict[str, int])
    notable: list[Task] = field(default_factory=list[Task])
    holds: dict[str, list[str]] = field(default_factory=dict[str, list[str]])


def task_id(number: int) -> str:
    return f"t{number}"


def task_ref(task: Task) -> str:
    """Return the ref of a task's saved work in its owner's repository, beside those of the run's mail."""
    return mail_ref(task.run_id, f"task/{task.id}")


def some(ids: list[str]) -> str:
    return ", ".join(ids[:10]) + " and more" * (len(ids) > 10)


def standing(task: Task) -> str:
    """Say where a task stands, in the hub's own words, to follow its id."""
    words = task.state + (f" by {task.owner}" if task.owner else "")
    if task.state == "claimed" and task.landing:
        words += f", and done if landing {task.landing} lands"
    if task.state in ("waiting", "ready") and task.meant_for:
        words += f", for {task.meant_for}"
    if task.state == "waiting":
        words += f", after {some(task.after)}"
        words += f", held by the failed or cancelled {some(task.held_by)}" * bool(task.held_by)
    return words


def status(task: Task) -> str:
    return f"Task {task.id}: {standing(task)}."


def to_free(holder: str) -> str:
    """Say how to free the tasks that a failed or cancelled one holds."""
    return f"{holder} must be done first: its maker or an operator puts it back with `task release {holder}`."


def line(task: Task) -> str:
    return list_line(f"{task.id} {standing(task)}", {"title": task.title})


def in_full(task: Task) -> str:
    """Return a task's state, and its words in the wrapper."""
    words = {name: it for name in ("title", "text", "result") if (it := getattr(task, name))}
    before = f" It was {task.former}'s before." if task.former else ""
    if task.saved:
        before += f" All that agent's unlanded work is saved as the commit {task.saved}."
        before += " Some or all of it may belong to other tasks."
    return f"{status(task)}{before}\n{wrap_content(words, task=task.id, maker=task.maker)}"
