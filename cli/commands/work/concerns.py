"""concern and notify: what needs a human, and who is told of it."""

import os
import shutil
import sys
from getpass import getpass

import click

from ....client import Client
from ....rules.refusal import Refusal
from ....rules.work.concerns import NewTarget, Target
from ...ui.command import LARGEST_ID, Group, examples
from ...ui.output import Paint, hint, printed_json, say, show, table
from ...ui.words import relative

_LONGEST_INPUT = 2**16


def _id(text: str) -> int:
    """Parse an id. A wrong one is not quoted, since it may be a target's URL."""
    if not (text.isascii() and text.isdigit() and len(text) < len(str(LARGEST_ID))):
        raise click.BadParameter("It must be a number from the list.")
    return int(text)


@click.group(cls=Group)
def concern() -> None:
    """List what needs a human, and dismiss what you know of."""


@concern.command("list")
def list_concerns() -> None:
    """List the open concerns, most urgent first."""
    concerns = Client().concerns()
    if not printed_json(concerns):
        rows = (
            [
                str(it.id or ""),
                it.kind,
                it.started and relative(it.started),
                f"{it.cause} {it.remedy}".strip(),
            ]
            for it in concerns
        )
        table(["id", "kind", "started", "cause"], rows, empty="Nothing needs a human.")


@concern.command()
@click.argument("which", metavar="ID", type=_id)
def dismiss(which: int) -> None:
    """Stop showing a concern, and notify nobody else of it.

    This settles nothing. If it ends and comes back, it is a new concern.
    """
    show(Client().dismiss_concern(which), lambda it: say(f"Dismissed concern {it.id}: ", it.cause))


@click.group(cls=Group)
def notify() -> None:
    """Get each concern on your phone, in a chat, or in a command of yours."""


@notify.command(
    epilog=examples(
        "runbus notify add ntfys://ntfy.sh/TOPIC",
        "runbus notify add - < url.txt",
        "runbus notify add --command -- ./page-me --loud",
    )
)
@click.argument("given", metavar="URL|-", nargs=-1, required=True)
@click.option("--command", is_flag=True, help="The arguments are a command, which gets JSON as its input.")
@click.option("--words", is_flag=True, help="Also send each cause, which may quote an agent or a command.")
def add(given: tuple[str, ...], command: bool, words: bool) -> None:
    """Add an Apprise URL, or a command.

    The URL is a secret. With -, it is read from standard input, and stays out of your shell's history.
    """
    first, *rest = given
    if command:
        program = shutil.which(os.path.expanduser(first))
        request = NewTarget(None, [os.path.abspath(program) if program else first, *rest], words)
    elif rest:
        raise click.UsageError("Give one URL, or --command before a command.")
    else:
        request = NewTarget(_read_url() if first == "-" else first, None, words)
    added = Client().add_target(request)
    if not printed_json(added):
        say(f"Added target {added.id} (", added.name, ").")
        hint("Try it with `runbus notify test`.")


def _read_url() -> str:
    try:
        url = getpass("URL: ") if sys.stdin.isatty() else sys.stdin.read(_LONGEST_INPUT)
    except (EOFError, UnicodeError):
        url = ""
    if not url.strip():
        raise Refusal("invalid", "Standard input holds no URL.")
    return url.strip()


@notify.command("list")
def list_targets() -> None:
    """List the targets, without their secrets."""
    show(Client().targets(), _show_targets)


@notify.command()
@click.argument("which", metavar="ID", type=_id)
def remove(which: int) -> None:
    """Remove a target, and what is queued for it."""
    show(Client().remove_target(which), lambda it: say(f"Removed target {it.id} (", it.name, ")."))


@notify.command()
def test() -> None:
    """Send a test to every target.

    It exits 1 if one fails.
    """
    targets = Client().test_targets()
    show(targets, _show_targets)
    if any(each.failure for each in targets):
        raise click.exceptions.Exit(1)


def _show_targets(targets: list[Target]) -> None:
    def outcome(it: Target) -> Paint | str:
        if it.failure:
            return Paint(f"failed: {it.failure}", "red")
        return f"sent {relative(it.sent)}" if it.sent else "none yet"

    table(
        ["id", "kind", "name", "words", "queued", "latest try"],
        (
            [str(it.id), it.kind, it.name, "yes" if it.words else "no", str(it.queued), outcome(it)]
            for it in targets
        ),
        empty="No targets. Add one with `runbus notify add URL`.",
    )
