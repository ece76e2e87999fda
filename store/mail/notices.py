"""Notices: notes that the hub itself sends, as `runbus`.

A notice passes the hub's limits on mail, so that a full hub still says what has stopped. Each caller must
therefore bound its own: one for a question, say. Never call this inside an `AdmissionBatch`.
"""

import msgspec
from peewee import fn

from ...rules.body import encode_body
from ...rules.roster import HUB
from ..db import hub, topics
from ..db.models import Delivery, Message
from ..db.sql import Row, Statement, Transaction, slot, slots
from . import messages

# The subjects of notices that only inform. They can wait for the agent's next turn, so they are no concern.
OVERLAP = "Overlapping changes"
SHARED_WORKSPACE = "You share a workspace"
NEW_CHECK = "The run's check has changed"
ASIDES = (OVERLAP, SHARED_WORKSPACE, NEW_CHECK)

_LAST_SEQ = Statement(
    Message.select(fn.MAX(Message.seq)).where(Message.sender == HUB, Message.run == slot("run"))
)
_ADD = Statement(
    Message.insert(
        sender=HUB,
        type="note",
        **slots("run", "seq", "ts", "body", "audience", "subject", "reply_to", "thread", "uid"),
    )
)
_DELIVER = Statement(
    Delivery.insert(state="host-stored", **slots("message", "run", "recipient", "since", "wake"))
)


def send(
    tx: Transaction,
    run: str,
    to: str,
    subject: str,
    text: str,
    *,
    wake: str | None = None,
    about: Row | None = None,
) -> str:
    """Store a notice for a member or an operator, and return its id.

    `wake` is what `wakes.allow` gave, or None for the inbox. It joins the thread of the message `about`.
    """
    seq = max(tx.value(_LAST_SEQ, run=run) or 0, hub.facts(tx)["seq_floor"]) + 1
    message = tx.insert(
        _ADD,
        run=run,
        seq=seq,
        ts=tx.now,
        body=encode_body({"text": text}),
        audience=msgspec.json.encode([[to], []]).decode(),
        subject=subject,
        reply_to=about and messages.message_id(about),
        thread=about and (about["thread"] or about["id"]),
        uid=messages.new_uid(),
    )
    tx.insert(_DELIVER, message=message, run=run, recipient=to, since=tx.now, wake=wake)
    tx.topics.add(topics.mailbox(to))
    return f"{HUB}-{seq}"
