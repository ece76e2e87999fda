"""Commits on a disk that may fill up, and the record of nodes whose disks are nearly full."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from loguru import logger

from ...rules.link.space import free_bytes
from .files import private
from .models import Node
from .sql import Session, Statement, Transaction, slot, slots
from .state_files import StateFiles

R = TypeVar("R")

_PIECE = 256 * 1024
_RESERVE = 32 * _PIECE

_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_SET_LOW = Statement(Node.update(**slots("low_space")).where(Node.name == slot("name")))


def folder_of(db: Session) -> str:
    return os.path.dirname(db.connection.execute("PRAGMA database_list").fetchone()["file"])


def note_node(name: str, low_space: int | None, tx: Transaction) -> None:
    tx.change(_SET_LOW, name=name, low_space=low_space and max(0, min(low_space, 2**31)))


class Reserve:
    """A file that holds disk space back. It is freed in pieces, or what filled the disk would take all."""

    def __init__(self, state: Path) -> None:
        self._state, self._path = str(state), state / "reserve"

    def left(self) -> int | None:
        """Return its size, or None if there never was space to make it."""
        with suppress(FileNotFoundError):
            return self._path.stat().st_size
        return None

    def is_spent(self) -> bool:
        return self.left() not in (None, _RESERVE)

    def no_room(self) -> bool:
        return free_bytes(self._state) < _PIECE

    def fill(self) -> None:
        """Bring it back to full size, if as much again stays free."""
        missing = _RESERVE - (self.left() or 0)
        if missing > 0 and free_bytes(self._state) >= missing + _RESERVE:
            with suppress(OSError), open(self._path, "ab", opener=private) as file:
                file.write(os.urandom(missing))  # a filesystem may store zeros in no space

    def give_up(self, size: int = 0) -> bool:
        """Free `size` bytes and one piece more. Return False if nothing was left."""
        if left := self.left():
            os.truncate(self._path, max(0, left - size - _PIECE))
        return bool(left)


class Disk:
    """Guards every commit. Make it while a connection has the database and its log open."""

    def __init__(self, database: Path) -> None:
        self._database, self._files = database, StateFiles(database)
        self._reserve = Reserve(database.parent)
        self.full = self._reserve.is_spent()
        self.lost = self._files.lost

    def commit(self, tx: Transaction, work: Callable[[], R]) -> R:
        """Run `work`, a whole transaction. On a full disk, undo it, free some reserve and run it again."""
        self._files.check(tx)
        if self.full:
            self._reserve.fill()
            self.full = self._reserve.is_spent()
        try:
            while True:
                tx.disk_full = self.full
                try:
                    return work()
                except sqlite3.OperationalError:
                    tx.connection.rollback()
                    if not (self._reserve.no_room() and self._free_space(tx)):
                        raise
        finally:
            self._files.note_own_write()

    def _free_space(self, tx: Transaction) -> bool:
        """Free some reserve, and checkpoint if that fits, so that commits reuse the log's space."""
        (size,) = tx.connection.execute(_SIZE).fetchone()
        growth = max(0, size - os.path.getsize(self._database))
        affordable = growth < (self._reserve.left() or 0) / 2
        if not self._reserve.give_up(growth if affordable else 0):
            return False
        if not self.full:
            logger.error("A commit failed: the disk is full. Sends are refused until there is room")
        self.full = True
        if affordable:
            with suppress(sqlite3.OperationalError):
                tx.connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        return True
