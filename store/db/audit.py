"""The log of what operators and agents did. An entry commits with its action, or not at all."""

import json

from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.records import AuditEntry
from .models import Audit
from .sql import Session, Statement, Transaction, slot, slots, unless_null

_ADD = Statement(Audit.insert(**slots("ts", "operator", "credential", "action", "target", "detail")))
_ABOUT = SQL("(SELECT value FROM json_each(:about))")
_FITTING = Audit.select().where(
    unless_null("about", Audit.operator.in_(_ABOUT) | Audit.target.in_(_ABOUT) | Audit.detail.in_(_ABOUT)),
    unless_null("action", fn.INSTR(Audit.action.concat("."), slot("action")) == 1),
)
_OLDEST = Statement(_FITTING.where(Audit.id > slot("cursor")).order_by(Audit.id).limit(slot("limit")))
_NEWEST = Statement(_FITTING.where(Audit.id < slot("cursor")).order_by(Audit.id.desc()).limit(slot("limit")))


def record(tx: Transaction, caller: Caller, action: str, target: str, detail: str | None = None) -> None:
    who = {"operator": caller.name, "credential": caller.credential}
    tx.insert(_ADD, ts=tx.now, action=action, target=target, detail=detail, **who)


def page(
    db: Session,
    cursor: int,
    limit: int,
    about: list[str] | None = None,
    action: str | None = None,
    *,
    backwards: bool = False,
) -> list[AuditEntry]:
    """Return the entries past an id. `action` is a whole one, such as `run.close`, or its first word."""
    filters = {"about": about and json.dumps(about), "action": f"{action}." if action else None}
    rows = db.rows(_NEWEST if backwards else _OLDEST, cursor=cursor, limit=limit, **filters)
    return [AuditEntry(**row) for row in rows]
