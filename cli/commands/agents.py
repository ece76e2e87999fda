"""agent: list, inspect and manage agents."""

import os
from collections.abc import Callable
from typing import Literal

import click

from ...client import Client
from ...rules.joining import NewInvite
from ...rules.states import FINAL
from ..ui.agent_view import (
    fate_of_spawned,
    headline,
    known_as,
    show_agents,
    show_continued,
    show_parked,
    show_record,
    show_restarted,
    show_stopped,
)
from ..ui.command import Group, examples, maybe_in_run
from ..ui.durations import grant_seconds, invite_seconds
from ..ui.output import hint, printed_json, say, show
from ..ui.words import counted
from .invites import show_invite, with_expiry
from .launches import Variables, report_start, shell_environment, with_env, with_grant
from .losses import write_off_agent

_name_or_label = click.argument("name", metavar="AGENT")


def _one_agent(command: Callable[..., None]) -> Callable[..., None]:
    return _name_or_label(maybe_in_run(command))


@click.group(cls=Group)
def agent() -> None:
    """Find, inspect and look after agents.

    AGENT is a name or a label. Add --run if several runs use the label.
    """


@agent.command("list", epilog=examples("runbus agent list --run audit", "runbus agent list parser review"))
@click.argument("words", nargs=-1)
@maybe_in_run
def list_agents(words: tuple[str, ...], run: str | None) -> None:
    """List one run's agents, or all that have not stopped or left.

    With WORDS, those whose name, label, role or profile holds every one.
    """
    client, matching = Client(), " ".join(words) or None
    found = client.directory(matching) if run is None else client.agents(run, matching=matching)
    if not printed_json(found):
        if words and not found:
            say("No agent fits all of these words.")
        else:
            show_agents(found, run)


@agent.command("show")
@_one_agent
def show_agent(name: str, run: str | None) -> None:
    """Show an agent's state, presence, profile, launch and refused mail."""
    show(Client().agent(name, run), show_record)


@agent.command()
@_one_agent
@click.option(
    "--lines", type=click.IntRange(1, 100_000), default=200, metavar="N", help="How many; 200 by default."
)
def logs(name: str, run: str | None, lines: int) -> None:
    """Print the last lines of an agent's log or terminal."""
    text = Client().logs(name, run, lines=lines)
    if not printed_json({"text": text}):
        if not text:
            hint(f"{name} has printed nothing.")
        for line in text.splitlines():
            say(line.expandtabs())


@agent.command()
@_one_agent
def terminal(name: str, run: str | None) -> None:
    """Attach to an agent's terminal. Ctrl-b then d detaches."""
    from ...client.terminal import attach

    client = Client()
    prefix = "Ctrl-b twice (your own tmux takes the first)" if os.environ.get("TMUX") else "Ctrl-b"
    attach(client.http, name, run, lambda: hint(f"To detach and leave the agent running: {prefix}, then d."))
    show(client.agent(name, run), headline)


@agent.command()
@_one_agent
def interrupt(name: str, run: str | None) -> None:
    """End an agent's running turn, and keep its session.

    Mail that was queued for it goes in afterwards, and can start another turn.
    """
    show(Client().interrupt(name, run), lambda it: say(it.message))


@agent.command()
@_one_agent
@click.option("--reject-waiting", is_flag=True, help="Refuse outbox items that wait for capacity or a grant.")
def stop(name: str, run: str | None, reject_waiting: bool) -> None:
    """End an agent for good.

    What it has sent is delivered, and mail that it never read is cancelled. Agents that it spawned run on,
    but their grants end until `runbus agent regrant`.
    """
    client = Client()
    if (it := client.agent(name, run)).may_launch:
        others = client.agents(it.run_id)
        if spawned := [
            each.name for each in others if each.spawned_by == it.name and each.state not in FINAL
        ]:
            hint(fate_of_spawned(spawned))
    show(client.stop_agent(name, run, reject_waiting=reject_waiting), show_stopped)


