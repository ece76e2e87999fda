"""The stored concerns: one row from the moment something goes wrong until it is right again."""

from typing import get_args

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.work.concerns import Concern, ConcernKind
from ..db import audit, models
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from . import notifications
from .concern_survey import ConcernKey, Survey

_ENDED_KEPT = 1000

_ROW = models.Concern
_OPEN = Statement(_ROW.select().where(_ROW.ended.is_null()))
_FIND = Statement(_ROW.select().where(_ROW.id == slot("id")))
_DISMISS = Statement(_ROW.update(**slots("dismissed")).where(_ROW.id == slot("id")))
_START = Statement(_ROW.insert(**slots(*ConcernKey._fields, "cause", "started")))
_END = Statement(_ROW.update(**slots("ended")).where(_ROW.id == slot("id")))
_ENDED = _ROW.select(_ROW.id).where(_ROW.ended.is_null(False)).order_by(_ROW.ended.desc())
_TRIM = Statement(_ROW.delete().where(_ROW.id.in_(_ENDED.offset(_ENDED_KEPT))))


def identified(db: Session, survey: Survey) -> list[Concern]:
    """Return the survey's concerns that were not dismissed, most urgent first, each with its id and start."""
    rows = _open(db)
    stored = {key: (row["id"], row["started"]) for key, row in rows.items()}
    concerns = [
        Concern(*stored.get(key, (None, None)), key.kind, cause, remedy, key.run, key.agent, key.node)
        for key, (cause, remedy) in survey.found.items()
        if not (key in rows and rows[key]["dismissed"])
    ]
    return sorted(concerns, key=lambda concern: get_args(ConcernKind).index(concern.kind))


def changes(db: Session, survey: Survey) -> tuple[list[ConcernKey], list[Row]]:
    """Return the concerns that have no row yet, and the open rows whose concern is over."""
    rows, current = _open(db), {*survey.found, *survey.hidden}
    new = [key for key in survey.found if key not in rows and key not in survey.early]
    return new, [rows[key] for key in rows.keys() - current]


def record(tx: Transaction, survey: Survey) -> None:
    """Start and end rows to match a survey that was made in this transaction."""
    started, ended = changes(tx, survey)
    for key in started:
        concern = tx.insert(_START, **key._asdict(), cause=survey.found[key][0], started=tx.now)
        notifications.enqueue(tx, concern)
    for row in ended:
        tx.change(_END, id=row["id"], ended=tx.now)
        notifications.drop(tx, row["id"])
    tx.change(_TRIM)


def dismiss(tx: Transaction, caller: Caller, concern: int) -> Concern:
    """Put an open concern out of sight until it ends, and return it as it was worded at its start."""
    if not (row := tx.row(_FIND, id=concern)):
        raise Refusal("unknown-concern", f"There is no concern {concern}.", "See `runbus concern list`.")
    if row["ended"]:
        raise Refusal("ended", f"Concern {concern} ended at {row['ended']}.", "See `runbus concern list`.")
    if not row["dismissed"]:
        tx.change(_DISMISS, id=concern, dismissed=tx.now)
        notifications.drop(tx, concern)
        audit.record(tx, caller, "concern.dismiss", str(concern), row["kind"], run=row["run"])
    return Concern(concern, row["started"], row["kind"], row["cause"], "", row["run"], row["agent"])


def _open(db: Session) -> dict[ConcernKey, Row]:
    return {ConcernKey(*(row[field] for field in ConcernKey._fields)): row for row in db.rows(_OPEN)}
