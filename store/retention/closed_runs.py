"""The closed runs that wait to be archived, and what automatic archival failed at."""

from typing import Any

from peewee import SQL, fn

from ..db.models import Archive, Hub, Launch, Node, Run, Shelved, Tally
from ..db.sql import Row, Session, Statement, Transaction, slot
from ..roster import nodes

_CLOSED: Any = fn.COALESCE(Run.closed, Run.created)
_DELIVERIES = Tally.select(fn.TOTAL(Tally.count)).where(Tally.run == Run.id)
_BEGUN_IN = Archive.select(Archive.output).where(Archive.run == Run.id)
# What a run holds is named after the limit that it counts towards.
_EVERY = Statement(
    Run.select(Run.id, Run.name, Run.messages, Run.archive_failure, _CLOSED.alias("closed"))
    .select_extend(SQL("1 AS runs"), _DELIVERIES.alias("deliveries"), _BEGUN_IN.alias("output"))
    .select_extend(Run.file_bytes.alias("total_file_bytes"))
    .where(Run.state != "open")
    .order_by(_CLOSED)
)
_LAUNCHED_ON = Statement(Launch.select(Launch.node).distinct().where(Launch.run == slot("run")))
_DONE = Archive.select(SQL("1")).where(Archive.run == Shelved.run, Archive.step == "done")
_UNPULLED = Shelved.select(SQL("1")).where(
    Shelved.node == Node.name, Shelved.copy.is_null(), fn.EXISTS(_DONE)
)
_HOLDING = Statement(Node.select(Node.name).where(Node.state != "lost", fn.EXISTS(_UNPULLED)))
_LOW = Statement(Node.select(Node.name).where(Node.low_space.is_null(False), Node.name != nodes.LOCAL))

_FAILED_RUNS = Statement(
    Run.select(Run.id, Run.name, Run.archive_failure).where(Run.archive_failure.is_null(False))
)
_FAILED_NODES = Statement(
    Node.select(Node.name, Node.archive_failure).where(Node.archive_failure.is_null(False))
)
_FAIL_FOLDER = Statement(Hub.update(archive_failure=slot("failure")))
_FAIL_RUN = Statement(Run.update(archive_failure=slot("failure")).where(Run.id == slot("run")))
_FAIL_NODE = Statement(Node.update(archive_failure=slot("failure")).where(Node.name == slot("node")))


def every(db: Session) -> list[Row]:
    """Return the closed runs, earliest closed first. One whose archival has begun has its `output`."""
    return db.rows(_EVERY)


def nodes_of(db: Session, run: str) -> set[str]:
    return {node for (node,) in db.rows(_LAUNCHED_ON, run=run)}


def nodes_with_spools(db: Session) -> list[str]:
    """Return the nodes that hold spools of runs which are wholly archived."""
    return [node for (node,) in db.rows(_HOLDING)]


def nodes_low_on_space(db: Session) -> set[str]:
    """Return the nodes whose disk is nearly full, but for `local`, whose disk is the controller's."""
    return {node for (node,) in db.rows(_LOW)}


def failed_runs(db: Session) -> list[Row]:
    return db.rows(_FAILED_RUNS)


def failed_nodes(db: Session) -> list[Row]:
    return db.rows(_FAILED_NODES)


def set_run_failure(tx: Transaction, run: str, failure: str | None) -> None:
    tx.change(_FAIL_RUN, run=run, failure=failure)


def set_node_failure(tx: Transaction, node: str, failure: str | None) -> None:
    tx.change(_FAIL_NODE, node=node, failure=failure)


def set_folder_failure(tx: Transaction, failure: str | None) -> None:
    tx.change(_FAIL_FOLDER, failure=failure)
