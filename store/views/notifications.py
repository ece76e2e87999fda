"""Notification targets, and the queue of concerns that each has yet to be told of.

A concern is queued in the commit that starts it. It leaves the queue when it is sent, ends or is dismissed.
"""

from typing import get_args

import msgspec
from peewee import JOIN, SQL, fn

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.text.phrases import sentence
from ...rules.work.concerns import ConcernKind, NewTarget, Target
from ..agents import restarts
from ..db import audit, models, topics
from ..db.models import Approval, Concern, Member, Notification, Run
from ..db.sql import Row, Session, Statement, Transaction, given, slot, slots
from .concern_survey import EXPLAINED, ConcernKey, Survey

_MOST_TARGETS = 16

_TARGET = models.Target
_THIS = _TARGET.id == slot("target")
_FOR_TARGET = Notification.target == slot("target")
_QUEUED_COUNT = Notification.select(fn.COUNT(SQL("*"))).where(Notification.target == _TARGET.id)
_LISTED = _TARGET.select(_TARGET, _QUEUED_COUNT.alias("queued"))

_ALL = Statement(_LISTED.order_by(_TARGET.id))
_ONE = Statement(_LISTED.where(_THIS))
_FAILING = Statement(_TARGET.select().where(_TARGET.failure.is_null(False)))
_ADD = Statement(_TARGET.insert(**slots("kind", "name", "address", "words", "created")))
_REMOVE = Statement(_TARGET.delete().where(_THIS))
_SET_SENT = Statement(_TARGET.update(failure=None, **slots("sent")).where(_THIS))
_SET_FAILURE = Statement(_TARGET.update(**slots("failure")).where(_THIS))

# A target is not told of its own failure.
_PAIRS = (
    Concern.select(Concern.id, _TARGET.id)
    .join(_TARGET, JOIN.CROSS)
    .where((Concern.kind != "notify") | (Concern.subject != _TARGET.id.cast("TEXT")))
    .where((Concern.kind != "mail") | (Concern.subject != EXPLAINED))
)
_QUEUE_CONCERN = Statement(
    Notification.insert_from(_PAIRS.where(Concern.id == slot("concern")), ["concern", "target"])
)
_QUEUE_OPEN = Statement(
    Notification.insert_from(
        _PAIRS.where(_THIS, Concern.ended.is_null(), Concern.dismissed.is_null()), ["concern", "target"]
    )
)
_DROP_CONCERN = Statement(Notification.delete().where(Notification.concern == slot("concern")))
_DROP_SENT = Statement(Notification.delete().where(_FOR_TARGET, Notification.concern.in_(given())))
_QUEUE = Statement(
    Notification.select(Concern, Run.name.alias("run_name"), Member.label, Approval.questions)
    .join(Concern, on=Concern.id == Notification.concern)
    .join_from(Concern, Run, JOIN.LEFT_OUTER, on=Run.id == Concern.run)
    .join_from(
        Concern, Member, JOIN.LEFT_OUTER, on=(Member.run == Concern.run) & (Member.name == Concern.agent)
    )
    .join_from(Concern, Approval, JOIN.LEFT_OUTER, on=Approval.id == Concern.subject)
    .where(_FOR_TARGET)
)


def targets(db: Session) -> list[Target]:
    return [_view(row) for row in db.rows(_ALL)]


def find(db: Session, target: int) -> Target | None:
    row = db.row(_ONE, target=target)
    return _view(row) if row else None


def address(db: Session, target: int) -> NewTarget | None:
    """Return a target with its secret, or None if it was removed."""
    row = db.row(_ONE, target=target)
    return _address(row) if row else None


def add(tx: Transaction, caller: Caller, request: NewTarget, name: str) -> Target:
    """Add a target that was checked, and queue the open concerns for it."""
    known = tx.rows(_ALL)
    for row in known:
        if (_address(row).url, _address(row).command) == (request.url, request.command):
            remedy = f"To change it, run `runbus notify remove {row['id']}` first."
            raise Refusal("exists", f"This is notification target {row['id']} already.", remedy)
    if len(known) >= _MOST_TARGETS:
        cause = f"A hub has at most {_MOST_TARGETS} notification targets."
        raise Refusal("too-many-targets", cause, "Remove one with `runbus notify remove ID`.")
    kind, secret = "apprise" if request.url else "command", request.url or request.command
    stored = {"kind": kind, "name": name, "address": msgspec.json.encode(secret).decode()}
    target = tx.insert(_ADD, words=request.words, created=tx.now, **stored)
    tx.change(_QUEUE_OPEN, target=target)
    audit.record(tx, caller, "notify.add", str(target), name)
    tx.topics.add(topics.NOTIFICATIONS)
    return _view(tx.one(_ONE, target=target))


def remove(tx: Transaction, caller: Caller, target: int) -> Target:
    """Remove a target, and what is queued for it."""
    if not (found := find(tx, target)):
        cause = f"There is no notification target {target}."
        raise Refusal("unknown-target", cause, "See `runbus notify list`.")
    tx.change(_REMOVE, target=target)
    audit.record(tx, caller, "notify.remove", str(target), found.name)
    tx.topics.add(topics.NOTIFICATIONS)
    return found


def enqueue(tx: Transaction, concern: int) -> None:
    """Queue a new concern for every target."""
    if tx.change(_QUEUE_CONCERN, concern=concern):
        tx.topics.add(topics.NOTIFICATIONS)


def drop(tx: Transaction, concern: int) -> None:
    """Take a concern that needs nobody any more out of every queue."""
    tx.change(_DROP_CONCERN, concern=concern)


def queued(db: Session, target: int) -> list[Row]:
    """Return the concerns that wait for a target, most urgent first, with `run_name` and `label`."""
    kinds = get_args(ConcernKind)
    return sorted(db.rows(_QUEUE, target=target), key=lambda row: (kinds.index(row["kind"]), row["id"]))


def next_tries(db: Session, queued: list[Row]) -> dict[int, str]:
    """Return what the hub does next by itself, for each of these concerns that it may mend."""
    failures = (row for row in queued if row["kind"] in ("error", "agent"))
    return {row["id"]: said for row in failures if (said := restarts.announcement(db, row["agent"]))}


def record_try(tx: Transaction, target: int, concerns: list[int], failure: str | None) -> None:
    """Store how a try to send these concerns ended. After a failure they stay queued."""
    if failure:
        tx.change(_SET_FAILURE, target=target, failure=failure)
    else:
        tx.change(_SET_SENT, target=target, sent=tx.now)
        tx.change_all(_DROP_SENT, concerns, target=target)
        tx.topics.add(topics.NOTIFICATIONS)


def check_targets(survey: Survey) -> None:
    """Add the targets whose latest try failed."""
    for row in survey.db.rows(_FAILING):
        cause = f"The notification target {row['id']} ({row['name']}) fails. {sentence(row['failure'])}"
        survey.add(ConcernKey("notify", str(row["id"])), cause, "Try it with `runbus notify test`.")


def _address(row: Row) -> NewTarget:
    secret, words = msgspec.json.decode(row["address"]), bool(row["words"])
    return NewTarget(secret, None, words) if row["kind"] == "apprise" else NewTarget(None, secret, words)


def _view(row: Row) -> Target:
    shown = {name: row[name] for name in ("id", "kind", "name", "created", "queued", "sent", "failure")}
    return Target(words=bool(row["words"]), **shown)
