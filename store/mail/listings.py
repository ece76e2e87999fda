"""Pages of messages in order, narrowed by run, thread, sender, recipient and type.

A page reads one index, and checks the other filters on its rows. Where several indexes fit, it goes a chunk
at a time, each in the index that has fewest entries there. So it costs what its rarest filter does, where any
fixed index could mean reading all of a busy sender's or recipient's mail.
"""

from itertools import product
from typing import Any

from peewee import SQL, fn

from ...rules import mail
from ...rules.authority import Caller
from ..db.models import Delivery, Message
from ..db.sql import Row, Session, Statement, slot, unless_null
from . import messages

_CHUNK = 128
_NO_END = 2**63 - 1

_COPY = Delivery.alias()
_IS = {name: getattr(Message, name) == slot(name) for name in ("run", "thread", "sender", "type")}
_TO = _COPY.recipient == slot("recipient")
_FILTERED = messages.SEEN.where(*(unless_null(name, test) for name, test in _IS.items()))
_ADDRESSED = unless_null(
    "recipient", fn.EXISTS(_COPY.select(SQL("1")).where(_COPY.message == Message.id, _TO))
)


def _queries(index: tuple[str, ...], backwards: bool) -> list[Any]:
    """Return two queries along an index, from `after` to `before`: matching messages, and all positions."""
    if index == ("recipient",):
        position, entries = _COPY.message, _COPY.select(_COPY.message).where(_TO)
        rows = _FILTERED.join_from(Message, _COPY, on=(_COPY.message == Message.id) & _TO)
    else:
        # The indexes by type leave notes out, and SQLite uses them only if the query does too.
        keys = [_IS[name] for name in index] + [Message.type != "note"] * ("type" in index)
        position, entries = Message.id, Message.select(Message.id).where(SQL("1"), *keys)
        rows = _FILTERED.where(_ADDRESSED, *keys)
    between = (position > slot("after")) & (position < slot("before"))
    order = position.desc() if backwards else position
    return [query.where(between).order_by(order) for query in (rows, entries)]


_INDEXES: list[tuple[str, ...]] = [
    *[("thread",), ("recipient",), ("sender", "type"), ("sender",)],
    *[("type", "run"), ("type",), ("run",), ()],
]
_PAGES = {way: Statement(_queries(*way)[0].limit(slot("limit"))) for way in product(_INDEXES, (False, True))}
# How far the next `_CHUNK` entries of each index reach.
_EDGES = {way: Statement(_queries(*way)[1].limit(1).offset(_CHUNK)) for way in _PAGES}


def oldest(db: Session, caller: Caller, after: int, limit: int, **filters: str | int | None) -> list[Row]:
    return _page(db, caller, (after, _NO_END), limit, filters, backwards=False)


def newest(db: Session, caller: Caller, before: int, limit: int, **filters: str | int | None) -> list[Row]:
    return _page(db, caller, (0, before), limit, filters, backwards=True)


def thread(db: Session, caller: Caller, turn: Row, after: int, limit: int) -> list[mail.Message]:
    """Return a page of the thread that `turn` is in. An agent sees only what it sent or was sent."""
    root = turn["thread"] or turn["id"]
    rows = [messages.at(db, caller, root)] if root > after else []
    end = messages.last_position(db) + 1  # or a commit between the two sides could leave a gap
    for side in ("sender", "recipient") if caller.viewer else ("sender",):
        rows += _page(db, caller, (after, end), limit, {"thread": root, side: caller.viewer}, backwards=False)
    turns = {row["id"]: row for row in rows if row}
    return [messages.view(turns[position]) for position in sorted(turns)[:limit]]


def _page(
    db: Session,
    caller: Caller,
    span: tuple[int, int],
    limit: int,
    filters: dict[str, Any],
    *,
    backwards: bool,
) -> list[Row]:
    usable = {
        name for name, value in filters.items() if value is not None and (name, value) != ("type", "note")
    }
    fitting = [index for index in _INDEXES if usable.issuperset(index)]
    indexes = [index for index in fitting if not any(set(index) < set(other) for other in fitting)]
    values = dict.fromkeys((*_IS, "recipient")) | filters | {"reader": caller.name, "viewer": caller.viewer}
    values["after"], values["before"] = span

    rows: list[Row] = []
    while True:
        index, edge = _sparsest(db, indexes, backwards, values)
        chunk = values if edge is None else values | {"after" if backwards else "before": edge}
        rows += db.rows(_PAGES[index, backwards], limit=limit - len(rows), **chunk)
        if edge is None or len(rows) == limit:
            return rows
        values |= {"before": edge + 1} if backwards else {"after": edge - 1}


def _sparsest(
    db: Session, indexes: list[tuple[str, ...]], backwards: bool, values: dict[str, Any]
) -> tuple[tuple[str, ...], int | None]:
    """Return the index whose next chunk reaches farthest, and the position beyond it, or None for the end."""
    edges: dict[tuple[str, ...], int] = {}
    for index in indexes:
        if len(indexes) == 1 or (edge := db.value(_EDGES[index, backwards], **values)) is None:
            return index, None
        edges[index] = edge
    return (min if backwards else max)(edges.items(), key=lambda each: each[1])
