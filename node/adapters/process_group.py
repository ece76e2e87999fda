"""Ending a process together with what it started. A wrapper script passes no signal on."""

import os
import signal
import subprocess
import time

_GRACE_SECONDS = 2


def end_group(leader: "subprocess.Popen[bytes]") -> int:
    """`leader` was started in a session of its own. Returns its exit status."""
    deadline = time.monotonic() + _GRACE_SECONDS
    lives = _send(leader, signal.SIGTERM)
    while lives and time.monotonic() < deadline:
        time.sleep(0.01)
        lives = _send(leader, 0)
    if lives:
        _send(leader, signal.SIGKILL)
    return leader.wait()


def _send(leader: "subprocess.Popen[bytes]", which: int) -> bool:
    leader.poll()  # until it is reaped, it counts as a member
    try:
        os.killpg(leader.pid, which)
    except (ProcessLookupError, PermissionError):
        return False
    return True
