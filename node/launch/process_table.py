"""The processes on this machine."""

import re
from collections.abc import Iterator
from typing import Optional

from ...rules.platform import processes
from ..layout import LaunchFolder, Spool

_RUNNER = re.compile(
    r"""from runbus\.node\.runner import main; sys\.exit\(main\(\*\((['"])([ -~]*)\1, ([0-9]{1,9})\)\)\)"""
)


class ProcessEntry(processes.Process):
    """One process, which may be a runner."""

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


def listing(pid: Optional[int] = None) -> list[ProcessEntry]:
    """Return all live processes, or only the one with this pid."""
    return [ProcessEntry(*each) for each in processes.processes(pid)]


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
