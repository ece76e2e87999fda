"""The demo's last step in a terminal: offers to show its run in the web console."""

import os
import select
import sys
from contextlib import suppress

import click

from ...client import Client
from ...rules.refusal import Refusal
from ..commands.console import open_link, show_link, sign_in_link
from ..ui.output import say

_ANSWER_SECONDS = 30


def _is_wanted() -> bool:
    """Ask whether to open the console. No answer means no, so that an unattended demo still ends."""
    if not _is_in_foreground():
        return False
    question = f"Look at this run in the web console? [Y/n] (no, after {_ANSWER_SECONDS} s) "
    click.echo(f"\n{question}", nl=False)
    answer = sys.stdin.readline() if select.select([sys.stdin], [], [], _ANSWER_SECONDS)[0] else ""
    if not answer:
        say()
    return answer.lower().replace(" ", "") in ("\n", "y\n", "yes\n")


def offer(client: Client, folder: str) -> bool:
    """Open the console if it is wanted, wait for Enter, and then stop every agent. False if it is not."""
    if not _is_wanted():
        return False
    link = sign_in_link(client)
    show_link(link)
    open_link(link, folder)
    say("Press Enter when you have seen enough, and the demo cleans up.")
    try:
        sys.stdin.readline()
    finally:
        for agent in client.directory():  # the visitor may have launched some
            with suppress(Refusal):
                client.stop_agent(agent.name, reject_waiting=True)
    return True


def _is_in_foreground() -> bool:
    """Whether this is the terminal's foreground job. A background job that read it would be stopped."""
    try:
        return sys.stdout.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
