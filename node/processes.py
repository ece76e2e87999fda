"""Ending everything that an agent started, and nothing else.

No pid is trusted from a file alone. A process is the agent's if it descends from a runner that is provably
alive, or carries the launch's mark in its environment. It is then followed by pid and start time together.
"""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Optional

from ..rules.refusal import Refusal
from .attempts import Attempt, is_alive
from .disk import read
from .layout import Launch

MARK = "RUNBUS_LAUNCH"

_GRACE_SECONDS = 5
_KILL_SECONDS = 3


class _Entry(NamedTuple):
    pid: int
    parent: int
    group: int
    started: str


def end_all(launch: Launch, attempt: Attempt) -> None:
    """The runner is spared while it can still record the exit code."""
    family = _family(launch, attempt, [])
    _send(family, signal.SIGTERM, spare=attempt.pid)
    _send(family, signal.SIGCONT)
    began = time.monotonic()
    while family:
        waited = time.monotonic() - began
        if waited > _GRACE_SECONDS + _KILL_SECONDS:
            pids = ", ".join(str(entry.pid) for entry in family)
            raise Refusal("node-error", f"These processes survive SIGKILL: {pids}.", "Stop it again later.")
        if waited > _GRACE_SECONDS:
            _send(family, signal.SIGKILL, spare=attempt.pid if waited < _GRACE_SECONDS + 2 else None)
        time.sleep(0.2 if waited > _GRACE_SECONDS else min(0.2, 0.01 + waited / 4))
        family = _family(launch, attempt, family)


def _send(family: list[_Entry], which: int, spare: Optional[int] = None) -> None:
    for entry in family:
        if entry.pid != spare:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(entry.pid, which)


def _family(launch: Launch, attempt: Attempt, known: list[_Entry]) -> list[_Entry]:
    table = list(_from_proc() if os.uname().sysname == "Linux" else _from_ps())
    # Asked after the listing: if the runner lives now, its pid was its own all along.
    group = attempt.pid if is_alive(launch, attempt) else None
    followed = {(entry.pid, entry.started) for entry in known}
    mark = os.fsencode(f"{MARK}={launch.path}")
    family = [e for e in table if e.group == group or (e.pid, e.started) in followed or _has(e.pid, mark)]
    pids = {entry.pid for entry in family}
    while children := [entry for entry in table if entry.parent in pids and entry.pid not in pids]:
        family += children
        pids.update(entry.pid for entry in children)
    return family


def _has(pid: int, mark: bytes) -> bool:
    try:
        return mark in read(f"/proc/{pid}/environ").split(b"\0")
    except OSError:
        return False


def _from_proc() -> Iterator[_Entry]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()
            if fields and fields[0] not in "ZX":
                yield _Entry(int(pid), int(fields[1]), int(fields[2]), fields[19])


def _from_ps() -> Iterator[_Entry]:
    columns = [f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "lstart")]
    for line in subprocess.check_output(["ps", "-A", *columns], stdin=subprocess.DEVNULL).splitlines():
        pid, parent, group, state, started = line.decode().split(None, 4)
        if state[0] != "Z":
            yield _Entry(int(pid), int(parent), int(group), started)
