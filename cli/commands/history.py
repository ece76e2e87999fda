"""`runbus thread` and `runbus search`. Neither marks anything as read."""

import shlex

import click

from ...client import Client
from ...rules.mail import Found, Message
from ...rules.operations.history import SEARCH, THREAD
from ...rules.text.search import MAX_QUERY
from ..ui.command import examples, in_archive, maybe_in_run
from ..ui.message_view import Labels, kind, show_message
from ..ui.output import hint, show, table
from ..ui.words import relative
from .operations import declared


@declared(THREAD)
@maybe_in_run
def thread(message: str, run: str | None) -> None:
    """Show the whole conversation that a message is part of."""
    client = Client()

    def render(turns: list[Message]) -> None:
        labels = Labels(client, turns[0].run_id)
        for turn in turns:
            show_message(turn, labels)

    show(client.thread(message, run), render)


@declared(
    SEARCH,
    epilog=examples("runbus search flaky test --from scout", """runbus search '"connection reset"' pars*"""),
)
@maybe_in_run
@in_archive
def search(words: str, sender: str | None, run: str | None, limit: int, archive: str | None) -> None:
    """Find the newest messages that hold every word.

    Words in double quotes are a phrase, and a final * matches any ending.
    """
    if len(words) > MAX_QUERY:
        raise click.UsageError(f"A search has at most {MAX_QUERY} characters, and this has {len(words):,}.")

    def render(found: list[Found]) -> None:
        table(
            ["id", "run", "from", "type", "sent", "found"],
            ([it.id, it.run, it.label or it.agent, kind(it), relative(it.ts), it.marked] for it in found),
            empty=f"No message{f' from {sender}' if sender else ''} holds all of these words.",
        )
        if len(found) == limit:
            hint("There may be older ones: raise --limit.")
        if found and archive:
            hint(f"Next: runbus log --archive {shlex.quote(archive)} --run {found[0].run_id}")
        elif found:
            hint(f"Next: runbus thread {found[0].id} --run {found[0].run_id}")

    if archive:
        from ..local.archives import Archives

        with Archives(archive, run, [sender] if sender else []) as archives:
            show(archives.search(words, limit), render)
    else:
        show(Client().search(words, run, sender=sender or None, limit=limit), render)
