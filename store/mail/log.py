"""Pages of a run's log, narrowed by sender and time, or to its last messages."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from heapq import merge
from itertools import islice

from ...rules import mail
from ...rules.authority import Caller
from ..db.models import Message
from ..db.sql import Row, Session, Statement, slot
from . import listings, messages

_NEXT_TIME = Statement(
    Message.select(Message.ts)
    .where(Message.run == slot("run"), Message.id > slot("after"))
    .order_by(Message.id)
    .limit(1)
)


def page(
    db: Session,
    caller: Caller,
    run: Row,
    after: int,
    limit: int,
    *,
    senders: Sequence[str],
    since: datetime | None,
    tail: int | None,
) -> list[mail.Message]:
    """Return messages after a position, oldest first. `tail` begins that many before the end."""
    end = messages.last_position(db) + 1  # or a commit between two senders could leave a gap
    since = since and aware(since)
    if since and not run["source"]:  # an imported run is in its file's order, whatever the times
        after = max(after, _position_before(db, run["id"], since, end))

    def walk(sender: str | None, backwards: bool) -> Iterator[Row]:
        read, cursor = (listings.newest, end) if backwards else (listings.oldest, after)
        while rows := read(db, caller, cursor, limit, run=run["id"], sender=sender):
            for row in rows:
                if not after < row["id"] < end:
                    return
                if not since or time_of(row["ts"]) >= since:
                    yield row
            cursor = rows[-1]["id"]

    def fitting(backwards: bool) -> Iterator[Row]:
        walks = [walk(sender, backwards) for sender in senders or [None]]
        return merge(*walks, key=lambda row: row["id"], reverse=backwards)

    if tail is not None and (left_out := next(islice(fitting(True), tail, None), None)):
        after = left_out["id"]
    return [messages.view(row) for row in islice(fitting(False), limit)]


def _position_before(db: Session, run: str, since: datetime, end: int) -> int:
    """Find where a time begins by bisection, which needs no index that every send would have to write."""

    def is_reached(after: int) -> bool:
        following = db.value(_NEXT_TIME, run=run, after=after)
        return following is None or time_of(following) >= since

    return bisect_left(range(end), True, key=is_reached)


def time_of(text: str) -> datetime:
    return aware(datetime.fromisoformat(text))


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
