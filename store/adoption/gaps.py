"""Gaps: what an adoption could not recover. Each stays listed until its run is archived, or it is filled."""

from ..db.models import Gap
from ..db.sql import Session, Statement, Transaction, slot, slots

_THIS = Gap.subject == slot("subject")
_NOTE = Statement(Gap.replace(**slots("node", "run", "subject", "text", "hash")))
_FIND = Statement(Gap.select(Gap.id).where(_THIS))
_FILL = Statement(Gap.delete().where(_THIS))
_OF_NODE = Statement(Gap.select(Gap.text).where(Gap.node == slot("node")).order_by(Gap.id))
_FORGET = Statement(Gap.delete().where(Gap.node == slot("node"), Gap.run.is_null()))
_HASHES = Statement(Gap.select(Gap.hash).where(Gap.run == slot("run"), Gap.hash.is_null(False)))


def note(
    tx: Transaction, node: str, run: str | None, subject: str, text: str, hash: str | None = None
) -> None:
    tx.change(_NOTE, node=node, run=run, subject=subject, text=text[:2000], hash=hash)


def is_open(db: Session, subject: str) -> bool:
    return bool(db.row(_FIND, subject=subject))


def fill(tx: Transaction, subject: str) -> None:
    tx.change(_FILL, subject=subject)


def of_node(db: Session, node: str) -> list[str]:
    return [row["text"] for row in db.rows(_OF_NODE, node=node)]


def forget_runless(tx: Transaction, node: str) -> None:
    """Forget a node's gaps that go with no run, before an adoption finds them anew."""
    tx.change(_FORGET, node=node)


def hashes(db: Session, run: str) -> set[str]:
    """Return the hashes of the files that a run's spools hold and the hub lacks."""
    return {row["hash"] for row in db.rows(_HASHES, run=run)}
