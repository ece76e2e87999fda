"""`host-rejected`: the durable verdict on an outbox item that can never be admitted."""

from ..rules import mail
from ..rules.outbox import Submission
from ..rules.refusal import Refusal
from ..rules.wire import Item
from . import keys
from .models import Rejection
from .sql import Row, Session, Statement, Transaction, slot, slots

_SHOWN = 16

_OF_AGENT = Rejection.select().where(Rejection.agent == slot("agent"))
_BY_ID = Statement(Rejection.select().where(Rejection.id == slot("id")))
_BY_DIGEST = Statement(_OF_AGENT.where(Rejection.digest == slot("digest")))
_LATEST = Statement(_OF_AGENT.order_by(Rejection.id.desc()).limit(_SHOWN))
_ADD = Statement(Rejection.insert(**slots("agent", "item", "key", "digest", "code", "message", "ts")))


def _view(row: Row) -> mail.Rejection:
    return mail.Rejection(row["item"], row["key"], row["digest"], row["code"], row["message"], row["ts"])


def by_id(db: Session, rejection: int) -> mail.Rejection:
    return _view(db.one(_BY_ID, id=rejection))


def by_digest(db: Session, agent: str, digest: str) -> mail.Rejection | None:
    found = db.row(_BY_DIGEST, agent=agent, digest=digest)
    return _view(found) if found else None


def latest(db: Session, agent: str) -> list[mail.Rejection]:
    return [_view(row) for row in reversed(db.rows(_LATEST, agent=agent))]


def record(tx: Transaction, item: Item, submission: Submission, refusal: Refusal) -> mail.Rejection:
    agent, key = submission.sender, submission.key
    why = {"code": refusal.code, "message": refusal.message}
    rejection = tx.insert(_ADD, agent=agent, item=item.id, key=key, digest=item.digest, ts=tx.now, **why)
    if key:
        keys.remember(tx, keys.Use(agent, key, submission.content, rejection=rejection))
    return by_id(tx, rejection)
