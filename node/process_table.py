"""The processes on this machine."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .disk import read
from .layout import Launch

_COMMAND_BYTES = 16 * 1024


class Entry(NamedTuple):
    """`command` has spaces between its words."""

    pid: int
    parent: int
    group: int
    started: str
    command: str

    def is_runner_of(self, launch: Launch) -> bool:
        """Read off its command line, which the tmux server that started it ends with too."""
        before, call, _ = self.command.partition(
            f"from runbus.node.runner import main; sys.exit(main(*({launch.spool.path!a}, "
        )
        return bool(call) and self.pid == self.group and " start-server ; " not in before

    def variables(self) -> list[str]:
        """Its environment, as NAME=VALUE. Empty if that cannot be read."""
        try:
            return os.fsdecode(read(f"/proc/{self.pid}/environ")).split("\0")
        except OSError:
            return []

    def pipes(self) -> dict[str, str]:
        """The pipes that it holds, by descriptor. Empty if they cannot be read."""
        held: dict[str, str] = {}
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{self.pid}/fd"):
                with suppress(OSError):
                    held[descriptor] = os.readlink(f"/proc/{self.pid}/fd/{descriptor}")
        return {descriptor: name for descriptor, name in held.items() if name.startswith("pipe:")}


def listing() -> list[Entry]:
    return list(_from_proc() if os.uname().sysname == "Linux" else _from_ps())


def with_descendants(table: list[Entry], roots: set[Entry]) -> set[Entry]:
    found, newest = set(roots), roots
    while newest:
        pids = {entry.pid for entry in newest}
        newest = {entry for entry in table if entry.parent in pids} - found
        found |= newest
    return found


def _from_proc() -> Iterator[Entry]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()
            if fields and fields[0] not in "ZX":
                command = os.fsdecode(read(f"/proc/{pid}/cmdline", _COMMAND_BYTES)).replace("\0", " ")
                yield Entry(int(pid), int(fields[1]), int(fields[2]), fields[19], command)


def _from_ps() -> Iterator[Entry]:
    columns = [f"-o{name}=" for name in ("pid", "ppid", "pgid", "stat", "lstart", "args")]
    listed = subprocess.check_output(["ps", "-Aww", *columns], stdin=subprocess.DEVNULL, env=_in_english())
    for line in listed.splitlines():
        pid, parent, group, state, *rest = os.fsdecode(line).split(None, 9)
        if state[0] != "Z":
            yield Entry(int(pid), int(parent), int(group), " ".join(rest[:5]), "".join(rest[5:]))


def _in_english() -> dict[str, str]:
    """So that a start time is five words."""
    return {**os.environ, "LC_ALL": "C"}
