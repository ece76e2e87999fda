"""launch, and the agent commands."""

import os
import re

import click

from ..client import Client
from ..rules.refusal import Refusal
from ..rules.requests import AdapterName, NewLaunch
from ..rules.roster import AgentRecord
from .agent_view import headline, show_agents, show_record, show_started, show_stopped
from .command import Command, Group, examples, in_run, maybe_in_run, with_key
from .output import emit, hint, say, show, wants_json
from .words import UNITS


def _duration(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8})([dhms])", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not a duration such as 90m, 12h or 30d.")
    return int(match[1]) * UNITS[match[2]]


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise click.BadParameter(f"{name!r} is not set here. Export it, or give NAME=VALUE.")
    return name, value if equals else os.environ[name]


_with_grant = click.option(
    "--grant", type=_duration, metavar="DURATION", help="How long it may send, as 12h or 30d (the default)."
)
_with_env = click.option(
    "--env",
    multiple=True,
    type=_variable,
    metavar="K[=V]",
    help="Set a variable; K alone passes your own value. Repeatable. Values are stored only on the node.",
)
_name_or_label = click.argument("name", metavar="AGENT")


@click.command(
    cls=Command,
    context_settings={"allow_interspersed_args": False},  # the command's own flags are not ours
    epilog=examples(
        "runbus launch --run audit --node local --label scout -- python3 scout.py",
        "runbus launch --run audit --node gpu1 --workspace src/app --env API_KEY --headless -- ./agent",
    ),
)
@in_run
@click.option("--node", required=True, metavar="NODE", help="Where it runs. `local` is the controller.")
@click.option("--label", metavar="LABEL", help="What you and the other agents call it.")
@click.option("--workspace", metavar="DIR", help="Its folder on the node. On `local`, the default is here.")
@_with_env
@click.option("--headless", is_flag=True, help="Run it with a log instead of a tmux terminal.")
@click.option("--adapter", type=click.Choice(["generic"]), help="The kind of runtime.")
@_with_grant
@with_key
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def launch(
    run: str,
    node: str,
    label: str | None,
    workspace: str | None,
    env: tuple[tuple[str, str], ...],
    headless: bool,
    adapter: AdapterName | None,
    grant: int | None,
    key: str | None,
    command: tuple[str, ...],
) -> None:
    """Start an agent on a node, with `runbus-agent` on its PATH."""
    client = Client()
    if node == "local" and client.http.is_local:
        workspace = os.path.abspath(os.path.expanduser(workspace or "."))
    request = NewLaunch(node, list(command), label, adapter, workspace, dict(env), headless, grant)
    _report_start(client.launch(run, request, key=key))


@click.group(cls=Group)
def agent() -> None:
    """Inspect, stop and resume agents.

    AGENT is a name or a label. Add --run if several runs use the label.
    """


@agent.command("list")
@maybe_in_run
def list_agents(run: str | None) -> None:
    """List the agents of one run, or of all open runs."""
    client = Client()
    runs = [run] if run else [each.id for each in client.runs() if each.state == "open"]
    show([each for one in runs for each in client.agents(one)], lambda found: show_agents(found, run))


@agent.command("show")
@_name_or_label
@maybe_in_run
def show_agent(name: str, run: str | None) -> None:
    """Show an agent's state, launch, grant and refused mail."""
    show(Client().agent(name, run), show_record)


@agent.command()
@_name_or_label
@maybe_in_run
@click.option("--lines", type=click.IntRange(1), default=200, metavar="N", help="How many; 200 by default.")
def logs(name: str, run: str | None, lines: int) -> None:
    """Print the last lines of an agent's log or terminal."""

    def render(log: dict[str, str]) -> None:
        if not log["text"]:
            hint(f"{name} has printed nothing.")
        for line in log["text"].splitlines():
            say(line.expandtabs())

    show({"text": Client().logs(name, run, lines=lines)}, render)


@agent.command()
@_name_or_label
@maybe_in_run
def terminal(name: str, run: str | None) -> None:
    """Attach to an agent's terminal. Ctrl-b then d detaches."""
    from ..client.terminal import attach

    client = Client()
    attach(client.http, name, run, lambda: hint("To detach and leave the agent running: Ctrl-b, then d."))
    show(client.agent(name, run), headline)


@agent.command()
@_name_or_label
@maybe_in_run
@click.option("--reject-waiting", is_flag=True, help="Refuse outbox items that wait for capacity or a grant.")
def stop(name: str, run: str | None, reject_waiting: bool) -> None:
    """End an agent for good.

    What it has sent is delivered, and mail that it never read is cancelled.
    """
    show(Client().stop_agent(name, run, reject_waiting=reject_waiting), show_stopped)


@agent.command()
@_name_or_label
@maybe_in_run
@_with_env
def resume(name: str, run: str | None, env: tuple[tuple[str, str], ...]) -> None:
    """Start an exited agent again, with its name and unread mail."""
    _report_start(Client().resume_agent(name, run, env=dict(env)))


@agent.command()
@_name_or_label
@maybe_in_run
@_with_grant
def regrant(name: str, run: str | None, grant: int | None) -> None:
    """Renew an agent's right to send, under your own credential."""
    show(Client().regrant(name, run, seconds=grant), show_record)


def _report_start(started: AgentRecord) -> None:
    if started.state != "exited" or started.exit_code is not None:
        show(started, show_started)
        return
    refusal = Refusal(
        "launch-failed",
        f"{started.name} did not run. {started.detail}\n"
        f"Fix that, then `runbus agent resume {started.name}`; or `runbus agent stop {started.name}`.",
    )
    if not wants_json():
        raise refusal
    emit({**vars(started), **refusal.document()})  # the agent exists, so a script needs its name too
    raise click.exceptions.Exit(1)
