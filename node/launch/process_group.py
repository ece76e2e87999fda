"""Starts and ends a process together with its children, since a wrapper script passes no signal on."""

import os
import signal
from subprocess import DEVNULL, Popen

from .polling import wait_until

_GRACE_SECONDS = 2


def start_group(command: list[str], env: dict[str, str], log: int, cwd: str = "/") -> Popen[bytes]:
    """Start a process in a session of its own, with no terminal, printing to `log`."""
    return Popen(command, stdin=DEVNULL, stdout=log, stderr=log, cwd=cwd, env=env, start_new_session=True)


def end_group(leader: Popen[bytes]) -> int:
    """End the group of a process that has a session of its own, and return that process's exit status."""
    if _send(leader, signal.SIGTERM) and not wait_until(lambda: not _send(leader, 0), _GRACE_SECONDS):
        _send(leader, signal.SIGKILL)
    return leader.wait()


def _send(leader: Popen[bytes], which: int) -> bool:
    leader.poll()  # until it is reaped, it counts as a member
    try:
        os.killpg(leader.pid, which)
    except (ProcessLookupError, PermissionError):
        return False
    return True
