"""Messages with their receipts, newest first, as an operator watches them."""

from dataclasses import dataclass, replace
from typing import Any

from peewee import SQL, fn

from ...rules import mail
from ...rules.authority import Caller
from ..db import models
from ..db.models import Message
from ..db.sql import Row, Session, Statement, slot
from ..mail import deliveries, listings, messages

_REPLIES_SHOWN = 3
_NO_END = 2**63 - 1

_THREAD = models.Thread
_IN_RUN = _THREAD.run == slot("run")


def _last_message(root: Any, *conditions: Any) -> Any:
    return fn.COALESCE(Message.select(fn.MAX(Message.id)).where(Message.thread == root, *conditions), root)


_REPLIES = Statement(
    messages.SEEN.where(Message.thread == slot("root"), Message.id < slot("before"))
    .order_by(Message.id.desc())
    .limit(slot("limit"))
)
_LATER = Message.select(fn.COUNT(SQL("*"))).where(
    Message.thread == slot("root"), Message.id >= slot("before")
)
_PAGE_END = Statement(
    Message.select(Message.id)
    .where(Message.thread == slot("root"), Message.id >= slot("since"))
    .order_by(Message.id)
    .limit(1)
    .offset(slot("limit"))
)
_LATER_COUNT = Statement(_LATER)
_REPLY_COUNT = Statement(
    _THREAD.select(_THREAD.replies - _LATER).where(_IN_RUN, _THREAD.last == _last_message(slot("root")))
)
_LATEST = Statement(
    _THREAD.select(_THREAD.root, _THREAD.last)
    .where(_IN_RUN, _THREAD.last < slot("before"))
    .order_by(_THREAD.last.desc())
    .limit(slot("limit"))
)
# The threads that have gone on since `until`, each with its last message at that time.
_MOVED = Statement(
    _THREAD.select(_THREAD.root, _last_message(_THREAD.root, Message.id <= slot("until"))).where(
        _IN_RUN, _THREAD.last > slot("until"), _THREAD.root <= slot("until")
    )
)


@dataclass(frozen=True)
class Entry:
    message: mail.Message
    receipts: list[mail.Receipt]


@dataclass(frozen=True)
class Thread:
    """A first message and the `latest` of its `replies`, oldest first. `position` is that of the last.

    `later` counts the replies that come after this page, and are not among `replies`.
    """

    first: Entry
    latest: list[Entry]
    replies: int
    position: int
    later: int = 0


def entry(db: Session, row: Row) -> Entry:
    return Entry(messages.view(row), [deliveries.view(each) for each in deliveries.of_message(db, row["id"])])


def newest(db: Session, caller: Caller, before: int, limit: int, **filters: str | None) -> list[Entry]:
    return [entry(db, row) for row in listings.newest(db, caller, before, limit, **filters)]


def threads(db: Session, caller: Caller, run: str, until: int, before: int, limit: int) -> list[Thread]:
    """Return a run's threads, the last active first, as they stood at the position `until`."""
    rows = db.rows(_LATEST, run=run, before=min(before, until + 1), limit=limit)
    rows += db.rows(_MOVED, run=run, until=until)
    latest = sorted({(last, root) for root, last in rows if last < before}, reverse=True)[:limit]
    found = (_thread(db, caller, root, last + 1, _REPLIES_SHOWN) for last, root in latest)
    return [each for each in found if each]


def thread_of(db: Session, caller: Caller, run: str, message: str, before: int | None, limit: int) -> Thread:
    """Return a message's thread. With no `before`, that is its newest page that still holds the message."""
    row = messages.find(db, caller, run, message)
    root = row["thread"] or row["id"]
    if before is None and row["thread"]:
        before = db.value(_PAGE_END, root=root, since=row["id"], limit=limit)
    if not (found := _thread(db, caller, root, _NO_END if before is None else before, limit)):
        return Thread(entry(db, row), [], 0, row["id"])
    return found if before is None else replace(found, later=db.value(_LATER_COUNT, root=root, before=before))


def _thread(db: Session, caller: Caller, root: int, before: int, limit: int) -> Thread | None:
    """Return the thread with its last replies before a position, or None if archival has just deleted it."""
    if not (first := messages.at(db, caller, root)):
        return None
    rows = db.rows(_REPLIES, root=root, before=before, limit=limit, reader=caller.name, viewer=caller.viewer)
    count = len(rows) == limit and db.value(_REPLY_COUNT, run=first["run"], root=root, before=before)
    latest = [entry(db, row) for row in reversed(rows)]
    return Thread(entry(db, first), latest, count or len(rows), rows[0]["id"] if rows else root)
