"""The log of what operators and agents did. An entry commits with its action, or not at all.

An entry about a run goes with it into its archive. Those from the start of that archival on stay on the hub,
since the export may be written already.
"""

import json

from peewee import SQL, fn

from ...rules.authority import Caller
from ...rules.records import AuditEntry
from .models import Archive, Audit, Launch, Run
from .sql import Session, Statement, Transaction, slot, slots, unless_null

_FIELDS = ("ts", "operator", "credential", "action", "target", "detail")
_RUN = Run.select(Run.id).where(
    Run.id == fn.COALESCE(slot("run"), Launch.select(Launch.run).where(Launch.name == slot("agent"))),
    ~fn.EXISTS(Archive.select(SQL("1")).where(Archive.run == Run.id)),
)
_ADD = Statement(Audit.insert(run=_RUN, **slots(*_FIELDS)))
_ABOUT = SQL("(SELECT value FROM json_each(:about))")
_FITTING = Audit.select().where(
    unless_null("about", Audit.operator.in_(_ABOUT) | Audit.target.in_(_ABOUT) | Audit.detail.in_(_ABOUT)),
    unless_null("action", fn.INSTR(Audit.action.concat("."), slot("action")) == 1),
)
_OLDEST = Statement(_FITTING.where(Audit.id > slot("cursor")).order_by(Audit.id).limit(slot("limit")))
_NEWEST = Statement(_FITTING.where(Audit.id < slot("cursor")).order_by(Audit.id.desc()).limit(slot("limit")))


def record(
    tx: Transaction,
    caller: Caller,
    action: str,
    target: str,
    detail: str | None = None,
    *,
    run: str | None = None,
) -> None:
    """Add an entry. It needs no `run` if its target is the run, or one of its launched agents."""
    kind = action.partition(".")[0]
    about = {
        "run": target if kind in ("run", "landing") else run,
        "agent": target if kind == "agent" else None,
    }
    who = {"operator": caller.name, "credential": caller.credential}
    tx.insert(_ADD, ts=tx.now, action=action, target=target, detail=detail, **who, **about)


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
    return [AuditEntry(**{name: row[name] for name in ("id", *_FIELDS)}) for row in rows]
