"""Rejections: the stored verdicts on outbox items that the hub refused (`host-rejected`)."""

import msgspec

from ...rules import mail
from ...rules.authority import Caller
from ...rules.link.outbox import Submission
from ...rules.link.wire import Item
from ...rules.refusal import Refusal
from ...rules.work.attachments import FILES_FULL
from ..db import audit, request_keys, topics
from ..db.models import Rejection
from ..db.sql import Row, Session, Statement, Transaction, given, slot, slots

_SHOWN = 16
# The rejections that are not final: they let the outbox move on. The key and the bytes may be sent again.
_FOR_NOW = ("recipient-full", FILES_FULL)

_MINE = Rejection.agent == slot("agent")
_OF_AGENT = Rejection.select().where(_MINE)
_BY_ID = Statement(Rejection.select().where(Rejection.id == slot("id")))
_BY_DIGEST = Statement(_OF_AGENT.where(Rejection.digest == slot("digest"), Rejection.code.not_in(_FOR_NOW)))
_BY_DIGESTS = Statement(_OF_AGENT.where(Rejection.digest.in_(given()), Rejection.code.in_(_FOR_NOW)))
_LATEST = Statement(_OF_AGENT.where(~Rejection.cleared).order_by(Rejection.id.desc()).limit(_SHOWN))
_UNSEEN = Statement(
    _OF_AGENT.where(~Rejection.cleared, ~Rejection.seen, Rejection.ts > slot("since")).order_by(Rejection.id)
)
_ADD = Statement(Rejection.insert(**slots("agent", "item", "key", "digest", "code", "message", "ts")))
_MARK_SEEN = Statement(Rejection.update(seen=1).where(_MINE, Rejection.digest.in_(given()), ~Rejection.seen))
_CLEAR = Statement(Rejection.update(cleared=1).where(_MINE, ~Rejection.cleared))


def _view(row: Row) -> mail.Rejection:
    return mail.Rejection(row["item"], row["key"], row["digest"], row["code"], row["message"], row["ts"])


def by_id(db: Session, rejection: int) -> mail.Rejection:
    return _view(db.one(_BY_ID, id=rejection))


def by_digest(db: Session, agent: str, digest: str) -> mail.Rejection | None:
    """Return the final rejection of these bytes."""
    found = db.row(_BY_DIGEST, agent=agent, digest=digest)
    return _view(found) if found else None


def for_now(db: Session, agent: str, items: list[Item]) -> dict[tuple[str, str], mail.Rejection]:
    """Return rejections for lack of room, by item and digest, so that an item offered again keeps its own."""
    rows = db.rows(_BY_DIGESTS, agent=agent, rows=msgspec.json.encode([item.digest for item in items]))
    return {(row["item"], row["digest"]): _view(row) for row in rows}


def latest(db: Session, agent: str) -> list[mail.Rejection]:
    return [_view(row) for row in reversed(db.rows(_LATEST, agent=agent))]


def unseen(db: Session, agent: str, since: str) -> list[mail.Rejection]:
    return [_view(row) for row in db.rows(_UNSEEN, agent=agent, since=since)]


def record(tx: Transaction, item: Item, submission: Submission, refusal: Refusal) -> mail.Rejection:
    agent, key = submission.sender, submission.key
    why = {"code": refusal.code, "message": refusal.message}
    rejection = tx.insert(_ADD, agent=agent, item=item.id, key=key, digest=item.digest, ts=tx.now, **why)
    if key and refusal.code not in _FOR_NOW:
        request_keys.remember(tx, request_keys.Use(agent, key, submission.content, rejection=rejection))
    return by_id(tx, rejection)


def mark_seen(tx: Transaction, agent: str, digests: list[str]) -> None:
    tx.change_all(_MARK_SEEN, digests, agent=agent)


def clear(tx: Transaction, caller: Caller, agent: str) -> int:
    """Stop counting and showing an agent's rejections. The rows stay: archival checks the spool by them."""
    if cleared := tx.change(_CLEAR, agent=agent):
        audit.record(tx, caller, "agent.clear-rejects", agent, f"{cleared:,} cleared")
        tx.topics.update((topics.grant(agent), topics.AGENTS))
    return cleared
