"""Names: issued once, never reused, and never equal to a label."""

from ..rules.naming import candidates
from ..rules.roster import Kind
from .models import Identity, Member
from .sql import Row, Session, Statement, Transaction, slot, slots

_FIND = Statement(Identity.select().where(Identity.name == slot("name")))
_LABELLED = Statement(Member.select(Member.name).where(Member.label == slot("label")))
_ADD = Statement(Identity.insert(**slots("name", "kind", "machine")))
_OPERATORS = Statement(Identity.select(Identity.name).where(Identity.kind == "operator"))


def find(db: Session, name: str) -> Row | None:
    return db.row(_FIND, name=name)


def is_free(db: Session, name: str) -> bool:
    return not find(db, name) and not db.row(_LABELLED, label=name)


def add(tx: Transaction, name: str, kind: Kind, machine: str | None = None) -> None:
    tx.insert(_ADD, name=name, kind=kind, machine=machine)


def issue(tx: Transaction, kind: Kind, machine: str | None) -> str:
    name = next(name for name in candidates() if is_free(tx, name))
    add(tx, name, kind, machine)
    return name


def operators(db: Session) -> list[str]:
    return [row["name"] for row in db.rows(_OPERATORS)]
