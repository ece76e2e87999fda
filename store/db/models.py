"""A peewee model for each table, for building queries: `from .models import Message`.

The columns are read from the migrations, which define and explain them. Statements are built on import,
so a mistyped table or column fails at once.
"""

from contextlib import closing
from typing import Any

from peewee import Field, Model, SqliteDatabase, TextField

from .schema import empty_database

_TABLE_NAMES = {"Sequence": "sqlite_sequence"}
_COLUMNS = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_xinfo(t.name) c"


class _Table(Model):
    class Meta:
        database = SqliteDatabase(None)  # the dialect only: a `Session` runs the queries
        primary_key = False


with closing(empty_database()) as _database:
    _SCHEMA = _database.execute(_COLUMNS + " WHERE t.type = 'table'").fetchall()


def __getattr__(name: str) -> Any:
    table = _TABLE_NAMES.get(name, name.lower())
    fields = {
        column: TextField() if kind == "TEXT" else Field() for of, column, kind in _SCHEMA if of == table
    }
    if not fields:
        raise AttributeError(f"No migration makes the table {table}.")
    if table == "search":
        fields["rowid"] = Field()
    # Kept as a global, so that it is made once. Under `@cache`, a type checker would not see this function.
    globals()[name] = type(name, (_Table,), fields | {"Meta": type("Meta", (), {"table_name": table})})
    return globals()[name]
