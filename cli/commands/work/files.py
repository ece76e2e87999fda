"""download: saves the files of a message."""

import os

import click

from ....client import Client
from ....rules.refusal import Refusal
from ....rules.work.attachments import Attachment, in_units
from ...ui.command import Command, examples, maybe_in_run, own_path
from ...ui.output import Paint, hint, say, show
from ...ui.progress import progress

_MAY_BE_ARCHIVED = ("unknown-message", "unknown-run", "archived")
_IN_ARCHIVE = (
    "An archived run's files are in its archive: attachments.jsonl leads from a message to files/<sha256>."
)


@click.command(cls=Command, epilog=examples("runbus download odile_banerjee-3 --run audit --output ./review"))
@click.argument("id")
@maybe_in_run
@click.option(
    "--output", default=os.curdir, type=own_path, metavar="DIR", help="The folder; this one by default."
)
def download(id: str, run: str | None, output: str) -> None:
    """Save the files of a message.

    It never replaces other content, and a repeat goes on where an interrupted download ended.
    """
    client = Client()
    try:
        message = client.peek(id, run)
    except Refusal as refusal:
        if refusal.code not in _MAY_BE_ARCHIVED:
            raise
        raise Refusal(refusal.code, refusal.message, _IN_ARCHIVE) from None
    with progress("Downloading") as report:
        saved = client.download(message, output, progress=report, notify=hint)
    show({"id": message.id, "attachments": saved}, lambda _: _show_saved(message.id, saved))


def _show_saved(message: str, saved: list[Attachment]) -> None:
    if not saved:
        say(f"{message} has no files.")
    for each in saved:
        say(f"Saved {each.path}", Paint(f" ({in_units(each.size)})", "dim"))
