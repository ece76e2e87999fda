"""The tables that hold a run's rows. Export and archival both work from `every`.

A new table needs no entry here if it has a `run` column: its rows are exported to `<table>.jsonl` and
deleted with their run. Name it in `_DECLARED` to keep it out of exports, or in `HUB_WIDE` to keep its rows.
"""

from typing import Any

import peewee
from peewee import SQL

from ..db.models import Concern, Delivery, Launch, Message
from ..db.sql import Session, Statement, slot


class RunTable:
    """A run's rows in one table: those whose `key` is the run's id, or is in the subquery `among`.

    An export copies them to `file`, if there is one.
    """

    def __init__(self, name: str, key: str = "run", among: Any = None, *, file: str | None = None) -> None:
        self.name, self.file = name, file
        table: Any = peewee.Table(name)
        of_run = table.c[key] == slot("run") if among is None else table.c[key].in_(among)
        self.select = Statement(table.select(SQL("*")).where(of_run).order_by(SQL("1")))
        self.delete = Statement(table.delete().where(of_run))


# Archival deletes none of their rows.
HUB_WIDE = {
    *("hub", "start", "result", "traffic"),
    *("identity", "credential", "node", "peer", "archive", "shelved", "target"),
    *("blob", "upload", "holder"),
    *("snapshot", "snapshotfault"),
}

LAUNCHED = Launch.select(Launch.name).where(Launch.run == slot("run"))
# In the order of deletion: a table comes before those that it refers to.
_DECLARED = [
    # Not exported: totals and indexes of the mail, warnings, transport state, and hashes of secrets.
    *map(RunTable, ("tally", "backlog", "pair", "thread", "card", "vote", "board", "event", "invite")),
    *map(RunTable, ("question", "tasktally", "period")),
    RunTable("notification", "concern", Concern.select(Concern.id).where(Concern.run == slot("run"))),
    RunTable("concern"),
    RunTable("report"),
    RunTable("outbound", "delivery", Delivery.select(Delivery.id).where(Delivery.run == slot("run"))),
    RunTable("received", "message", Message.select(Message.id).where(Message.run == slot("run"))),
    RunTable("request", "sender", LAUNCHED),  # the keys of operators and joined agents stay
    RunTable("rejection", "agent", LAUNCHED, file="rejections.jsonl"),
    # `export` writes these in formats of their own.
    *map(RunTable, ("attachment", "delivery", "message", "launch", "member")),
    RunTable("run", "id"),
]
_WITH_RUN_COLUMN = """SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND c.name = 'run' ORDER BY t.rowid DESC"""


def undeclared(db: Session) -> list[RunTable]:
    """Return the tables that have a `run` column and are not named in this module, newest first."""
    named = HUB_WIDE | {table.name for table in _DECLARED}
    found = db.connection.execute(_WITH_RUN_COLUMN).fetchall()
    return [RunTable(name, file=f"{name}.jsonl") for (name,) in found if name not in named]


def every(db: Session) -> list[RunTable]:
    """Return every table that holds a run's rows, in the order of deletion."""
    return undeclared(db) + _DECLARED
