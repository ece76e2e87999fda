"""thread and search: looking back, which consumes nothing."""

import click

from ...client import Client
from ...rules.mail import Message
from ...rules.text.search import MAX_QUERY
from ..ui.command import Command, examples, maybe_in_run
from ..ui.message_view import Labels, list_messages, show_message
from ..ui.output import hint, show


@click.command(cls=Command)
@click.argument("id")
@maybe_in_run
def thread(id: str, run: str | None) -> None:
    """Show the whole conversation that a message is part of."""
    client = Client()

    def render(turns: list[Message]) -> None:
        labels = Labels(client, turns[0].run_id)
        for turn in turns:
            show_message(turn, labels)

    show(client.thread(id, run), render)


@click.command(
    cls=Command, epilog=examples("runbus search flaky test", """runbus search '"connection reset"' pars*""")
)
@click.argument("words", nargs=-1, required=True)
@maybe_in_run
@click.option(
    "--limit", type=click.IntRange(1), default=20, metavar="N", help="At most this many; 20 by default."
)
def search(words: tuple[str, ...], run: str | None, limit: int) -> None:
    """Find the newest messages that hold every word.

    Words in double quotes are a phrase, and a final * matches any ending.
    """
    query = " ".join(words)
    if len(query) > MAX_QUERY:
        raise click.UsageError(f"A search has at most {MAX_QUERY} characters, and this has {len(query):,}.")

    def render(found: list[Message]) -> None:
        list_messages(found, empty="No message holds all of these words.")
        if len(found) == limit:
            hint("There may be older ones: raise --limit.")
        if found:
            hint(f"Next: runbus thread {found[0].id} --run {found[0].run_id}")

    show(Client().search(query, run, limit=limit), render)
