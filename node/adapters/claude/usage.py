"""Finds the tokens of each model call in one of a conversation's files."""

import time
from typing import Optional

from ....rules.link.reports import CallUsage, Report
from .rows import Row, is_answer, is_interruption, time_of

# An answer that shows no end and no further block for this long was cut off.
_STALLED_SECONDS = 300
_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Usage:
    """Each block of an answer is a row that repeats its usage, and only the last is sure to be whole."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._unfinished: Optional[Report] = None
        self._last_key = ""
        self._models: dict[str, str] = {}

    def take(self) -> list[Report]:
        if self._unfinished and time.time() - self._unfinished.at > _STALLED_SECONDS:
            self._finish()
        taken, self._reports = self._reports, []
        return taken

    def read(self, row: Row) -> None:
        if is_answer(row):
            message = row["message"]
            report = _report(message["id"], row, message["model"], message["usage"])
            if self._unfinished and self._unfinished.key != report.key:
                self._finish()
            if report.key != self._last_key:
                self._unfinished = report
                if message.get("stop_reason"):
                    self._finish()
        elif row["type"] == "attachment" and row["attachment"]["type"] == "model_call":
            self._read_aside(row, row["attachment"])
        elif row["type"] == "cost-state" or row.get("subtype") == "turn_duration" or is_interruption(row):
            self._finish()

    def _read_aside(self, row: Row, call: Row) -> None:
        """Read a call outside any turn, such as a compaction. Its request and result are two rows."""
        source = str(call.get("source"))
        if "sent" in call:
            self._models[source] = call["sent"]["model"]
        if usage := call.get("came", {}).get("usage"):
            self._reports.append(_report(row["uuid"], row, self._models.get(source, "unknown"), usage))

    def _finish(self) -> None:
        if self._unfinished:
            self._reports.append(self._unfinished)
            self._last_key, self._unfinished = self._unfinished.key, None


def _report(call: str, row: Row, model: str, usage: Row) -> Report:
    fresh, output, cache_read, cache_write = (int(usage.get(name) or 0) for name in _TOKENS)
    return Report(
        f"claude:{call}", time_of(row), usage=CallUsage(model, fresh, output, cache_read, cache_write)
    )
