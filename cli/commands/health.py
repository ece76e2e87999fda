"""status and doctor."""

from typing import Any

import click

from ...client import Client
from ...rules.engines import EngineTrial
from ...rules.link.checks import Check
from ...rules.records import Usage
from ...rules.work.attachments import in_units
from ..ui.command import Command
from ..ui.engine_options import with_engine
from ..ui.output import Paint, facts, hint, passage, printed_json, say, table
from ..ui.words import counted, relative, state, tally
from .nodes import show_nodes


def _used(it: Usage) -> str:
    if it.limit == "total_file_bytes":
        return f"files {in_units(it.used)}/{in_units(it.allowed)}"
    return f"{it.limit} {it.used:,}/{it.allowed:,}"


@click.command(cls=Command)
def status() -> None:
    """Show the hub at a glance, and what needs a human."""
    hub = Client().status()
    if printed_json(hub):
        return
    say(
        Paint(f"runbus {hub.version}", "bold"),
        f" at {hub.url}, pid {hub.pid}, started {relative(hub.started)}",
    )
    used = (_used(each) for each in hub.capacity if each.used)
    largest = (
        f"{run.name} ({run.state}, {counted(run.messages, 'message')})" for run in hub.largest if run.messages
    )
    facts(
        {
            "public URL": None if hub.public_url == hub.url else hub.public_url,
            "state folder": hub.state_dir,
            "open runs": str(hub.open_runs),
            "agents": tally(hub.agents) or "none",
            "capacity used": ", ".join(used) or "none",
            "largest runs": ", ".join(largest),
            "automatic archival": hub.archive_folder and f"to {hub.archive_folder}",
            "newest snapshot": f"{relative(it.taken)}, in {it.path}" if (it := hub.snapshot) else "none",
        }
    )
    say()
    show_nodes(hub.nodes)
    if hub.warnings:
        say()
        say(Paint("Needs attention", "yellow"))
        for warning in hub.warnings:
            passage(f"- {warning}", indent="  ")
        hint("To dismiss one, see `runbus concern list`.")


@click.command(cls=Command)
@click.option("--node", metavar="NODE", help="Try a launch there; the default for a trial is `local`.")
@click.option("--headless", is_flag=True, help="Try it with no tmux terminal.")
@with_engine
def doctor(**options: Any) -> None:
    """Check the controller, and make a round trip to each node.

    With any option, it also runs a short command as `launch` would with those options: in a real Slurm job
    or container, which it then removes. It exits 1 if a check fails.
    """
    client = Client()
    given = {name: value for name, value in options.items() if value not in (None, False)}
    tried = [client.try_engine(EngineTrial(**given))] if given else []
    report_checks(client.doctor() + tried)


def report_checks(checks: list[Check]) -> None:
    """Print the checks, and exit 1 if any failed."""
    if not printed_json(checks):
        rows = ([state(check.result), check.name, check.detail] for check in checks)
        table(["result", "check", "detail"], rows, empty="There is nothing to check.")
        for check in checks:
            if check.fix and check.result != "ok":
                say()
                say("To fix ", Paint(check.name, "bold"), ":")
                passage(check.fix)
    if any(check.result == "failed" for check in checks):
        raise click.exceptions.Exit(1)
