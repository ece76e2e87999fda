"""node lost and the write-offs, which only the owner can run."""

import click

from ...client import Client
from ..ui.agent_view import known_as, look_up
from ..ui.command import LARGEST_ID, Command, examples, maybe_in_run
from ..ui.confirm import ask, with_confirm
from ..ui.output import Paint, hint, printed_json, say, show
from ..ui.words import counted

_WHY = "Why. It is kept, audited and exported."
_with_reason = click.option("--reason", required=True, metavar="TEXT", help=_WHY)


@click.command(cls=Command, epilog=examples('runbus node lost gpu1 --reason "disk died" --confirm'))
@click.argument("name")
@click.option("--reason", default="no reason given", metavar="TEXT", help=_WHY)
@with_confirm
def lost(name: str, reason: str, confirm: bool) -> None:
    """Give a machine up for good.

    Its agents become `lost`, and their spools publish nothing if it returns.
    """
    if not confirm:
        say(f"The agents on {name} become lost, and nothing in its spools will ever be fetched.", err=True)
        ask("Declare it lost?")
    node = Client().lose_node(name, reason)
    if not printed_json(node):
        say("Node ", Paint(node.name, "bold"), " is lost, and so are the agents that ran on it.")
        hint("Mail that they never read stays unresolved until `runbus agent write-off AGENT --reason TEXT`.")


@click.command("write-off", cls=Command)
@click.argument("id", type=click.IntRange(1, LARGEST_ID))
@_with_reason
@with_confirm
def write_off_delivery(id: int, reason: str, confirm: bool) -> None:
    """Give up an unresolved delivery to an agent that is gone.

    Its receipt keeps its state, but it blocks nothing any more.
    """
    if not confirm:
        ask(f"Write off delivery {id}, for good?")
    it = Client().write_off(id, reason)
    if not printed_json(it):
        who = look_up(Client(), it.to)
        say(f"Delivery {it.id} of {it.message} to {who} stays {it.state}, and is written off: {it.write_off}")


@click.command(
    "write-off", cls=Command, epilog=examples('runbus agent write-off scout --reason "gpu1 died" --confirm')
)
@click.argument("name", metavar="AGENT")
@maybe_in_run
@click.option("--spool", is_flag=True, help="Give up its damaged spool instead, so that archival can go on.")
@_with_reason
@with_confirm
def write_off_agent(name: str, run: str | None, spool: bool, reason: str, confirm: bool) -> None:
    """Give up all unresolved mail to an agent that is gone, or its spool."""
    client = Client()
    agent = client.agent(name, run)
    if not confirm:
        what = "the spool of" if spool else "all unresolved mail to"
        ask(f"Write off {what} {known_as(agent)}, for good?")
    if spool:
        record = client.write_off_spool(agent.name, reason, agent.run_id)
        show(record, lambda it: say(f"Wrote off the spool of {known_as(it)}, which is {it.state}."))
    else:
        receipts = client.write_off_mail(agent.name, reason, agent.run_id)
        if not printed_json(receipts):
            say(f"Wrote off {counted(len(receipts), 'unresolved message')} to {known_as(agent)}.")


@click.command("write-off", cls=Command)
@click.argument("name", metavar="NODE")
@_with_reason
@with_confirm
def write_off_archives(name: str, reason: str, confirm: bool) -> None:
    """Give up all archived spools that are still on a node.

    First pull those that can be pulled. No file is deleted.
    """
    if not confirm:
        ask(f"Write off every archived spool on {name} that was not pulled, for good?")
    show(Client().write_off_archives(name, reason), lambda it: say(f"{it.name} has no spool left to pull."))
