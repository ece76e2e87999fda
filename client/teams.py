"""Planning a team, bringing it up and parking it, through the API."""

from typing import Optional

from ..rules.refusal import Refusal
from ..rules.shapes import load
from ..rules.work.team import Team, TeamPlan, TeamState, TeamUp
from .local_files import Progress
from .mail import route
from .operator import Client

_PATIENCE = 600


def plan(client: Client, request: TeamUp) -> TeamPlan:
    """Return what `up` would do, or refuse with every mistake."""
    return load(TeamPlan, client.channel.call("POST", route("teams", "plan"), request, wait=_PATIENCE))


def create_run(client: Client, team: Team, progress: Optional[Progress] = None) -> None:
    """Open the team's run unless it is open. A team with `repo` needs this before `up`."""
    try:
        client.create_run(
            team.run,
            wake=team.wake,
            max_tokens=team.max_tokens,
            max_cost=team.max_cost,
            repo=team.repo,
            base=team.base or "HEAD",
            check=team.check,
            check_seconds=team.check_seconds,
            setup=team.setup,
            copy=team.copy,
            progress=progress,
        )
    except Refusal as refusal:
        if refusal.code != "name-taken":
            raise


def up(client: Client, request: TeamUp) -> TeamState:
    """Start what is missing, and return once each agent is ready or held up."""
    return load(TeamState, client.channel.call("POST", route("teams", "up"), request, wait=_PATIENCE))


def down(client: Client, run: str) -> TeamState:
    """Park every launched agent of a run. One whose node is down stays `parking`."""
    return load(TeamState, client.channel.call("POST", route("runs", run, "down"), wait=_PATIENCE))
