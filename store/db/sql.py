"""Statements that peewee builds once, and the connection that runs them.

Building a query costs some thirty times more than running it, so each is a module constant with
named slots for its values.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakSet

import msgspec
from peewee import SQL, Select, SqliteDatabase

from ...rules.federation import Terms
from ...rules.limits import Limits

R = TypeVar("R")
Row = sqlite3.Row


def slot(name: str) -> Any:
    """Return a named parameter, whose value is given when the statement is run."""
    return SQL(f":{name}")


def opaque_slot(name: str) -> Any:
    """Return a slot whose value the planner cannot see, for a column that a partial index tests with `=`.

    With a plain slot, SQLite compiles the statement again on every run, in case that index now fits.
    """
    return SQL(f"+:{name}")


def slots(*names: str) -> dict[str, Any]:
    return {name: slot(name) for name in names}


def unless_null(name: str, condition: Any) -> Any:
    """Return a filter that applies only when the slot `name` is not NULL."""
    return SQL(f":{name} IS NULL") | condition


def timestamp(seconds_ahead: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds_ahead)).isoformat(timespec="milliseconds")


class Statement:
    def __init__(self, query: Any) -> None:
        self._query = query

    @cached_property
    def text(self) -> str:
        """Return the SQL, with constants written in so that SQLite can match partial indexes."""
        text, constants = self._query.sql()
        literals = map(_literal, constants)
        return re.sub(r"\?", lambda _: next(literals), text)


def _literal(value: str | float | None) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


def given(*columns: Any) -> Any:
    """Select from the JSON array in the slot `rows`, which `Transaction.change_all` fills."""
    return Select([SQL("json_each(CAST(:rows AS TEXT)) AS given")], columns or [SQL("given.value")])


def cell(index: int) -> Any:
    """Return one element of each row of `given`."""
    return SQL(f"json_extract(given.value, '$[{index}]')")


def insert_all(table: Any, *columns: str) -> Statement:
    # The OFFSET keeps the subquery apart, so that each row's JSON is made once, and not for every cell.
    rows = SQL("(SELECT value FROM json_each(CAST(:rows AS TEXT)) LIMIT -1 OFFSET 0) AS given")
    return Statement(table.insert_from(Select([rows], [*map(cell, range(len(columns)))]), columns))


class Session:
    """One connection, used by one thread at a time."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        pragmas = {"journal_mode": "wal", "synchronous": "full", "fullfsync": 1, "foreign_keys": 1}
        # Savepoints and triggers keep undo pages, which play no part in recovery from a crash.
        pragmas["temp_store"] = "memory"
        # The same few pages change in every commit, so rarer checkpoints copy far fewer.
        pragmas["wal_autocheckpoint"] = 8000
        pragmas["journal_size_limit"] = 64 * 2**20  # or the log would stay as large as it ever was
        self._database: Any = SqliteDatabase(
            str(path),
            pragmas=pragmas if writable else {"query_only": 1},
            thread_safe=False,
            check_same_thread=False,
            cached_statements=512,
        )
        self.connection: sqlite3.Connection = self._database.connection()
        self.connection.row_factory = Row
        self._cursors = WeakSet[sqlite3.Cursor]()

    def rows(self, statement: Statement, /, **values: object) -> list[Row]:
        return self.connection.execute(statement.text, values).fetchall()

    def each(self, statement: Statement, /, **values: object) -> Iterator[Row]:
        """Stream the rows. If the connection outlives the caller, call this inside `run`."""
        self._cursors.add(cursor := self.connection.execute(statement.text, values))
        return cursor

    def run(self, work: Callable[[Self], R]) -> R:
        """Call `work`, then close its cursors: a half-read one pins its snapshot and blocks checkpoints."""
        try:
            return work(self)
        finally:
            while self._cursors:
                self._cursors.pop().close()

    def row(self, statement: Statement, /, **values: object) -> Row | None:
        return self.connection.execute(statement.text, values).fetchone()

    def one(self, statement: Statement, /, **values: object) -> Row:
        (found,) = self.rows(statement, **values)
        return found

    def value(self, statement: Statement, /, **values: object) -> Any:
        found = self.row(statement, **values)
        return None if found is None else found[0]

    def copy_to(self, path: Path) -> None:
        """Copy the database to a new private file, without its free pages."""
        path.touch(0o600)
        try:
            self.connection.execute("VACUUM INTO ?", [str(path)])
        except sqlite3.OperationalError as error:
            raise OSError(0, str(error), str(path)) from None

    def close(self) -> None:
        self._database.close()


class Transaction(Session):
    """The write connection, as a write sees it. `topics` are published once the commit is on disk."""

    def __init__(self, path: Path, limits: Limits, terms: Terms | None = None) -> None:
        super().__init__(path, writable=True)
        self.limits = limits
        self.terms = terms or Terms()
        self.now = timestamp()
        self.topics: set[str] = set()
        self.disk_full = False

    def attempt(self, work: Callable[["Transaction"], R]) -> R | Exception:
        """Run `work` in a savepoint. Return its error, with its changes undone; a disk error is raised."""
        self.connection.execute("SAVEPOINT attempt")
        try:
            outcome = self.run(work)
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            self.connection.execute("ROLLBACK TO attempt")
            outcome = error
        self.connection.execute("RELEASE attempt")
        return outcome

    def change(self, statement: Statement, /, **values: object) -> int:
        """Run a write, and return the number of rows changed."""
        return self.connection.execute(statement.text, values).rowcount

    def change_all(self, statement: Statement, rows: Sequence[object], /, **values: object) -> int:
        # The JSON goes as bytes: in a `str`, one emoji would make all of it four times as large.
        return self.change(statement, rows=msgspec.json.encode(rows), **values) if rows else 0

    def insert(self, statement: Statement, /, **values: object) -> int:
        """Run an insert, and return the new row's id."""
        return self.connection.execute(statement.text, values).lastrowid or 0
