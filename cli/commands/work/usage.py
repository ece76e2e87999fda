"""usage."""

import click

from ....client import Client
from ....rules.work.usage import KINDS
from ...ui.command import Command, in_run
from ...ui.output import printed_json, say, table
from ...ui.usage_view import cost, show_totals


@click.command(cls=Command)
@in_run
def usage(run: str) -> None:
    """Show the tokens and estimated cost of each agent and model.

    Input leaves out cached tokens. A cost that ends in + leaves out calls with no known price.
    """
    client = Client()
    rows = client.usage(run)
    if printed_json(rows):
        return
    table(
        ["label", "agent", "model", "input", "output", "cache read", "cache write", "est. cost"],
        (
            [it.label, it.agent, it.model, *(f"{getattr(it, kind):,}" for kind in KINDS), cost([it])]
            for it in rows
        ),
        empty="No agent has reported usage.",
    )
    say()
    show_totals(client.run(run))
