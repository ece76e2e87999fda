"""Claiming a task, and waiting for one. The other routes of tasks are made from their declarations."""

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody

from .....rules.authority import Access
from .....rules.work.tasks import Claim, NewClaim, Task
from .....services import tasks
from ...call import Call, Wait
from ...request_keys import Keyed

_AGENTS = Access(None, ("joined", "launched"))


@post("/v1/runs/{run:str}/claims", access=_AGENTS, status_code=200)
async def claim_task(request: Call, run: FromPath[str], data: JSONBody[NewClaim], once: Keyed) -> Claim:
    """Claim a ready task, or be refused with `no-task`. It never waits, so one who has left wins none."""
    return await tasks.claim(request.controller, request.caller, request.run_id(run), data.task, once)


@get("/v1/runs/{run:str}/claims/next", access=_AGENTS)
async def next_claim(
    request: Call, run: FromPath[str], task: FromQuery[str | None] = None, wait: Wait = 0
) -> Task | None:
    """The task that a claim would get, as soon as there is one or `wait` is over."""
    return await tasks.wait_until_ready(request.controller, request.caller, request.run_id(run), task, wait)
