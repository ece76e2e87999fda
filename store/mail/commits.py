"""The commits of messages: the checks that a draft's must pass, and which commits each agent has."""

import msgspec

from ...rules.refusal import Refusal
from ...rules.work.code import no_repository
from ...rules.work.commits import MISSING_COMMIT, Commit
from ..db.models import Holding, Message, Repository
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from .messages import message_id

_LATEST_KNOWN = 64

_OF_AGENT = (Holding.run == slot("run")) & (Holding.agent == slot("agent"))
_THIS = _OF_AGENT & (Holding.hash == slot("hash"))
_BASE = Statement(Repository.select(Repository.base).where(Repository.run == slot("run")))
_LATEST = Statement(
    Holding.select(Holding.hash).where(_OF_AGENT).order_by(Holding.id.desc()).limit(_LATEST_KNOWN)
)
_SUPPLIED = Statement(Holding.select(Holding.commits).where(_THIS))
_ADD = Statement(Holding.insert(**slots("run", "agent", "hash")).on_conflict_ignore())
_SUPPLY = Statement(Holding.update(**slots("commits")).where(_THIS))
_SHOW = Statement(Message.update(**slots("commits")).where(Message.id == slot("message")))
_MAILED = Statement(
    Message.select(Message.sender, Message.seq, Message.commits)
    .where(Message.run == slot("run"), Message.commits.is_null(False))
    .order_by(Message.id)
)


def check(db: Session, run: Row, recipients: list[str]) -> None:
    """Refuse a commit that could not go even if it were here."""
    if remote := next((name for name in recipients if "@" in name), None):
        cause = f"{remote} is on a peer hub, and commits do not go to peers. Nothing was sent."
        raise Refusal("unsupported", cause, "Send to that address without the commit.")
    if not db.value(_BASE, run=run["id"]):
        raise no_repository(run["name"])


def known_to(db: Session, run: str, agent: str) -> list[str]:
    """Return the run's base, and the latest commits that an agent has supplied or was sent."""
    latest = [row["hash"] for row in db.rows(_LATEST, run=run, agent=agent)]
    return [*latest, base] if (base := db.value(_BASE, run=run)) else latest


def mailed(db: Session, run: str) -> dict[str, str]:
    """Return the commit of each of a run's messages that has one, by the message's id."""
    return {
        message_id(row): msgspec.json.decode(row["commits"], type=list[Commit])[0].id
        for row in db.rows(_MAILED, run=run)
    }


def supply(tx: Transaction, run: str, sender: str, commit: str, commits: list[Commit]) -> None:
    """Note that a sender has shown that it has a commit, which the run's repository now durably keeps."""
    tx.change(_ADD, run=run, agent=sender, hash=commit)
    tx.change(_SUPPLY, run=run, agent=sender, hash=commit, commits=msgspec.json.encode(commits).decode())


def is_supplied(db: Session, run: str, sender: str, commit: str) -> bool:
    return db.value(_SUPPLIED, run=run, agent=sender, hash=commit) is not None


def check_supplied(db: Session, run: str, sender: str, commit: str) -> None:
    if not is_supplied(db, run, sender, commit):
        cause = f"The hub does not have the commit {commit} from you, so nothing was sent."
        raise Refusal(MISSING_COMMIT, cause, "Send it with `runbus-agent send --commit`.")


def record(tx: Transaction, run: str, sender: str, message: int, commit: str, recipients: list[str]) -> None:
    """Give a stored message its commits, and let its recipients build on them."""
    tx.change(_SHOW, message=message, commits=tx.value(_SUPPLIED, run=run, agent=sender, hash=commit))
    for name in recipients:
        tx.change(_ADD, run=run, agent=name, hash=commit)
