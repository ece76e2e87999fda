"""Pages of messages in order, narrowed by run, thread, sender, recipient and type.

A page walks one index, and checks the other filters on its rows. Where several indexes fit, it goes a
stretch at a time, each in the index that has fewest entries there. So it costs what its rarest filter does.
"""

from typing import Any

from peewee import SQL, fn

from ...rules import mail
from ...rules.authority import Caller
from ..db.models import Delivery, Message
from ..db.sql import Row, Session, Statement, slot, unless_null
from . import messages

_STRETCH = 128
_NO_END = 2**63 - 1

_COPY = Delivery.alias()
_IS = {name: getattr(Message, name) == slot(name) for name in ("run", "thread", "sender", "type")}
_TO = _COPY.recipient == slot("recipient")
_FILTERED = messages.SEEN.where(*(unless_null(name, test) for name, test in _IS.items()))
_ADDRESSED = unless_null(
    "recipient", fn.EXISTS(_COPY.select(SQL("1")).where(_COPY.message == Message.id, _TO))
)


def _walk(*filters: str) -> tuple[Any, Any, Any]:
    """An index's messages, its bare entries, and the position that orders both."""
    if filters == ("recipient",):
        copies = _FILTERED.join_from(Message, _COPY, on=(_COPY.message == Message.id) & _TO)
        return copies, _COPY.select(_COPY.message).where(_TO), _COPY.message
    # Plain notes are spared the indexes by type, and SQLite uses those only if the query says so too.
    keys = [_IS[name] for name in filters] + [Message.type != "note"] * ("type" in filters)
    return _FILTERED.where(_ADDRESSED, *keys), Message.select(Message.id).where(SQL("1"), *keys), Message.id


def _between(query: Any, position: Any, backwards: bool) -> Any:
    order = position.desc() if backwards else position
    return query.where(position > slot("after"), position < slot("before")).order_by(order)


_WALKS: dict[tuple[str, ...], tuple[Any, Any, Any]] = {
    filters: _walk(*filters)
    for filters in (
        *[("thread",), ("recipient",), ("sender", "type"), ("sender",)],
        *[("type", "run"), ("type",), ("run",), ()],
    )
}
_PAGES = {
    (filters, backwards): Statement(_between(rows, position, backwards).limit(slot("limit")))
    for filters, (rows, _, position) in _WALKS.items()
    for backwards in (False, True)
}
# The first entry beyond a stretch.
_EDGES = {
    (filters, backwards): Statement(_between(entries, position, backwards).limit(1).offset(_STRETCH))
    for filters, (_, entries, position) in _WALKS.items()
    for backwards in (False, True)
}


def oldest(db: Session, caller: Caller, after: int, limit: int, **filters: str | int | None) -> list[Row]:
    return _page(db, caller, False, after, _NO_END, limit, filters)


def newest(db: Session, caller: Caller, before: int, limit: int, **filters: str | int | None) -> list[Row]:
    return _page(db, caller, True, 0, before, limit, filters)


def thread(db: Session, caller: Caller, turn: Row, after: int, limit: int) -> list[mail.Message]:
    """An agent sees the turns that it sent and those that it was sent."""
    root = turn["thread"] or turn["id"]
    rows = [messages.at(db, caller, root)] if root > after else []
    end = messages.last_position(db) + 1  # or a commit between the two sides could leave a gap
    for side in ("sender", "recipient") if caller.viewer else ("sender",):
        rows += _page(db, caller, False, after, end, limit, {"thread": root, side: caller.viewer})
    turns = {row["id"]: row for row in rows if row}
    return [messages.view(turns[position]) for position in sorted(turns)[:limit]]


def _page(
    db: Session,
    caller: Caller,
    backwards: bool,
    after: int,
    before: int,
    limit: int,
    filters: dict[str, str | int | None],
) -> list[Row]:
    indexed = {
        name for name, value in filters.items() if value is not None and (name, value) != ("type", "note")
    }
    fitting = [walk for walk in _WALKS if indexed.issuperset(walk)]
    walks = [walk for walk in fitting if not any(set(walk) < set(other) for other in fitting)]
    values = dict.fromkeys((*_IS, "recipient")) | filters | {"reader": caller.name, "viewer": caller.viewer}

    rows: list[Row] = []
    while True:
        span = {"after": after, "before": before}
        walk, edge = _sparsest(db, walks, backwards, values | span)
        stretch = span if edge is None else span | {"after" if backwards else "before": edge}
        rows += db.rows(_PAGES[walk, backwards], limit=limit - len(rows), **values, **stretch)
        if edge is None or len(rows) == limit:
            return rows
        after, before = (after, edge + 1) if backwards else (edge - 1, before)


def _sparsest(
    db: Session, walks: list[tuple[str, ...]], backwards: bool, values: dict[str, Any]
) -> tuple[tuple[str, ...], int | None]:
    """The walk whose next stretch reaches farthest, and its edge. None is the end."""
    edges: dict[tuple[str, ...], int] = {}
    for walk in walks:
        if len(walks) == 1 or (edge := db.value(_EDGES[walk, backwards], **values)) is None:
            return walk, None
        edges[walk] = edge
    return (min if backwards else max)(edges.items(), key=lambda each: each[1])
