"""The stored concerns: one row from the moment something goes wrong until it is right again."""

from typing import get_args

from ..db import models
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from .concern_survey import Concern, ConcernKey, ConcernKind, Survey

_ENDED_KEPT = 1000

_ROW = models.Concern
_OPEN = Statement(_ROW.select().where(_ROW.ended.is_null()))
_START = Statement(_ROW.insert(**slots(*ConcernKey._fields, "cause", "started")))
_END = Statement(_ROW.update(**slots("ended")).where(_ROW.id == slot("id")))
_ENDED = _ROW.select(_ROW.id).where(_ROW.ended.is_null(False)).order_by(_ROW.ended.desc())
_TRIM = Statement(_ROW.delete().where(_ROW.id.in_(_ENDED.offset(_ENDED_KEPT))))


def identified(db: Session, survey: Survey) -> list[Concern]:
    """Return the survey's concerns, most urgent first, each with the id and start of its row."""
    stored = {key: (row["id"], row["started"]) for key, row in _open(db).items()}
    concerns = [
        Concern(*stored.get(key, (None, None)), key.kind, cause, remedy, key.run, key.agent)
        for key, (cause, remedy) in survey.found.items()
    ]
    return sorted(concerns, key=lambda concern: get_args(ConcernKind).index(concern.kind))


def changes(db: Session, survey: Survey) -> tuple[list[ConcernKey], list[Row]]:
    """Return the concerns that have no row yet, and the open rows whose concern is over."""
    rows, current = _open(db), {*survey.found, *survey.hidden}
    return [key for key in survey.found if key not in rows], [rows[key] for key in rows.keys() - current]


def record(tx: Transaction, survey: Survey) -> None:
    """Start and end rows to match a survey that was made in this transaction."""
    started, ended = changes(tx, survey)
    for key in started:
        tx.insert(_START, **key._asdict(), cause=survey.found[key][0], started=tx.now)
    for row in ended:
        tx.change(_END, id=row["id"], ended=tx.now)
    tx.change(_TRIM)


def _open(db: Session) -> dict[ConcernKey, Row]:
    return {ConcernKey(*(row[field] for field in ConcernKey._fields)): row for row in db.rows(_OPEN)}
