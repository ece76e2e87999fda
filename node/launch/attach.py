"""Attaches to an agent's terminal from within its job or container, where its tmux server is."""

import os
import sys
from typing import NoReturn

from ...rules.refusal import Refusal
from ..layout import LaunchFolder, Spool
from . import attempts, tmux


def main(spool: str, number: int, for_console: bool) -> NoReturn:
    """Become the tmux client, or exit with the reason why that cannot be."""
    launch = LaunchFolder(Spool(spool))
    attempt = attempts.numbered(launch, number)
    if attempt is None or attempt.socket is None or attempt.state == "exited":
        sys.exit(f"{launch.spool.agent} is not running, so it has no terminal.")
    try:
        command = tmux.attach_command(attempts.record_of(launch), attempt, for_console)
    except Refusal as refusal:
        sys.exit(str(refusal))
    os.execv(command[0], command)
