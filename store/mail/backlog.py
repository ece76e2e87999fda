"""Who holds how much mail, run by run. Triggers keep the counts."""

import msgspec
from peewee import SQL, fn

from ..db.models import Backlog, Run, Tally
from ..db.sql import Row, Session, Statement, given, slot

_IN_RUN = Backlog.run == slot("run")
_UNRESOLVED = Statement(
    Backlog.select(fn.json_group_object(Backlog.recipient, Backlog.count)).where(
        _IN_RUN, Backlog.recipient.in_(given())
    )
)
_LARGEST = Statement(
    Backlog.select(Backlog, Run.name.alias("run_name"))
    .join(Run, on=Run.id == Backlog.run)
    .where(Backlog.count > 0)
    .order_by(Backlog.count.desc())
)
_HELD = Statement(
    Run.select(
        Run.messages,
        Tally.select(fn.IFNULL(fn.SUM(Tally.count), 0)).where(Tally.run == slot("run")).alias("deliveries"),
        Backlog.select(fn.IFNULL(fn.SUM(Backlog.count), 0)).where(_IN_RUN).alias("unresolved"),
    ).where(Run.id == slot("run"))
)
_OPEN_RUNS = Statement(Run.select(fn.COUNT(SQL("*"))).where(Run.state == "open"))


def unresolved(db: Session, run: str, names: list[str]) -> dict[str, int]:
    """How many of the run's deliveries to each are unresolved."""
    known = db.value(_UNRESOLVED, run=run, rows=msgspec.json.encode(names))
    return dict.fromkeys(names, 0) | msgspec.json.decode(known)


def largest(db: Session) -> list[Row]:
    """Each `recipient` with unresolved mail in a `run`, largest `count` first."""
    return db.rows(_LARGEST)


def held_by(db: Session, run: str) -> dict[str, int]:
    """The run's part of each hub-wide limit on mail."""
    return dict(db.one(_HELD, run=run))


def open_runs(db: Session) -> int:
    return db.value(_OPEN_RUNS)
