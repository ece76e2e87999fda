"""Gaps: what an adoption could not recover. Each stays listed until its run is archived, or it is filled."""

from ..db import topics
from ..db.models import Gap, Node
from ..db.sql import Session, Statement, Transaction, slot, slots

_THIS = Gap.subject == slot("subject")
_NOTE = Statement(Gap.replace(**slots("node", "run", "subject", "text", "hash", "noted")))
_FIND = Statement(Gap.select(Gap.text, Gap.noted).where(_THIS))
_FILL = Statement(Gap.delete().where(_THIS))
_OF_NODE = Statement(Gap.select(Gap.text, Gap.noted).where(Gap.node == slot("node")).order_by(Gap.id))
_FORGET = Statement(Gap.delete().where(Gap.node == slot("node"), Gap.run.is_null()))
_DIVERGED = Statement(Node.select(Node.name).where(Node.state == "diverged"))
_FORGET_SENDS = Statement(Gap.delete().where(Gap.subject.startswith("sends ")))
_HASHES = Statement(Gap.select(Gap.hash).where(Gap.run == slot("run"), Gap.hash.is_null(False)))


def note(
    tx: Transaction, node: str, run: str | None, subject: str, text: str, hash: str | None = None
) -> None:
    noted = first["noted"] if (first := tx.row(_FIND, subject=subject)) else tx.now
    tx.change(_NOTE, node=node, run=run, subject=subject, text=text[:2000], hash=hash, noted=noted)


def is_open(db: Session, subject: str) -> bool:
    return bool(db.row(_FIND, subject=subject))


def fill(tx: Transaction, subject: str) -> None:
    tx.change(_FILL, subject=subject)


def of_node(db: Session, node: str, since: str) -> list[str]:
    """Return a node's gaps. Those that were found before `since` come last, each with its time."""
    rows = db.rows(_OF_NODE, node=node)
    return [text for text, noted in rows if noted >= since] + [
        f"Found on {noted[:10]} at {noted[11:16]} UTC: {text}" for text, noted in rows if noted < since
    ]


def holding_sends(db: Session, agent: str) -> str | None:
    """Return why an agent's send to an unknown name must wait, if a node may yet bring that name."""
    if is_open(db, f"sends {agent}") and (node := db.value(_DIVERGED)):
        return f"A recipient is unknown, and may be on {node}. It waits for `runbus node adopt {node}`."
    return None


def release_sends(tx: Transaction) -> None:
    """Have the sends that wait for a node tried again, now that one is adopted, lost or removed."""
    if not tx.value(_DIVERGED):
        tx.change(_FORGET_SENDS)
    tx.topics.add(topics.CAPACITY)


def forget_runless(tx: Transaction, node: str) -> None:
    """Forget a node's gaps that go with no run, before an adoption finds them anew."""
    tx.change(_FORGET, node=node)


def hashes(db: Session, run: str) -> set[str]:
    """Return the hashes of the files that a run's spools hold and the hub lacks."""
    return {row["hash"] for row in db.rows(_HASHES, run=run)}
