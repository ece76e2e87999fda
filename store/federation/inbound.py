"""Mail from peers: whom it is for, what it refers to, and how much of the hub a peer may fill."""

from hashlib import sha256

from ...rules.activity import as_text, object_uri
from ...rules.authority import Caller
from ...rules.body import RANKABLE, TYPES
from ...rules.draft import MAX_SUBJECT, Draft
from ...rules.federation import Incoming, alias_of
from ...rules.refusal import Refusal, quote
from ...rules.states import RECEIVING
from ..db import hub, request_keys
from ..db.models import Received
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import backlog, deliveries, messages
from ..roster import credentials, identities, members
from ..runs import runs
from . import peers

_BY_URI = Statement(
    Received.select(Received.message).where(Received.uri == slot("uri"), Received.peer == slot("peer"))
)
_ADD = Statement(Received.insert(**slots("message", "peer", "uri")))


def request_key(incoming: Incoming) -> tuple[str, str]:
    """Return the sender and key under which an activity is stored once for each recipient.

    Nothing proves whose an activity's id is, so the actor is part of the key, and cannot use up another's.
    """
    return _key(incoming, incoming.sender, incoming.activity)


def is_stored(db: Session, incoming: Incoming) -> bool:
    """Tell whether the activity is stored, also under a key of format 1, which left the actor out."""
    keys = request_key(incoming), _key(incoming, incoming.activity)
    return any(request_keys.was_used(db, *key) for key in keys)


def _key(incoming: Incoming, *parts: str) -> tuple[str, str]:
    return f"peer:{incoming.origin}", sha256(" ".join([incoming.recipient, *parts]).encode()).hexdigest()


def run_of(db: Session, incoming: Incoming) -> str | None:
    """Return the recipient's run. For an operator, that is the open run of the parent message, or None."""
    name = incoming.recipient
    if (member := members.current(db, name)) and member["state"] in RECEIVING:
        return member["run"]
    if name not in credentials.recipients(db):
        raise Refusal("unknown-recipient", f"{quote(name)} takes no mail here.", "Check the name.")
    parent = _known(db, incoming, incoming.in_reply_to or incoming.re)
    return parent["run"] if parent and runs.by_id(db, parent["run"])["state"] == "open" else None


def prepare(tx: Transaction, run: str, incoming: Incoming) -> tuple[Draft, Row | None]:
    """Return the draft and its parent. A reference that means nothing here is dropped, and its text kept."""
    _check_share(tx, peers.of_address(tx, incoming.sender), run, incoming.recipient)
    parent, re = (_known(tx, incoming, uri, run) for uri in (incoming.in_reply_to, incoming.re))
    kind, body = incoming.type, incoming.body
    required, optional = TYPES[kind].required, TYPES[kind].optional
    if re and "re" in {*required, *optional} and (kind != "rank" or re["type"] in RANKABLE):
        body = {**body, "re": messages.message_id(re)}
    elif "re" in required:
        kind, body = "note", {"text": as_text(kind, body)}
    parent = parent or re
    subject = incoming.subject or None
    if subject and len(subject) > MAX_SUBJECT:
        subject = subject[: MAX_SUBJECT - 1] + "…"
    reply_to = messages.message_id(parent) if parent else None
    to, cc = ([], [incoming.recipient]) if incoming.copied else ([incoming.recipient], [])
    return Draft(kind, body, to, cc, subject, reply_to, "inbox"), parent


def record(tx: Transaction, incoming: Incoming, message: int) -> None:
    identities.add_remote(tx, alias_of(incoming.sender), incoming.sender)
    tx.insert(_ADD, message=message, peer=incoming.origin, uri=incoming.uri)


def _known(db: Session, incoming: Incoming, uri: str | None, run: str | None = None) -> Row | None:
    """Return the message with this URI, if both the remote sender and the recipient have seen it."""
    if uri is None:
        return None
    reader = Caller(incoming.recipient, "joined")
    own = object_uri(hub.facts(db)["public_url"], "")
    if uri.startswith(own):
        candidates = [messages.with_uid(db, reader, uri.removeprefix(own))]
    else:
        candidates = [
            messages.at(db, reader, row[0]) for row in db.rows(_BY_URI, uri=uri, peer=incoming.origin)
        ]
    for row in candidates:
        if row and run in (None, row["run"]):
            # A peer may answer under another case than the one that its name was typed in.
            copies = [copy["recipient"].lower() for copy in deliveries.of_message(db, row["id"])]
            if row["address"] == incoming.sender or incoming.sender.lower() in copies:
                return row
    return None


def _check_share(tx: Transaction, peer: Row, run: str, recipient: str) -> None:
    """Refuse if the peer has used its share, or the recipient is half full: the rest is for local mail."""
    shares = (("messages", "messages"), ("messages", "deliveries"), ("unresolved", "unresolved"))
    full = any(peer[used] + 1 > max(1, tx.terms.share * getattr(tx.limits, limit)) for used, limit in shares)
    waiting = backlog.unresolved(tx, run, [recipient])[recipient]
    if full or waiting >= max(1, tx.limits.unresolved_per_recipient // 2):
        raise Refusal("capacity", "This hub has no more room for your mail just now.", "Try again later.")
