"""Request keys of sends, launches and joins: each has one content and one verdict, for good."""

from typing import Any, NamedTuple

import msgspec
from peewee import JOIN, SQL, fn

from ...rules.link.inventory import key_hash
from ...rules.refusal import Refusal, quote
from .models import Member, Message, Request
from .sql import Row, Session, Statement, Transaction, cell, given, slot

# The run of the message or agent that the key made. It is NULL once that run has been archived.
_RUN: Any = fn.COALESCE(Message.run, Member.run)
_FIND = Statement(
    Request.select(Request, _RUN.alias("run"))
    .join_from(Request, Message, JOIN.LEFT_OUTER, on=Message.id == Request.message)
    .join_from(Request, Member, JOIN.LEFT_OUTER, on=Member.name == Request.agent)
    .where(Request.sender == slot("sender"), Request.key == slot("key"))
)
_SENT = Statement(Message.select(Message.sender, Message.seq).where(Message.id == slot("id")))

# JSON cannot hold bytes, so the hashes come joined in blobs, and row N takes the Nth of each.
_HASH = SQL("substr(:hashes, given.key * 16 + 1, 16)")
_CONTENT = SQL("substr(:contents, given.key * 32 + 1, 32)")
_ADD = Statement(
    Request.insert_from(
        given(_HASH, _CONTENT, *map(cell, range(4))),
        ["key", "content", "sender", "message", "rejection", "agent"],
    ).on_conflict_ignore()
)
_USED = Statement(
    given(SQL("given.key")).where(
        fn.EXISTS(Request.select(SQL("1")).where(Request.sender == SQL("given.value"), Request.key == _HASH))
    )
)


class Use(NamedTuple):
    """A key's first use: the SHA-256 of its content, and what it became."""

    sender: str
    key: str
    content: bytes
    message: int | None = None
    rejection: int | None = None
    agent: str | None = None


def unused(db: Session, keys: list[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return those of the (sender, key) pairs that have no verdict yet."""
    senders = msgspec.json.encode([sender for sender, _ in keys])
    used = db.rows(_USED, rows=senders, hashes=b"".join([key_hash(key) for _, key in keys]))
    return set(keys) - {keys[index] for (index,) in used}


def was_used(db: Session, sender: str, key: str) -> bool:
    return bool(db.row(_FIND, sender=sender, key=key_hash(key)))


def find(db: Session, sender: str, key: str) -> Row | None:
    """Return the key's first verdict, if any. Refuse if its run has been archived."""
    found = db.row(_FIND, sender=sender, key=key_hash(key))
    if found and not (found["run"] or found["rejection"]):
        cause = f"The request key {quote(key)} was used in a run that has since been archived."
        raise Refusal("archived", cause, "Nothing was done again. For new work, use a new key.")
    return found


def recall(db: Session, sender: str, key: str, content: bytes) -> Row | None:
    """Return the key's first verdict, if any. Refuse other content under the same key."""
    found = find(db, sender, key)
    if found and found["content"] != content:
        raise reused(key, _made(db, found))
    return found


def _made(db: Session, first: Row) -> str:
    """Say what a key's first use did."""
    if sent := db.row(_SENT, id=first["message"]):
        return f"An earlier try went through, and sent {sent['sender']}-{sent['seq']}."
    if first["agent"]:
        return f"An earlier try went through, and made the agent {first['agent']}."
    return "An earlier try was refused."


def reused(key: str, done: str = "An earlier try went through.") -> Refusal:
    cause = f"The request key {quote(key)} was already used with other content."
    return Refusal("key-reused", cause, "Repeat the first request exactly, or use a new key.", plain=done)


def remember(tx: Transaction, *uses: Use) -> None:
    """Store the verdicts, but leave any earlier one on the same key."""
    tx.change_all(
        _ADD,
        [(each.sender, each.message, each.rejection, each.agent) for each in uses],
        hashes=b"".join([key_hash(each.key) for each in uses]),
        contents=b"".join([each.content for each in uses]),
    )
