"""Teams: planning one, bringing it up, and parking it."""

from litestar import post
from litestar.params import FromPath, JSONBody

from .....rules.work.team import TeamPlan, TeamState, TeamUp
from .....services import teams
from ...call import LAUNCH, Call
from ...request_keys import Keyed, once_in_memory

_MAX_TEAM_BYTES = 4 * 1024 * 1024  # room for the briefs and a whole environment


@post("/v1/teams/plan", access=LAUNCH, status_code=200, request_max_body_size=_MAX_TEAM_BYTES)
async def plan_team(request: Call, data: JSONBody[TeamUp]) -> TeamPlan:
    """What bringing the team up would do. It changes nothing, and a refusal names each mistake's key."""
    return await teams.plan(request.controller, request.caller, data)


@post("/v1/teams/up", access=LAUNCH, status_code=200, request_max_body_size=_MAX_TEAM_BYTES)
async def team_up(request: Call, data: JSONBody[TeamUp], once: Keyed) -> TeamState:
    """Launch what is missing, and let parked agents go on. A run with a repository must be made first."""
    return await once_in_memory(request, once, lambda: teams.up(request.controller, request.caller, data))


@post("/v1/runs/{run:str}/down", access=LAUNCH, status_code=200)
async def team_down(request: Call, run: FromPath[str], once: Keyed) -> TeamState:
    """Park every launched agent of the run, spawned ones included."""
    run = request.run_id(run, to_change=True)
    return await once_in_memory(request, once, lambda: teams.down(request.controller, request.caller, run))
