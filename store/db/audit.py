"""The log of what operators and agents did. An entry commits with its action, or not at all."""

from ...rules.authority import Caller
from ...rules.records import AuditEntry
from .models import Audit
from .sql import Session, Statement, Transaction, slot, slots

_ADD = Statement(Audit.insert(**slots("ts", "operator", "credential", "action", "target", "detail")))
_PAGE = Statement(Audit.select().where(Audit.id > slot("after")).order_by(Audit.id).limit(slot("limit")))


def record(tx: Transaction, caller: Caller, action: str, target: str, detail: str | None = None) -> None:
    who = {"operator": caller.name, "credential": caller.credential}
    tx.insert(_ADD, ts=tx.now, action=action, target=target, detail=detail, **who)


def page(db: Session, after: int, limit: int) -> list[AuditEntry]:
    return [AuditEntry(**row) for row in db.rows(_PAGE, after=after, limit=limit)]
