"""run create, list, show and close."""

import click

from ..client import Client
from ..rules.records import Run
from .agent_view import show_agents
from .command import Group
from .output import Paint, facts, hint, say, show, table
from .words import relative, state, tally


@click.group(cls=Group)
def run() -> None:
    """Create, inspect and close runs, which hold agents and their mail."""


@run.command()
@click.argument("name")
def create(name: str) -> None:
    """Open a run."""
    show(Client().create_run(name), _show_created)


@run.command("list")
def list_runs() -> None:
    """List runs, open and closed."""
    show(Client().runs(), _show_runs)


@run.command("show")
@click.argument("which", metavar="RUN")
def show_run(which: str) -> None:
    """Show a run's agents, and how far its mail has got."""
    client = Client()

    def render(it: Run) -> None:
        _headline(it)
        facts(
            {
                "created": relative(it.created),
                "messages": f"{it.messages:,}",
                "deliveries": tally(it.deliveries),
            }
        )
        say()
        show_agents(client.agents(it.id), which)

    show(client.run(which), render)


@run.command()
@click.argument("which", metavar="RUN")
def close(which: str) -> None:
    """Close a run for good.

    Its agents must be stopped and its deliveries resolved; a refusal lists what is in the way.
    """
    show(Client().close_run(which), _headline)


def _headline(it: Run) -> None:
    say("Run ", Paint(it.name, "bold"), f" ({it.id}) is ", state(it.state), ".")


def _show_created(created: Run) -> None:
    _headline(created)
    hint(f"Next: runbus launch --run {created.name} --node local --label LABEL -- COMMAND")


def _show_runs(runs: list[Run]) -> None:
    table(
        ["run", "id", "state", "created", "messages", "deliveries"],
        (
            [it.name, it.id, state(it.state), relative(it.created), f"{it.messages:,}", tally(it.deliveries)]
            for it in runs
        ),
        empty="No runs. Open one with `runbus run create NAME`.",
    )
