"""Request keys: each sender's key has one content and one verdict, for good."""

from hashlib import sha256

from ..rules.refusal import Refusal, quote
from .models import Request
from .sql import Row, Session, Statement, Transaction, slot, slots

_FIND = Statement(Request.select().where(Request.sender == slot("sender"), Request.key == slot("key")))
_ADD = Statement(
    Request.insert(**slots("sender", "key", "content", "message", "rejection", "agent")).on_conflict_ignore()
)


def _hash(key: str) -> bytes:
    return sha256(key.encode()).digest()[:16]


def recall(db: Session, sender: str, key: str, content: bytes) -> Row | None:
    """The first verdict, if the key was used. Refuses other content under the same key."""
    found = db.row(_FIND, sender=sender, key=_hash(key))
    if found and found["content"] != content:
        raise Refusal(
            "key-reused",
            f"The request key {quote(key)} was already used with other content.",
            "Repeat the first request exactly, or use a new key.",
        )
    return found


def remember(
    tx: Transaction,
    sender: str,
    key: str,
    content: bytes,
    *,
    message: int | None = None,
    rejection: int | None = None,
    agent: str | None = None,
) -> None:
    """An earlier verdict on the key stands."""
    tx.insert(
        _ADD,
        sender=sender,
        key=_hash(key),
        content=content,
        message=message,
        rejection=rejection,
        agent=agent,
    )
