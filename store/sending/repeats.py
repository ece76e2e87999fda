"""What a send that is repeated with its key gets: the first verdict, as it was given then."""

from ...rules import mail
from ...rules.authority import Caller
from ...rules.draft import Draft
from ...rules.link.outbox import Submission, from_draft
from ...rules.roster import OWN_RUN
from ...rules.states import DeliveryState
from ..agents import rejections
from ..db import request_keys
from ..db.sql import Session
from ..mail import deliveries, messages
from ..runs import runs


def first_state(recipient: str) -> DeliveryState:
    return "queued" if "@" in recipient else "host-stored"


def recall(db: Session, submission: Submission) -> mail.Sent | mail.Rejection | None:
    """Return the first verdict on the submission's key, if it was used before."""
    if not submission.key or not (
        first := request_keys.recall(db, submission.sender, submission.key, submission.content)
    ):
        return None
    if first["rejection"]:
        return rejections.by_id(db, first["rejection"])
    copies = deliveries.of_message(db, first["message"])
    return mail.Sent(
        messages.message_id(copies[0]),
        [
            mail.Delivery(row["id"], row["recipient"], first_state(row["recipient"]), row["warning"])
            for row in copies
        ],
    )


def recall_from(db: Session, caller: Caller, run: str, key: str, draft: Draft) -> mail.Sent | None:
    """Return what `recall` would, for a run that the caller can no longer send to."""
    if not (first := request_keys.find(db, caller.name, key)):
        return None
    meant = first["run"] if run in (OWN_RUN, runs.by_id(db, first["run"])["name"]) else run
    sent = recall(db, from_draft(caller.name, meant, key, draft))
    return sent if isinstance(sent, mail.Sent) else None
