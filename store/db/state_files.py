"""Notices that a running controller's files were deleted, replaced or copied over.

SQLite goes on writing to files that have been unlinked, and all that it writes there is lost.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.refusal import Refusal
from .sql import Transaction


class _Stat(NamedTuple):
    """A file's inode and times, all 0 if it is missing."""

    inode: int = 0
    written: int = 0
    changed: int = 0


class _Snapshot(NamedTuple):
    database: _Stat
    log_inode: int
    lock: _Stat

    def same_files(self, other: "_Snapshot") -> bool:
        inodes = (self.database.inode, self.log_inode) == (other.database.inode, other.log_inode)
        return inodes and (self.lock.inode, self.lock.written) == (other.lock.inode, other.lock.written)


class StateFiles:
    def __init__(self, database: Path) -> None:
        self._folder = database.parent
        self._paths = str(database), f"{database}-wal", str(database.with_name("lock"))
        self._known = self._snapshot()
        self._version: int | None = None
        self._copied_over = False

    def lost(self) -> Refusal | None:
        """Return why writes are refused, if they are. Any thread may call it."""
        if self._snapshot().same_files(self._known) and not self._copied_over:
            return None
        return Refusal(
            "storage",
            f"Files in {self._folder} were deleted or replaced, so the controller stores nothing more.",
            "Run `runbus stop`, put back any copy that you want to use, and then run `runbus start`.",
        )

    def check(self, tx: Transaction) -> None:
        """Refuse if the files are lost. Call it before each transaction, and `note_own_write` after."""
        now, known = self._snapshot(), self._known
        if not self._copied_over:
            if now == known and self._version is not None:
                return
            if now == known._replace(log_inode=0):
                # Only this process can still read the log, so what it holds is saved at once.
                with suppress(sqlite3.OperationalError):
                    tx.connection.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
                self.note_own_write()
            elif now.same_files(known):
                self._copied_over = self._is_a_copy(tx, now)
                self._known = now
        if refusal := self.lost():
            raise refusal

    def note_own_write(self) -> None:
        self._known = self._known._replace(
            database=_stat(self._paths[0])._replace(inode=self._known.database.inode)
        )

    def _is_a_copy(self, tx: Transaction, now: _Snapshot) -> bool:
        """Tell a copy from another connection's write, which raises `data_version` and leaves the lock."""
        before = self._version
        with suppress(sqlite3.DatabaseError):
            (self._version,) = tx.connection.execute("PRAGMA data_version").fetchone()
        if self._version == before:
            return now.database.written != self._known.database.written
        return now.lock != self._known.lock

    def _snapshot(self) -> _Snapshot:
        database, log, lock = map(_stat, self._paths)
        return _Snapshot(database, log.inode, lock)


def _stat(path: str) -> _Stat:
    try:
        found = os.stat(path)
    except OSError:
        return _Stat()
    return _Stat(found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
