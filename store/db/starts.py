"""The controller's starts and the hub's logical clock, which tell whether a node has seen a newer state.

Each start has a random name, so what a copy does after it starts never passes for what the original did.
"""

import secrets

from peewee import fn

from ...rules.link.greeting import Mark
from .models import Sequence, Start
from .sql import Session, Statement, Transaction, slot, slots

_CLOCK = Statement(Sequence.select(fn.SUM(Sequence.seq)).where(Sequence.name.in_(["event", "audit"])))
_ADD = Statement(Start.insert(**slots("name", "clock")))
_CURRENT = Statement(Start.select(Start.name).order_by(Start.id.desc()).limit(1))
_FIND = Statement(Start.select(Start.id).where(Start.name == slot("name")))
_END = Statement(Start.select(Start.clock).where(Start.id > slot("id")).order_by(Start.id).limit(1))


def clock(db: Session) -> int:
    """Return the number of events and audit entries ever written. Whatever a node is told has made one."""
    return db.value(_CLOCK) or 0


def begin(tx: Transaction) -> None:
    """Record a start. Call it before anything else changes the hub."""
    tx.insert(_ADD, name=secrets.token_hex(8), clock=clock(tx))


def current(db: Session) -> str:
    return db.value(_CURRENT)


def is_known(db: Session, start: str) -> bool:
    return db.value(_FIND, name=start) is not None


def has_passed(db: Session, mark: Mark) -> bool:
    """Tell whether this hub has been through the moment that a node's mark names."""
    start = db.value(_FIND, name=mark.start)
    if start is None:
        return False
    end = db.value(_END, id=start)
    return mark.clock <= (clock(db) if end is None else end)
