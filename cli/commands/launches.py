"""launch: starting an agent, from flags or a saved profile."""

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from ...client import Client
from ...rules.engines import options_of
from ...rules.refusal import Refusal
from ...rules.requests import NewLaunch
from ...rules.roster import OWN_RUN, AgentRecord
from ...rules.runtimes import AdapterName, Restart
from ...rules.shapes import load
from ...rules.text.wrapper import printable
from ..ui.agent_view import known_as, show_started
from ..ui.command import Command, examples, own_path, with_key
from ..ui.durations import grant_seconds
from ..ui.engine_options import with_engine
from ..ui.output import emit, hint, show, wants_json

Variables = tuple[tuple[str, str], ...]


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise Refusal(
            "usage", f"The variable {name!r} is not set here.", "Export it, or give --env NAME=VALUE."
        )
    return name, value if equals else os.environ[name]


with_grant = click.option(
    "--grant", metavar="DURATION", help="How long it may send, as 12h or 30d (the default)."
)
with_env = click.option(
    "--env",
    multiple=True,
    type=_variable,
    metavar="K[=V]",
    help="Set a variable; K alone passes your own value. Repeatable. Values are stored only on the node.",
)


def _switch(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a --NAME/--no-NAME option. The second form overrides a profile."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


@click.command(
    cls=Command,
    context_settings={"allow_interspersed_args": False},  # the command's own flags are not ours
    epilog=examples(
        'runbus launch --run audit --task "Review the parser." -- claude',
        "runbus launch --run audit --node gpu1 --workspace src/app --env API_KEY --headless -- ./agent",
        "runbus launch --run audit --node login --sbatch '--partition=gpu --time=4:00:00' -- claude",
        "runbus launch --run audit --container agents --env ANTHROPIC_API_KEY -- claude",
        "runbus launch --save-profile gpu --run audit --node gpu1 --allow-bus-tools -- codex",
        "runbus launch --profile gpu --label second",
    ),
)
@click.option("--run", metavar="RUN", help="The run's name or id; the only open run by default.")
@click.option("--node", metavar="NODE", help="Where it runs; the default, `local`, is the controller.")
@click.option("--label", metavar="LABEL", help="What you and the other agents call it.")
@click.option(
    "--workspace",
    metavar="DIR",
    help="Its folder on the node. By default its own checkout, or else on `local`, here.",
)
@with_env
@_switch("headless", "Run it with a log instead of a tmux terminal.")
@with_engine
@click.option(
    "--adapter",
    type=click.Choice(get_args(AdapterName)),
    help="The kind of runtime, if the command does not tell. generic is inbox-only.",
)
@click.option("--task", metavar="TEXT", help="The runtime's first prompt. It is not a bus message.")
@click.option("--brief", metavar="TEXT", help="Its job, told at each start and after each compaction.")
@_switch("takes-tasks", "Let a ready task wake it while it is idle.")
@_switch("may-wake", "Let it send direct mail, within the run's wake budget.")
@_switch("allow-bus-tools", "Let the runtime use the bus's tools without asking for approval.")
@_switch("accept-inbound", "Let the runtime take direct mail without asking for approval.")
@click.option(
    "--restart",
    type=click.Choice(get_args(Restart)),
    help="on-failure resumes it if it dies, and continues it after a rate limit or a network error.",
)
@with_grant
@with_key
@click.option("--profile", metavar="NAME", help="Take whatever is not given here from a saved launch.")
@click.option("--save-profile", metavar="NAME", help="Save this launch too, without its variables' values.")
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def launch(
    env: Variables,
    key: str | None,
    profile: str | None,
    save_profile: str | None,
    command: tuple[str, ...],
    **flags: Any,
) -> None:
    """Start an agent on a node, with `runbus-agent` on its PATH."""
    from . import profiles  # here, since every `runbus agent` command loads this module

    given = load(
        profiles.LaunchProfile, flags | {"command": [*command] or None, "env": [*dict(env)]}, strict=True
    )
    wanted = (profiles.LaunchProfile() if profile is None else profiles.read(profile)).under(given)
    if not wanted.command:
        raise click.UsageError(
            "Missing the COMMAND after --" + (f", here and in the profile {profile}." if profile else ".")
        )
    run = OWN_RUN if wanted.run is None else wanted.run
    node = "local" if wanted.node is None else wanted.node
    client, workspace = Client(), wanted.workspace
    is_here = node == "local" and client.http.is_local
    if is_here and workspace:
        workspace = own_path(workspace)
    request = NewLaunch(
        node=node,
        command=wanted.command,
        label=wanted.label,
        adapter=wanted.adapter,
        workspace=workspace,
        env=dict([*(_variable(name) for name in wanted.env or () if name not in dict(env)), *env]),
        headless=bool(wanted.headless),
        grant_seconds=grant_seconds(wanted.grant),
        task=wanted.task,
        brief=wanted.brief,
        takes_tasks=bool(wanted.takes_tasks),
        may_wake=bool(wanted.may_wake),
        allow_bus_tools=bool(wanted.allow_bus_tools),
        accept_inbound=bool(wanted.accept_inbound),
        local_env=shell_environment(client) if node == "local" else None,
        restart=wanted.restart or "never",
        default_workspace=own_path(".") if is_here and not workspace else None,
        **options_of(wanted),
    )
    if save_profile is not None:
        profiles.save(save_profile, replace(wanted, workspace=wanted.workspace and workspace))
        hint(f"Saved. Next time: runbus launch --profile {save_profile}")
        if wanted.env:
            hint(f"Values are never saved, so export {', '.join(wanted.env)} first, or give --env again.")
    try:
        started = client.launch(run, request, key=key)
    except Refusal as refusal:
        if advice := _shell_advice(refusal.code, request):
            raise Refusal(refusal.code, refusal.message, advice) from None
        raise
    report_start(started)


def _shell_advice(code: str, request: NewLaunch) -> str | None:
    """Return advice if the user's shell quoting or `~` expansion explains the node's refusal."""
    if code == "no-program" and " " in request.command[0]:
        return "No shell runs the command, so leave off the quotes around it."
    home, workspace = Path.home(), Path(request.workspace or "")
    if code == "no-workspace" and request.node != "local" and workspace.is_relative_to(home):
        there = shlex.quote(str(workspace.relative_to(home)))
        return f"Your shell's ~ is this machine's home. For the node's, write --workspace {there}"
    return None


def shell_environment(client: Client) -> dict[str, str] | None:
    """Return this shell's variables if the hub is on this machine. They are sent to no other."""
    if not client.http.is_local:
        return None
    garbled = [name for name, value in os.environ.items() if re.search("[\ud800-\udfff]", name + value)]
    if garbled:
        hint(f"These variables are not UTF-8, and are left out: {', '.join(map(ascii, garbled))}.")
    return {name: value for name, value in os.environ.items() if name not in garbled}


def report_start(started: AgentRecord) -> None:
    """Print a launched or resumed agent. If it failed at once, fail with the end of its log."""
    if started.state != "exited" or started.exit_code == 0:
        show(started, show_started)
        if others := started.shares_workspace:
            hint(f"It shares its workspace with {', '.join(others)}. They can undo each other's work.")
        return
    ending = "did not run" if started.exit_code is None else f"failed with exit code {started.exit_code}"
    lines = [
        f"{known_as(started)} {ending}. {started.detail or ''}".strip(),
        *log_tail(started),
        f"Fix that, then `runbus agent resume {started.name}`; or `runbus agent stop {started.name}`.",
    ]
    refusal = Refusal("launch-failed", "\n".join(lines))
    if not wants_json():
        raise refusal
    emit({**vars(started), **refusal.document()})  # the agent exists, so a script needs its name too
    raise click.exceptions.Exit(1)


def log_tail(agent: AgentRecord) -> list[str]:
    with suppress(Refusal):  # the failure matters more than the reason why its log cannot be read
        if printed := Client().logs(agent.name, lines=10).splitlines():
            heading = f"This is the end of `runbus agent logs {agent.name}`:"
            return [heading, *(f"    {printable(line[:500])}" for line in printed)]
        return [f"`runbus agent logs {agent.name}` is empty."] if agent.exit_code else []
    return []
