"""Planning a team, bringing it up and parking it, through the API."""

from dataclasses import replace
from typing import Optional

from ..rules.git.refs import held
from ..rules.refusal import Refusal, quote, quote_path
from ..rules.shapes import load
from ..rules.work.code import Repository
from ..rules.work.team import Team, TeamPlan, TeamState, TeamUp
from ..rules.work.team_plans import FIXED_REMEDY
from .local_files import Progress
from .mail import route
from .operator import Client
from .operator_clone import commit_of, copied_path, open_clone

_PATIENCE = 600
_REPEAT = "It is safe to repeat."


def _post(client: Client, path: str, request: Optional[TeamUp] = None) -> object:
    return client.http.call("POST", path, request, wait=_PATIENCE, if_unknown=_REPEAT)


def plan(client: Client, request: TeamUp) -> TeamPlan:
    """Return what `up` would do, or refuse with every mistake."""
    made = load(TeamPlan, _post(client, route("teams", "plan"), request))
    if not made.repository or request.team.repo is None:
        return made
    try:
        changes = _clone_changes(request.team, request.team.repo, made.repository)
        notes = [f"{change} {FIXED_REMEDY}" for change in changes]
    except Refusal as refusal:
        notes = [f"`repo`, `base` and `copy` could not be compared with the run's. {refusal.message}"]
    return replace(made, notes=[*made.notes, *notes], leaves_changes=made.leaves_changes or bool(notes))


def _clone_changes(team: Team, repo: str, has: Repository) -> list[str]:
    """Describe how `repo`, `base` and `copy` differ from the run's. The hub cannot read the clone."""
    git, began, changes = open_clone(repo), has.base[:12], list[str]()
    if not held(git, [has.base]):
        return [f"`repo` is {quote_path(repo)}, which lacks the commit {began} that the run began at."]
    if team.base and (base := commit_of(git, team.base)) != has.base:
        changes.append(f"`base` is now the commit {base[:12]}, but the run began at {began}.")
    if {copied_path(git, it) for it in team.copy} != {copied_path(git, it) for it in has.copied}:
        changes.append(
            f"`copy` has changed: the run copies {', '.join(map(quote, has.copied)) or 'nothing'}."
        )
    return changes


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
    return load(TeamState, _post(client, route("teams", "up"), request))


def down(client: Client, run: str) -> TeamState:
    """Park every launched agent of a run. One whose node is down stays `parking`."""
    return load(TeamState, _post(client, route("runs", run, "down")))
