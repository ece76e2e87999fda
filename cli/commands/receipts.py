"""`runbus receipts` and `runbus delivery`."""

import click

from ...client import Client
from ...rules.mail import Receipt
from ...rules.refusal import Refusal
from ..ui.agent_view import look_up
from ..ui.command import LARGEST_ID, Command, Group, in_run
from ..ui.message_view import Labels, meaning
from ..ui.output import hint, say, show, table
from ..ui.words import span, state
from .losses import write_off_delivery


@click.command(cls=Command)
@in_run
@click.option("--message", metavar="ID", help="Only this message's deliveries.")
@click.option("--unresolved", is_flag=True, help="Only deliveries that are still on their way, or unread.")
def receipts(run: str, message: str | None, unresolved: bool) -> None:
    """Show how far each delivery has got.

    No receipt says that the work was done.
    """
    client = Client()
    run = client.run(run).id
    label = Labels(client, run)

    def render(found: list[Receipt]) -> None:
        table(
            ["id", "message", "to", "mode", "state", "age", "meaning"],
            (
                [
                    str(it.id),
                    it.message,
                    label(it.to),
                    "direct" if it.direct else None,
                    state(it.state),
                    span(it.age),
                    meaning(it),
                ]
                for it in found
            ),
            empty="No delivery is unresolved." if unresolved else "No deliveries yet.",
        )

    show(client.receipts(run, message=message, unresolved=unresolved), render)


@click.group(cls=Group)
def delivery() -> None:
    """Withdraw mail that has not been read, or give it up."""


@delivery.command()
@click.argument("id", type=click.IntRange(1, LARGEST_ID))
def cancel(id: int) -> None:
    """Cancel one delivery. `runbus receipts` lists their ids."""
    client = Client()
    receipt = client.cancel(id)
    if receipt.resolved and receipt.state != "cancelled":
        raise Refusal("too-late", f"Delivery {id} is already {receipt.state}: {meaning(receipt)}.")
    show(receipt, lambda it: _show_cancel(it, client))


delivery.add_command(write_off_delivery)


def _show_cancel(it: Receipt, client: Client) -> None:
    say(
        f"Delivery {it.id} of {it.message} to {look_up(client, it.to)} is ",
        state(it.state),
        f": {meaning(it)}",
    )
    if not it.resolved:
        say("It is not cancelled yet: its node must confirm that it was never read.")
        hint("The request is kept until the node answers. Its receipt then shows the outcome.")
