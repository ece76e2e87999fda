"""Follows the files in which Claude Code records one conversation. Each row is read once."""

import os
import time
from contextlib import suppress

from ....rules.link.reports import Report
from ..growing_file import GrowingFile
from .rows import MALFORMED, time_of
from .tool_calls import ToolCalls
from .turns import Turns
from .usage import Usage

# Sub-agents' files are looked at until the conversation has been idle for this long.
_SETTLE_SECONDS = 5
# Beside the sub-agents' transcripts, this one holds the calls that belong to no turn.
_ASIDES = "calls.jsonl.record"


class Conversation:
    """Rows from before the Unix time `since` are left out. With `turns_only`, so are usage and tool calls."""

    def __init__(self, path: str, since: float, *, turns_only: bool) -> None:
        self.path, self.turns, self.tool_calls = path, Turns(), ToolCalls()
        self._since, self._turns_only = since, turns_only
        self._files = {path: (GrowingFile(path), Usage())}
        self._active = time.monotonic()

    def catch_up(self, *, is_idle: bool) -> None:
        if self._read(self.path) or not is_idle:
            self._active = time.monotonic()
        self.turns.notice(is_idle=is_idle)
        if self._turns_only or time.monotonic() - self._active > _SETTLE_SECONDS:
            return
        for folder, _, names in os.walk(f"{self.path.removesuffix('.jsonl')}/subagents"):
            for name in names:
                if name.endswith((".jsonl", _ASIDES)) and self._read(f"{folder}/{name}"):
                    self._active = time.monotonic()

    def take(self) -> list[Report]:
        """Return the reports that `catch_up` has found since the last call."""
        return [report for _, usage in self._files.values() for report in usage.take()] + self.turns.take()

    def _read(self, path: str) -> bool:
        """Read a file's new rows, and return whether there were any."""
        if path not in self._files:
            self._files[path] = GrowingFile(path), Usage()
        file, usage = self._files[path]
        readers = [self.turns.read] if path == self.path else []
        readers += [] if self._turns_only else [usage.read, self.tool_calls.read]
        before = file.offset
        for row in file.rows():
            with suppress(*MALFORMED):
                for read in readers if "timestamp" not in row or time_of(row) >= self._since else ():
                    with suppress(*MALFORMED):
                        read(row)
        return file.offset != before
