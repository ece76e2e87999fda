"""The routes behind a run's pages in the console: its team, its tasks' links and its usage over time."""

from litestar import get
from litestar.params import FromPath, FromQuery

from .....rules.work.tasks import TaskState
from .....store.runs import runs
from .....store.views import glance, task_links, timeline
from ...call import OBSERVE, After, Call, Limit


@get("/v1/runs/{run:str}/glance", access=OBSERVE)
async def get_glance(request: Call, run: FromPath[str]) -> glance.Glance:
    """Each agent with its concerns, tasks and usage; the run's other concerns, task counts and landings."""
    controller, run = request.controller, request.run_id(run)
    return await controller.read(lambda db: glance.gather(db, request.caller, controller.limits, run))


@get("/v1/runs/{run:str}/task-links", access=OBSERVE)
async def list_task_links(
    request: Call,
    run: FromPath[str],
    in_state: FromQuery[TaskState | None] = None,
    after: After = 0,
    limit: Limit = 100,
) -> task_links.LinkedTasks:
    """Tasks with what they need and what needs them: a page of one state, or else up to 20 of each."""
    run = request.run_id(run)
    return await request.controller.read(lambda db: task_links.page(db, run, in_state, after, limit))


@get("/v1/runs/{run:str}/task-links/{task:str}", access=OBSERVE)
async def get_task_links(request: Call, run: FromPath[str], task: FromPath[str]) -> task_links.LinkedTask:
    """One task in full, with what it needs and the first 100 tasks that need it."""
    run = request.run_id(run)
    return await request.controller.read(lambda db: task_links.show(db, run, task))


@get("/v1/runs/{run:str}/timeline", access=OBSERVE)
async def get_timeline(
    request: Call,
    run: FromPath[str],
    measure: FromQuery[timeline.Measure | None] = None,
    span: FromQuery[timeline.Span | None] = None,
) -> timeline.Timeline:
    """Running totals of each agent's cost or tokens. `span` defaults to the shortest with every call."""
    return await request.controller.read(
        lambda db: timeline.of_run(db, runs.find(db, request.caller, run), measure, span)
    )
