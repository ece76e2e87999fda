"""Counts of mail for each run and recipient, which triggers keep."""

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
_USAGE = Statement(
    Run.select(
        Run.messages,
        Tally.select(fn.IFNULL(fn.SUM(Tally.count), 0)).where(Tally.run == slot("run")).alias("deliveries"),
        Backlog.select(fn.IFNULL(fn.SUM(Backlog.count), 0)).where(_IN_RUN).alias("unresolved"),
    ).where(Run.id == slot("run"))
)
_OPEN_RUNS = Statement(Run.select(fn.COUNT(SQL("*"))).where(Run.state == "open"))


def unresolved(db: Session, run: str, names: list[str]) -> dict[str, int]:
    """Return the number of the run's unresolved deliveries to each name."""
    known = db.value(_UNRESOLVED, run=run, rows=msgspec.json.encode(names))
    return dict.fromkeys(names, 0) | msgspec.json.decode(known)


def largest(db: Session) -> list[Row]:
    """Return each `recipient` with unresolved mail in a `run`, largest `count` first."""
    return db.rows(_LARGEST)


def usage_of(db: Session, run: str) -> dict[str, int]:
    """Return the run's use of each hub-wide limit on mail."""
    return dict(db.one(_USAGE, run=run))


def open_runs(db: Session) -> int:
    return db.value(_OPEN_RUNS)
