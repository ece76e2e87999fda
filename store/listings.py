"""Pages of messages in order, narrowed by run, sender, recipient and type.

A page walks one index, the first in `_WALKS` whose filters are given, and checks the others on its rows.
"""

from typing import Any

from peewee import fn

from ..rules.authority import Caller
from . import messages
from .models import Delivery, Message, Run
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
    ("sender", "type"): (_TYPED.where(_FROM), Message.id),
    ("sender",): (_FILTERED.where(_FROM), Message.id),
    ("type", "run"): (_TYPED.where(_IN_RUN), Message.id),
    ("type",): (_TYPED, Message.id),
    ("run",): (_FILTERED.where(_IN_RUN), Message.id),
    (): (_FILTERED, Message.id),
}
_BETWEEN = {
    filters: (query.where(position > slot("after"), position < slot("before")).limit(slot("limit")), position)
    for filters, (query, position) in _WALKS.items()
}
_OLDEST = {filters: Statement(query.order_by(position)) for filters, (query, position) in _BETWEEN.items()}
_NEWEST = {
    filters: Statement(query.order_by(position.desc())) for filters, (query, position) in _BETWEEN.items()
}
_ENDS = (fn.COALESCE(Message.select(end(Message.id)).where(_IN_RUN), 0) for end in (fn.MIN, fn.MAX))
_SPAN = Statement(Run.select(*_ENDS).where(Run.id == slot("run")))
_NO_END = 2**63 - 1


def oldest(db: Session, caller: Caller, after: int, limit: int, **filters: str | None) -> list[Row]:
    return _page(db, _OLDEST, caller, after, _NO_END, limit, filters)


def newest(db: Session, caller: Caller, before: int, limit: int, **filters: str | None) -> list[Row]:
    return _page(db, _NEWEST, caller, 0, before, limit, filters)


def _page(
    db: Session,
    statements: dict[tuple[str, ...], Statement],
    caller: Caller,
    after: int,
    before: int,
    limit: int,
    filters: dict[str, str | None],
) -> list[Row]:
    values = dict.fromkeys(("run", "sender", "recipient", "type")) | filters
    indexed = {
        name for name, value in values.items() if value is not None and (name, value) != ("type", "note")
    }
    walk = next(names for names in statements if indexed.issuperset(names))
    if "run" in indexed and "run" not in walk:  # pass over their mail from before and after the run
        first, last = db.row(_SPAN, run=values["run"]) or (0, 0)
        after, before = max(after, first - 1), min(before, last + 1)
    who = {"reader": caller.name, "viewer": caller.viewer}
    return db.rows(statements[walk], after=after, before=before, limit=limit, **who, **values)
