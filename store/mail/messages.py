"""Reading messages. An agent sees only what it sent or was sent."""

import secrets
import time
from typing import Any

import msgspec
from peewee import JOIN

from ...rules import mail
from ...rules.authority import Caller
from ...rules.link.inventory import mail_hash
from ...rules.names import no_such_message, split_id
from ...rules.refusal import Refusal
from ...rules.work.attachments import Attachment
from ...rules.work.commits import Commit
from ..db.models import Delivery, Identity, Member, Message, Run, Sequence
from ..db.sql import Row, Session, Statement, opaque_slot, slot, unless_null

_COLUMNS = (
    Message,
    Run.name.alias("run_name"),
    Run.source,
    Member.label,
    Identity.kind,
    Identity.machine,
    Identity.address,
    Delivery.id.alias("delivery"),
    Delivery.state,
    Delivery.held_hash,
)
_SENDER_KINDS: dict[str, mail.SenderKind] = {
    "launched": "agent",
    "joined": "agent",
    "operator": "operator",
    "remote": "remote",
    "hub": "hub",
}
_MINE = (Delivery.message == Message.id) & (Delivery.recipient == slot("reader"))


def _with_sender(query: Any) -> Any:
    member = (Member.run == Message.run) & (Member.name == Message.sender)
    return (
        query.join_from(Message, Run, JOIN.LEFT_OUTER, on=Run.id == Message.run)
        .join_from(Message, Member, JOIN.LEFT_OUTER, on=member)
        .join_from(Message, Identity, JOIN.LEFT_OUTER, on=Identity.name == Message.sender)
    )


# Slots: `reader` is whose copy to show, and `viewer` confines the rows to an agent's own mail.
# A cancelled copy was withdrawn, so its recipient cannot see the message.
SEEN = _with_sender(Message.select(*_COLUMNS).join(Delivery, JOIN.LEFT_OUTER, on=_MINE)).where(
    unless_null("viewer", (Message.sender == slot("viewer")) | (Delivery.state != "cancelled"))
)
COPIES = _with_sender(Delivery.select(*_COLUMNS).join(Message, on=Message.id == Delivery.message)).where(
    Delivery.recipient == slot("reader")
)
_NUMBERED = SEEN.where(Message.sender == slot("sender"), Message.seq == slot("seq"))

_IN_RUN = Statement(_NUMBERED.where(Message.run == slot("run")))
_IN_ANY_RUN = Statement(_NUMBERED.where(Message.run.in_(Run.select(Run.id))))
_AT = Statement(SEEN.where(Message.id == slot("position")))
_PENDING = Statement(
    COPIES.where(~Delivery.resolved, Delivery.state == opaque_slot("state"), Delivery.message > slot("after"))
    .where(unless_null("sender", Message.sender == slot("sender")))
    .where(unless_null("run", Delivery.run == slot("run")))
    .order_by(Delivery.message)
    .limit(slot("limit"))
)
_WITH_UID = Statement(SEEN.where(Message.uid == slot("uid")))
_LAST = Statement(Sequence.select(Sequence.seq).where(Sequence.name == "message"))


def message_id(row: Row) -> str:
    return f"{row['sender']}-{row['seq']}"


def view(row: Row) -> mail.Message:
    to, cc = msgspec.json.decode(row["audience"])
    files = row["attachments"]
    commits = msgspec.json.decode(row["commits"], type=list[Commit]) if row["commits"] else []
    return mail.Message(
        id=message_id(row),
        run=row["run_name"],
        run_id=row["run"],
        agent=row["address"] or row["sender"],
        seq=row["seq"],
        ts=row["ts"],
        type=row["type"],
        body=msgspec.json.decode(row["body"]),
        to=to,
        cc=cc,
        subject=row["subject"],
        reply_to=row["reply_to"],
        label=row["label"],
        machine=row["machine"],
        position=row["id"],
        delivery=row["delivery"],
        # An imported file may name any sender, so the hub vouches for none.
        sender_kind=None if row["source"] else _SENDER_KINDS.get(row["kind"]),
        attachments=[Attachment(*each) for each in msgspec.json.decode(files)] if files else [],
        commit=commits[0].id if commits else None,
        commits=commits,
    )


def hash_held(row: Row) -> str:
    """Return the hash of a delivery as its node holds it."""
    return row["held_hash"] or mail_hash(vars(view(row)))


def find(db: Session, caller: Caller, run: str | None, message: str) -> Row:
    """Return a message by id. With no run, prefer one that was sent to the caller, unread first."""
    parts = split_id(message)
    statement = _IN_RUN if run else _IN_ANY_RUN
    found = parts and db.rows(
        statement, run=run, sender=parts[0], seq=parts[1], reader=caller.name, viewer=caller.viewer
    )
    if not found:
        raise no_such_message(message)
    unread = [row for row in found if row["state"] == "host-stored"]
    found = unread or [row for row in found if row["delivery"]] or found
    if len(found) > 1:
        runs = ", ".join(f"{row['run_name']} ({row['run']})" for row in found)
        raise Refusal("ambiguous", f"{message} is in several runs: {runs}.", "Name one with --run.")
    return found[0]


def at(db: Session, caller: Caller, position: int) -> Row | None:
    return db.row(_AT, position=position, reader=caller.name, viewer=caller.viewer)


def with_uid(db: Session, caller: Caller, uid: str) -> Row | None:
    return db.row(_WITH_UID, uid=uid, reader=caller.name, viewer=caller.viewer)


def parent(db: Session, caller: Caller, message: mail.Message) -> Row | None:
    """Return the message that this one replies or refers to, if the caller may see it."""
    try:
        return find(db, caller, message.run_id, str(message.reply_to or message.body.get("re") or ""))
    except Refusal:
        return None


def new_uid() -> str:
    """Return a random id that starts with the time, which keeps its index's writes together."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


def last_position(db: Session) -> int:
    """Return the last position given out, even if that message has been archived."""
    return db.value(_LAST) or 0


def pending(
    db: Session,
    reader: str,
    state: str,
    limit: int,
    *,
    after: int = 0,
    run: str | None = None,
    sender: str | None = None,
) -> list[mail.Message]:
    """Return the messages whose copy for `reader` is in an unresolved `state`, oldest first."""
    rows = db.rows(_PENDING, reader=reader, state=state, limit=limit, after=after, run=run, sender=sender)
    return [view(row) for row in rows]
