"""The schema: the numbered files in store/migrations, applied in order."""

import sqlite3
from importlib.resources import files

from ...rules.refusal import Refusal

MIGRATIONS = [
    each.read_text("utf-8")
    for each in sorted(files("runbus.store.migrations").iterdir(), key=lambda each: each.name)
    if each.name.endswith(".sql")
]


def upgrade(connection: sqlite3.Connection, version: int) -> None:
    """Apply each migration after `version`, in a transaction of its own."""
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")


def empty_database() -> sqlite3.Connection:
    """Return a database of the current format in memory. Refuses an SQLite that is too old for it."""
    connection = sqlite3.connect(":memory:")
    try:
        connection.executescript(
            "CREATE TEMP TABLE t (a, b AS (a)); CREATE VIRTUAL TABLE temp.s USING fts5 (a); SELECT json('1')"
        )
    except sqlite3.Error as error:
        raise Refusal(
            "old-sqlite",
            f"This Python's SQLite {sqlite3.sqlite_version} is not enough: {error}.",
            "Install runbus with a Python that has SQLite 3.31 or later, with FTS5 and JSON.",
        ) from None
    upgrade(connection, 0)
    return connection