@agent.command()
@_one_agent
def park(name: str, run: str | None) -> None:
    """End an agent's processes until it is resumed.

    Its name, conversation, mail, claims and checkout stay.
    """
    show(Client().park_agent(name, run), show_parked)


@agent.command()
@_one_agent
@with_env
def resume(name: str, run: str | None, env: Variables) -> None:
    """Start an exited or parked agent again, with its name and unread mail."""
    client = Client()
    report_start(client.resume_agent(name, run, env=dict(env), local_env=shell_environment(client)))


@agent.command("continue")
@_one_agent
def continue_agent(name: str, run: str | None) -> None:
    """Start a turn that tells an agent to go on, as after a failed turn."""
    show(Client().continue_agent(name, run), show_continued)


@agent.command()
@_one_agent
@with_env
def restart(name: str, run: str | None, env: Variables) -> None:
    """End an agent's processes, and resume it with its conversation.

    If it was in a turn, or its last turn failed, it is told to go on.
    """
    client = Client()
    started = client.restart_agent(name, run, env=dict(env), local_env=shell_environment(client))
    if started.state == "ready":
        show(started, show_restarted)
    else:
        report_start(started)


@agent.command()
@_one_agent
@with_grant
def regrant(name: str, run: str | None, grant: str | None) -> None:
    """Renew an agent's right to send, under your own credential."""
    show(Client().regrant(name, run, seconds=grant_seconds(grant)), show_record)


@agent.command()
@_one_agent
def rebind(name: str, run: str | None) -> None:
    """Let direct mail go on into a suspended agent's new session."""
    show(Client().rebind(name, run), headline)


@agent.command()
@_name_or_label
@click.argument("role", type=click.Choice(["agent", "host"]))
@maybe_in_run
def role(name: str, role: Literal["agent", "host"], run: str | None) -> None:
    """Make an agent a host of its run, or a plain agent again.

    A host makes introductions and receives reports. No role gives authority.
    """
    show(Client().set_role(name, role, run), lambda it: say(f"{known_as(it)} has the role {it.role}."))


@agent.command(epilog=examples("runbus agent move reviewer --to release"))
@_name_or_label
@click.option("--to", required=True, metavar="RUN", help="The run that it goes to.")
@maybe_in_run
@click.option("--cancel-unread", is_flag=True, help="Cancel its unread mail, which else holds it back.")
def move(name: str, to: str, run: str | None, cancel_unread: bool) -> None:
    """Move a joined agent to another run. It keeps its name and token."""
    client = Client()
    moved = client.move_agent(client.agent(name, run).name, to, cancel_unread=cancel_unread)
    show(moved, lambda it: say(f"Moved. It is now {known_as(it)}."))


@agent.command()
@_one_agent
def revoke(name: str, run: str | None) -> None:
    """End a joined agent's tokens, and cancel its unread mail."""
    show(Client().revoke_agent(name, run), lambda it: say(f"{known_as(it)} is off the bus."))


@agent.command()
@_one_agent
@click.option("--to", metavar="RUN", help="The run that it returns to; its last one by default.")
@with_expiry
def rekey(name: str, run: str | None, to: str | None, expires: str | None) -> None:
    """Let a joined agent back in under its name, with a new token.

    It prints the command for that agent. Its old tokens end when that is run.
    """
    client, seconds = Client(), invite_seconds(expires)
    show(client.invite(NewInvite(to, client.agent(name, run).name, seconds)), show_invite)


@agent.command("clear-rejects")
@_one_agent
def clear_rejects(name: str, run: str | None) -> None:
    """Clear an agent's refused sends, so that they count for no limit and no warning.

    Their records stay in its spool, and go into the run's archive.
    """
    show(Client().clear_rejects(name, run), lambda it: say(f"Cleared {counted(it.cleared, 'refusal')}."))


agent.add_command(write_off_agent)
