"""attach: runs the CLI's own commands, from a prompt or from a pipe."""

import io
import sys
from typing import NoReturn

import click

from ...client import Client
from ...rules.refusal import Refusal
from ..ui.command import Command, examples
from ..ui.output import wants_json
from .attach_session import AttachSession
from .command_line import split


@click.command(
    cls=Command,
    surplus="For an agent's screen: `runbus agent terminal AGENT`.",
    epilog=examples("runbus attach --run audit", r"printf 'use audit\nagent list\ninbox\n' | runbus attach"),
)
@click.option("--run", metavar="RUN", help="Begin with this as the current run.")
@click.option("--keep-going", is_flag=True, help="With piped input, go on after a command fails.")
def attach(run: str | None, keep_going: bool) -> None:
    """Work at a prompt, under a live feed of what happens.

    It takes every other command, and fills in --run. Leaving it stops nothing.
    Piped commands run in order, and the first that fails gives the exit status.
    """
    client = Client()
    session = AttachSession(client.whoami().name, None if run is None else client.run(run), wants_json())
    if sys.stdin.isatty() and sys.stdout.isatty():
        from .attach_prompt import run_prompt  # prompt_toolkit is slow to import, and help loads this file

        run_prompt(session)
    else:
        raise click.exceptions.Exit(_run_script(session, keep_going))


class _NoInput(io.RawIOBase):
    """A stdin that refuses to be read, or `send -` would mail the rest of the script."""

    def readable(self) -> bool:
        return True

    def readinto(self, _: object, /) -> NoReturn:
        raise Refusal("usage", "Standard input holds the commands.", "Give the text in quotes instead of -.")


def _run_script(session: AttachSession, keep_going: bool) -> int:
    script, first_failure = sys.stdin, 0
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput()))
    try:
        for words in split(line.decode("utf-8-sig") for line in script.buffer):
            status = session.execute(words)
            first_failure = first_failure or status
            if session.leaving or (status and not keep_going):
                break
    except UnicodeDecodeError:
        raise Refusal(
            "usage", "A line of the input is not UTF-8.", "Convert it, and go on from there."
        ) from None
    finally:
        sys.stdin = script
    return first_failure
