"""The processes on this machine."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Optional

from ..disk import read
from ..layout import LaunchFolder, Spool

_COMMAND_BYTES = 16 * 1024
_RUNNER = re.compile(
    r"""from runbus\.node\.runner import main; sys\.exit\(main\(\*\((['"])([ -~]*)\1, ([0-9]{1,9})\)\)\)"""
)


class ProcessEntry(NamedTuple):
    """One process. `command` is its arguments joined by spaces."""

    pid: int
    parent: int
    group: int
    started: str
    command: str

    def runs(self) -> Optional[tuple[Spool, int]]:
        """Return the spool and attempt that a runner was started with, or None for any other process.

        They are read from its command line, which the tmux server that started it also ends with.
        """
        call = _RUNNER.search(self.command)
        if not call or self.pid != self.group or " start-server ; " in self.command[: call.start()]:
            return None
        return Spool(call[2].encode().decode("unicode_escape")), int(call[3])

    def is_runner_of(self, launch: LaunchFolder, pid: Optional[int] = None) -> bool:
        """Return whether it is this launch's runner. With the recorded `pid`, the folder may have moved."""
        if not (runs := self.runs()):
            return False
        began, now = runs[0].path, launch.spool.path
        return began == now or (self.pid == pid and began.split("/")[-4:] == now.split("/")[-4:])

    def variables(self) -> list[str]:
        """Return its environment as NAME=VALUE strings, or nothing if that cannot be read."""
        try:
            return os.fsdecode(read(f"/proc/{self.pid}/environ")).split("\0")
        except OSError:
            return []

    def pipes(self) -> dict[str, str]:
        """Return the pipes that it has open, by descriptor, or nothing if they cannot be read."""
        files: dict[str, str] = {}
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{self.pid}/fd"):
                with suppress(OSError):
                    files[descriptor] = os.readlink(f"/proc/{self.pid}/fd/{descriptor}")
        return {descriptor: name for descriptor, name in files.items() if name.startswith("pipe:")}


def listing(pid: Optional[int] = None) -> list[ProcessEntry]:
    """Return all live processes, or only the one with this pid."""
    table = _from_proc(pid) if os.uname().sysname == "Linux" else _from_ps()
    return [entry for entry in table if pid in (None, entry.pid)]


def with_descendants(table: list[ProcessEntry], roots: set[ProcessEntry]) -> set[ProcessEntry]:
    found, newest = set(roots), roots
    while newest:
        pids = {entry.pid for entry in newest}
        newest = {entry for entry in table if entry.parent in pids} - found
        found |= newest
    return found


def parents_first(entries: set[ProcessEntry]) -> Iterator[ProcessEntry]:
    """Yield each process after its parent."""
    while entries:
        pids = {entry.pid for entry in entries}
        # A listing is no snapshot, so reused pids can form a ring.
        eldest = {entry for entry in entries if entry.parent not in pids} or entries
        yield from eldest
        entries = entries - eldest


def _from_proc(only: Optional[int]) -> Iterator[ProcessEntry]:
    for pid in [only] if only else filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()
            if fields and fields[0] not in "ZX":
                command = os.fsdecode(read(f"/proc/{pid}/cmdline", _COMMAND_BYTES)).replace("\0", " ")
                yield ProcessEntry(int(pid), int(fields[1]), int(fields[2]), fields[19], command)


def _from_ps() -> Iterator[ProcessEntry]:
    columns = [f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "lstart", "args")]
    env = {**os.environ, "LC_ALL": "C"}  # so that a start time is five words
    listed = subprocess.check_output(["ps", "-Aww", *columns], stdin=subprocess.DEVNULL, env=env)
    for line in listed.splitlines():
        pid, parent, group, state, *rest = os.fsdecode(line).split(None, 9)
        if state[0] != "Z":
            yield ProcessEntry(int(pid), int(parent), int(group), " ".join(rest[:5]), "".join(rest[5:]))
