"""An agent's reports on their way to the hub: the bridge stores them, and the helper passes them on.

Each is one file in the launch's folder, where a sandboxed agent cannot forge one, until the hub has it.
A file's name gives its order, and ends in `.failed` or `.ended` if it reports the end of a turn.
"""

import errno
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Optional

from ..rules.link.report_limits import bounded
from ..rules.link.reports import Report
from ..rules.link.wire import BATCH, Item, StoredReport
from ..rules.refusal import Refusal
from ..rules.shapes import encode, load, parse
from .disk import FileBatch, entries, entries_in_order, make_folder, read, remove
from .layout import LaunchFolder

MOST_REPORTS = 20_000  # that wait for the hub
_MOST_RECEIPTS = 4096
_FILE_BYTES = 2**20
_BATCH_BYTES = 2**19  # in one exchange, unless a single report is larger
_FAILED, _ENDED = ".failed", ".ended"


@dataclass(frozen=True)
class ReportFile:
    """A report. The end of a turn names the newest outbox item and the receipts that waited at that time."""

    attempt: int
    report: Report
    last_item: str = ""
    receipts: list[str] = field(default_factory=list[str])


def store(launch: LaunchFolder, attempt: int, reports: list[Report]) -> None:
    """Store reports durably, in order. Raises `OSError` while too many wait for the hub."""
    make_folder(launch.reports)
    waiting = entries(launch.reports)
    if len(waiting) >= MOST_REPORTS:
        raise OSError(errno.ENOSPC, "too many reports wait for the hub")
    first = max([time.time_ns(), *(int(name[:20]) + 1 for name in waiting if name[:20].isdecimal())])
    batch = FileBatch(launch.reports)
    batch.put(dict(_file(launch, number, attempt, report) for number, report in enumerate(reports, first)))
    batch.sync()


def _file(launch: LaunchFolder, number: int, attempt: int, report: Report) -> tuple[str, bytes]:
    stem, spool = f"{launch.reports}/{number:020}-{os.urandom(4).hex()}", launch.spool
    if report.turn is None or report.turn.state == "started":
        return f"{stem}.json", encode(ReportFile(attempt, report))
    last_item = max(entries(spool.outbox, missing_ok=True), default="")
    receipts = entries(spool.receipts, missing_ok=True)[:_MOST_RECEIPTS]
    suffix = _FAILED if report.turn.state == "failed" else _ENDED
    return stem + suffix, encode(ReportFile(attempt, report, last_item, receipts))


def has_failure(launch: LaunchFolder) -> bool:
    """Return whether a failed turn is among the reports that the hub does not have yet."""
    return any(name.endswith(_FAILED) for name in entries(launch.reports, missing_ok=True))


def has_turn_end(launch: LaunchFolder) -> bool:
    """Return whether the end of a turn is among the reports that the hub does not have yet."""
    return any(name.endswith((_FAILED, _ENDED)) for name in entries(launch.reports, missing_ok=True))


def acknowledge(launch: LaunchFolder, names: list[str]) -> bool:
    """Delete the reports that the hub has recorded. Return whether a failed turn was among them."""
    for name in names:
        remove(f"{launch.reports}/{os.path.basename(name)}")
    return any(name.endswith(_FAILED) for name in names)


class WaitingReports:
    """The reports that wait at the start of one exchange. Make it before reading the outbox and receipts.

    The hub judges a turn by what the agent took in and sent. So the end of a turn goes after the sends and
    receipts that came before it, and before any later receipt.
    """

    def __init__(self, launch: LaunchFolder) -> None:
        self._folder = launch.reports
        self.names, self._unlisted = entries_in_order(launch.reports, missing_ok=True)
        self._end = next((name for name in self.names if name.endswith((_FAILED, _ENDED))), None)

    def earlier_receipts(self) -> Optional[set[str]]:
        """Return the names of the only receipts that may go now, or None if all may."""
        end = self._end and self._read(self._end)[0]
        return set(end.receipts) if end else None

    def first(
        self, items: list[Item], more_items: bool, more_receipts: bool
    ) -> tuple[list[StoredReport], bool]:
        """Return the reports that may go with these outbox items, and whether others remain."""
        chosen: list[StoredReport] = []
        size, sent = 0, f"{items[-1].id}.json" if items else ""
        for name in self.names[:BATCH]:
            file, length = self._read(name)
            if file is None:
                continue
            if name == self._end and (more_receipts or (more_items and sent < file.last_item)):
                break
            size += length
            if chosen and size > _BATCH_BYTES:
                break
            chosen.append(StoredReport(name, file.attempt, file.report))
            if name == self._end:
                break
        return chosen, self._unlisted or len(chosen) < len(self.names)

    def _read(self, name: str) -> tuple[Optional[ReportFile], int]:
        """Return a file's content and size. A damaged one is deleted, or it would hold up the others.

        A container can write any name or number here, and the hub drops a link at one that it cannot decode.
        """
        path = f"{self._folder}/{name}"
        with suppress(FileNotFoundError, Refusal):
            file = load(ReportFile, parse(read(path, _FILE_BYTES)), strict=True)
            if name.isascii() and (report := bounded(file.report)):
                file = replace(file, report=report)
                return file, len(encode(file))
        remove(path)
        return None, 0
