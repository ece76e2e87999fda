"""The first process of a job or container. It runs the runner, in tmux unless the agent is headless.

The job lasts as long as this process, which ends with the runner's attempt and passes SIGTERM on to it.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

from ...rules.platform.processes import adopt_orphans
from ...rules.refusal import Refusal
from ..layout import LaunchFolder, Spool
from ..notify_fifo import notify_helper
from . import attempts, tmux
from .polling import wait_until
from .shim import python_command

_CLAIM_SECONDS = 60  # many jobs may load Python from one file server at once


def main(spool: str, number: int) -> int:
    launch, signals = LaunchFolder(Spool(spool)), list[int]()
    signal.signal(signal.SIGTERM, lambda which, _frame: signals.append(which))
    adopt_orphans()  # tmux leaves its parent, and Slurm may know a job's processes only by their parents
    try:
        _start_runner(launch, number, signals)
    except (OSError, Refusal) as error:
        print(f"runbus: {error}", file=sys.stderr)
        attempts.shut_out(launch, number, f"It could not start. {error}")
        notify_helper(launch.spool)
        return 1
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # or the adopted would stay as zombies
    attempt = attempts.numbered(launch, number)
    if attempt and attempt.pid:
        _await_runner(attempts.alive_path(launch, number), attempt.pid, signals)
        attempt = attempts.numbered(launch, number)
    return attempt.exit_code if attempt and attempt.exit_code is not None else 1


def _start_runner(launch: LaunchFolder, number: int, signals: list[int]) -> None:
    record, runner = attempts.record_of(launch), python_command("node.runner", launch.spool.path, number)
    if record.headless:
        subprocess.Popen(runner, stdin=subprocess.DEVNULL, start_new_session=True)
    else:
        tmux.open_session(launch, record, number, runner, in_job=True)

    def is_claimed() -> bool:
        if signals:  # Slurm signals the runner too, which dies of it while Python still loads
            attempts.shut_out(launch, number, "It was told to end before it started.")
        return attempts.numbered(launch, number) is not None

    if not wait_until(is_claimed, _CLAIM_SECONDS):
        raise Refusal("timeout", f"Its runner did not start within {_CLAIM_SECONDS} s.")


def _await_runner(fifo: str, group: int, signals: list[int]) -> None:
    """Wait until the runner writes to its FIFO, as it does at the end of its attempt, or has died."""

    def pass_on(*_: object) -> None:
        with suppress(OSError):
            os.killpg(group, signal.SIGTERM)

    with suppress(FileNotFoundError), open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as alive:
        if alive.read(1) is None:
            signal.signal(signal.SIGTERM, pass_on)
            if signals:
                pass_on()
            select.select([alive], [], [])
