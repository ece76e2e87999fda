"""start, serve and stop."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ...client import Client
from ...client.home import UPKEEP_SECONDS, socket_path
from ..ui.command import Command, examples, own_state
from ..ui.output import Paint, hint, say, show, wants_json
from .daemon import Started, shut_down, spawn


def _listen_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--public-url", metavar="URL", help="The address at which others reach this hub."),
        click.option("--host", metavar="ADDRESS", help="Listen here instead of on loopback."),
        click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The TCP port; 0 picks one."),
    ):
        command = option(command)
    return command


def _announce(started: Started) -> None:
    say("The controller is ready at ", Paint(started.url, "bold"), f" (pid {started.pid}).")


@click.command(cls=Command, epilog=examples("runbus start", "runbus start --port 8700"))
@_listen_options
def start(**listen: Any) -> None:
    """Start the controller in the background.

    It returns once the controller is ready. Settings are in config.toml in the state folder
    ($RUNBUS_STATE_DIR), and the log is controller.log beside it.
    """
    is_new = not Path(own_state(), "runbus.db").exists()
    show(spawn(own_state(), **listen), _announce)
    if not wants_json():
        first = "Next: `runbus up` for a team, `runbus node add NAME HOST`, or `runbus run create NAME`."
        hint(first if is_new else "To see its runs, and what needs you: `runbus status`.")


@click.command(cls=Command)
@_listen_options
def serve(**listen: Any) -> None:
    """Run the controller in the foreground, until Ctrl-C or SIGTERM."""
    state = Path(own_state())
    from ...server import process

    process.serve(
        state, **listen, on_ready=lambda url: show(Started(url, os.getpid()), _announce), log_to_stderr=True
    )


@click.command(cls=Command, surplus="This stops the controller. For an agent: `runbus agent stop AGENT`.")
def stop() -> None:
    """Stop the controller.

    Agents keep running, and their mail moves when it starts again.
    """
    state = own_state()
    if not os.path.exists(socket_path(state)):  # a controller whose folder was deleted soon listens again
        time.sleep(1.5 * UPKEEP_SECONDS)
    client = Client(socket_path(state))
    show({"pid": shut_down(client), "state": "stopped"}, lambda _: say("The controller has stopped."))
