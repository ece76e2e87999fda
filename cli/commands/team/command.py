"""up and down: starting the team of a file, and parking it."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click

from ....client import Client, teams
from ....client.channel import Unreachable
from ....client.local_files import if_interrupted
from ....rules.link.checkouts import is_preparing
from ....rules.refusal import Refusal
from ....rules.work.team import Team, TeamPlan, TeamState, TeamUp
from ....rules.work.team_checks import sections
from ....rules.work.team_plans import covers, plan_without_hub
from ...local.daemon import spawn
from ...ui.command import Command, examples, own_path, own_state
from ...ui.confirm import ask, with_confirm
from ...ui.output import emit, hint, say, wants_json
from ...ui.progress import progress
from ..launches import log_tail, shell_environment
from ..work.repositories import warn_uncommitted
from . import view
from .file import DEFAULT_FILE, check_clone, read_team, run_of

_START_SECONDS = 30
_MOST_LOGS = 3
_MAY_HAVE_STARTED = (
    "Agents may have started. Repeat `runbus up` to see them, or park them with `runbus down`."
)
_file = click.argument("file", type=own_path, default=DEFAULT_FILE, metavar="[FILE]")


@click.command(cls=Command, epilog=examples("runbus up", "runbus up teams/review.toml --confirm"))
@_file
@with_confirm
def up(file: str, confirm: bool) -> None:
    """Start the team in a file, by default ./runbus.toml.

    It shows its plan and asks first. Repeating it starts only what is missing, and lets parked agents go on.
    """
    client, path = Client(), Path(file)
    team = read_team(path, hub_is_here=client.http.is_local)
    request = TeamUp(
        team,
        {name: os.environ[name] for it in sections(team).values() for name in it.env},
        shell_environment(client),
        str(path.parent) if client.http.is_local else None,
    )
    with if_interrupted("No agent was started."):
        plan = _agreed_plan(client, request, path, confirm)
        if not plan.run_id:
            with progress("Uploading", wanted=team.repo is not None) as report:
                teams.create_run(client, team, report)
    with if_interrupted(_MAY_HAVE_STARTED), view.showing_agents(client, team.run) as shown:
        state = teams.up(client, replace(request, confirmation=plan.confirmation))
    started = {it.label or it.name for it in plan.steps if it.action != "keep"}
    dead = [it.label or it.name for it in state.agents if it.state == "exited" and it.exit_code != 0]
    failed = [*state.failed, *(who for who in dead if who in started and who not in state.failed)]
    if not wants_json():
        view.show_up(team, plan, state, shown)
    document = {"steps": plan.steps, "notes": plan.notes + view.differences(plan), "needs": view.needs(state)}
    _end(state, document, _shortfall(state, failed))


def _shortfall(state: TeamState, failed: list[str]) -> Refusal | None:
    """Return why `up` fails: agents that failed, with their output, or whose set-up outlasted the wait."""
    if failed:
        ended = [it for it in state.agents if (it.label or it.name) in failed and it.reachable]
        output = [line for it in ended[:_MOST_LOGS] for line in log_tail(it)]
        return Refusal("launch-failed", "\n".join([f"Not running: {', '.join(failed)}.", *output]))
    if slow := [it.label or it.name for it in state.agents if is_preparing(it.state, it.detail)]:
        return Refusal("timeout", f"Still being set up: {', '.join(slow)}.", "Repeat `runbus up` to wait on.")
    return None


@click.command(cls=Command)
@_file
@with_confirm
def down(file: str, confirm: bool) -> None:
    """Park the team in a file, spawned agents too.

    Their processes end. Names, conversations, mail, tasks and checkouts stay, and `runbus up` goes on.
    """
    client, run = Client(), run_of(Path(file))
    agents = [it for it in client.agents(run) if it.kind == "launched"]
    live = [it.label or it.name for it in agents if it.shown_state not in ("parked", "stopped", "lost")]
    if live and not confirm:
        say(f"This ends the processes of every launched agent in {run}: {', '.join(live)}.", err=True)
        ask("Park them?")
    state = teams.down(client, run)
    if not wants_json():
        view.show_down(state)
    left = [it.label or it.name for it in state.agents if not it.parked and it.state != "stopping"]
    _end(state, {}, Refusal("not-parked", f"Not parked yet: {', '.join(left)}.") if left else None)


def _end(state: TeamState, more: Mapping[str, object], refusal: Refusal | None) -> None:
    """Print the JSON document, and fail with `refusal` if there is one. A script still needs the names."""
    if wants_json():
        emit({**vars(state), **more, **(refusal.document() if refusal else {})})
        if refusal:
            raise click.exceptions.Exit(1)
    elif refusal:
        raise refusal


def _agreed_plan(client: Client, request: TeamUp, file: Path, confirm: bool) -> TeamPlan:
    """Return the hub's plan once the user has agreed to it. The controller is started only after a yes."""
    team, shown = request.team, None
    try:
        plan = teams.plan(client, request)
    except Unreachable:
        if not client.http.is_local:
            raise
        _agree(team, shown := plan_without_hub(team), file, confirm, has_hub=False)
        _start_controller(client)
        plan = teams.plan(client, request)
    if shown and covers(shown.confirmation, plan.confirmation) and shown.notes == plan.notes:
        for difference in view.differences(plan):
            say(difference, err=wants_json())
    else:
        _agree(team, plan, file, confirm, has_hub=True)
    return plan


def _agree(team: Team, plan: TeamPlan, file: Path, confirm: bool, *, has_hub: bool) -> None:
    if not plan.run_id:
        check_clone(team)
    view.show_plan(team, plan, has_hub=has_hub)
    if team.repo and not plan.run_id:
        warn_uncommitted(
            team.repo, "will not be in a new run, so commit what agents should see", besides=file
        )
    acts = plan.settings or team.templates or any(it.action != "keep" for it in plan.steps)
    if acts and not confirm:
        ask("Go ahead?", "No agent was started")


def _start_controller(client: Client) -> None:
    try:
        started = spawn(own_state(), host=None, port=None, public_url=None)
        hint(f"Started the controller at {started.url}.")
    except Refusal as refusal:
        if refusal.code != "already-running":
            raise
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:  # another command is starting it, and it does not listen yet
            try:
                client.last_event()
                return
            except Unreachable:
                time.sleep(0.1)
        raise
