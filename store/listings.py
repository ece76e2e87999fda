"""Pages of messages in order, narrowed by run, sender, recipient and type.

A page walks the index of one filter, the first given in `_WALKS`, and checks the others on its rows.
"""

from typing import Any

from ..rules.authority import Caller
from . import messages
from .models import Delivery, Message
from .sql import Row, Session, Statement, slot, unless_null

_COPY = Delivery.alias()
_TO = (_COPY.message == Message.id) & (_COPY.recipient == slot("recipient"))
_IN_RUN, _FROM, _OF_TYPE = (getattr(Message, name) == slot(name) for name in ("run", "sender", "type"))
_FILTERED = messages.SEEN.where(
    unless_null("run", _IN_RUN), unless_null("sender", _FROM), unless_null("type", _OF_TYPE)
)
# Plain notes are spared the indexes by type, and SQLite uses those only if the query says so too.
_TYPED = _FILTERED.where(_OF_TYPE, Message.type != "note")
_WALKS: dict[tuple[str, ...], tuple[Any, Any]] = {
    ("recipient",): (_FILTERED.join_from(Message, _COPY, on=_TO), _COPY.message),
    ("sender",): (_FILTERED.where(_FROM), Message.id),
    ("type", "run"): (_TYPED.where(_IN_RUN), Message.id),
    ("type",): (_TYPED, Message.id),
    ("run",): (_FILTERED.where(_IN_RUN), Message.id),
    (): (_FILTERED, Message.id),
}
_OLDEST = {
    filters: Statement(query.where(position > slot("cursor")).order_by(position).limit(slot("limit")))
    for filters, (query, position) in _WALKS.items()
}
_NEWEST = {
    filters: Statement(query.where(position < slot("cursor")).order_by(position.desc()).limit(slot("limit")))
    for filters, (query, position) in _WALKS.items()
}


def oldest(db: Session, caller: Caller, after: int, limit: int, **filters: str | None) -> list[Row]:
    return _page(db, _OLDEST, caller, after, limit, filters)


def newest(db: Session, caller: Caller, before: int, limit: int, **filters: str | None) -> list[Row]:
    return _page(db, _NEWEST, caller, before, limit, filters)


def _page(
    db: Session,
    statements: dict[tuple[str, ...], Statement],
    caller: Caller,
    cursor: int,
    limit: int,
    filters: dict[str, str | None],
) -> list[Row]:
    values = dict.fromkeys(("run", "sender", "recipient", "type")) | filters
    indexed = {
        name for name, value in values.items() if value is not None and (name, value) != ("type", "note")
    }
    walk = next(names for names in statements if indexed.issuperset(names))
    who = {"reader": caller.name, "viewer": caller.viewer}
    return db.rows(statements[walk], cursor=cursor, limit=limit, **who, **values)
