"""A run's task list."""

from typing import get_args

from ..work.tasks import Task, TaskState, in_full, line, status
from .declaration import KEY, Argument, Operation, Route

_TASK = Argument("task", "ID", tool="id")


def _change(verb: str, *, for_operators: bool = True) -> Route:
    path, handler = f"/v1/tasks/{{task}}/{verb}?run", f"store.runs.claims.{verb}"
    return Route("POST", path, handler, Task, "send" if for_operators else None, id=f"{verb}_task")


TASK_ADD = Operation(
    "task add",
    "Add a task to the run's list.",
    (
        Argument("title", "TITLE"),
        Argument("text", "--text TEXT|-", "What to do, in full", tool_help=""),
        Argument("after", "--after ID...", "A task that must be done first", list[str], tool_help="Task ids"),
        Argument("meant_for", "--for AGENT", "The only agent that may claim it", tool="for", tool_help=""),
    ),
    Route("POST", "/v1/runs/{run}/tasks", "store.runs.tasks.add", Task, "send", id="add_task"),
    text=status,
    tool=True,
)
TASK_LIST = Operation(
    "task list",
    "List the run's tasks.",
    (Argument("in_state", "--state STATE", "Only those", choices=get_args(TaskState), tool=False),),
    Route(
        "GET",
        "/v1/runs/{run}/tasks",
        "store.runs.tasks.page",
        list[Task],
        "observe",
        cursor="number",
        id="list_tasks",
    ),
    text=line,
    empty="There are no tasks.",
    tool=True,
)
TASK_SHOW = Operation(
    "task show",
    "Show a task in full.",
    (_TASK,),
    Route("GET", "/v1/tasks/{task}?run", "store.runs.tasks.show", Task, "observe", id="get_task"),
    text=in_full,
    tool=True,
)
TASK_CLAIM = Operation(
    "task claim",
    "Take a ready task: this one, or else the next.",
    (
        _TASK._replace(usage="[ID]"),
        Argument(
            "wait", "--wait SECONDS", "Wait this long for one to be ready", float, 0, tool_help="Seconds"
        ),
        KEY,
    ),
    handler="agent.tasks.claim",
    tool=True,
    writes=True,
)
TASK_DONE = Operation(
    "task done",
    "Finish your task. In a run with a repository, this lands your commits first.",
    (
        _TASK,
        Argument("text", "[TEXT|-]", "What came of it", tool_help=""),
        Argument("commit", "", "The commit to land, in a run with a repository", tool=False),
    ),
    _change("done", for_operators=False),
    handler="agent.tasks.done",
    tool=True,
)
TASK_FAIL = Operation(
    "task fail",
    "Say why your task cannot be done. Its dependants wait.",
    (_TASK, Argument("text", "TEXT|-")),
    _change("fail", for_operators=False),
    text=status,
    tool=True,
)
TASK_RELEASE = Operation(
    "task release",
    "Put a task back for anyone to claim, also a failed or cancelled one.",
    (_TASK,),
    _change("release"),
    text=status,
    tool=True,
)
TASK_ASSIGN = Operation(
    "task assign",
    "Keep an unclaimed task for one agent.",
    (_TASK, Argument("agent", "AGENT")),
    _change("assign"),
    text=status,
    in_guide=False,
)
TASK_CANCEL = Operation(
    "task cancel",
    "Cancel a task. Its dependants wait.",
    (_TASK,),
    _change("cancel"),
    text=status,
    in_guide=False,
)
