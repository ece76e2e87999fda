"""The durable queue of mail for peers.

`doubt` counts the attempts that may have arrived. It rises before an attempt, and falls only once that is
known to have failed, so after a crash the delivery still counts as possibly delivered.
"""

from datetime import UTC, datetime, timedelta

import msgspec

from ...rules.activity import object_uri
from ...rules.authority import THE_OWNER, Caller
from ...rules.federation import Outgoing, PeerAttempt, Terms
from ...rules.refusal import Refusal
from ..agents import grants
from ..db import hub, topics
from ..db.models import Delivery, Outbound, Received
from ..db.sql import Row, Session, Statement, Transaction, given, slot, slots
from ..mail import deliveries, messages
from ..roster import credentials, identities, members
from . import peers

_BATCH = 64

_QUEUE = Outbound.select(Outbound, Delivery.message, Delivery.recipient, Delivery.since).join(
    Delivery, on=Delivery.id == Outbound.delivery
)
_OLDEST = Statement(
    _QUEUE.where(Outbound.peer == slot("peer"))
    .where(Delivery.recipient.not_in(given()))
    .order_by(Outbound.delivery)
    .limit(slot("limit"))
)
_THIS = Outbound.delivery == slot("delivery")
_FIND = Statement(_QUEUE.where(_THIS))
_ADD = Statement(Outbound.insert(**slots("delivery", "peer", "credential")))
_DOUBT = Statement(Outbound.update(doubt=Outbound.doubt + slot("by")).where(_THIS))
_PEERS_URI = Statement(
    Received.select(Received.uri).where(Received.message == slot("message"), Received.peer == slot("peer"))
)


def enqueue(tx: Transaction, caller: Caller, delivery: int, address: str) -> None:
    origin = peers.of_address(tx, address)["origin"]
    tx.insert(_ADD, delivery=delivery, peer=origin, credential=caller.credential)
    deliveries.explain(tx, delivery, _retry_note(tx.now, tx.terms))
    tx.topics.add(topics.peer(origin))


def claim(tx: Transaction, origin: str, backed_off: list[str]) -> list[Outgoing]:
    """Return the next mail to try, but for recipients that are `backed_off`.

    What may no longer go, or has run out of time, fails here with no request.
    """
    claimed: list[Outgoing] = []
    skipped, url = msgspec.json.encode(backed_off), hub.facts(tx)["public_url"]
    while not claimed and (rows := tx.rows(_OLDEST, peer=origin, rows=skipped, limit=_BATCH)):
        for row in rows:
            message = messages.at(tx, THE_OWNER, row["message"])
            assert message is not None
            try:
                deadline = _allowed_until(tx, origin, row, message["sender"])
            except Refusal as refusal:
                _fail(tx, row, refusal.message)
            else:
                tx.change(_DOUBT, delivery=row["delivery"], by=1)
                claimed.append(_outgoing(tx, url, origin, row, message, deadline.timestamp()))
    return claimed


def record_attempts(
    tx: Transaction, origin: str, attempts: dict[int, PeerAttempt | None], backed_off: list[str]
) -> None:
    """Record the attempts' results. None stands for a copy that was claimed and then not tried."""
    error, delivered = None, list[int]()
    for delivery, attempt in attempts.items():
        if attempt and attempt.result == "delivered":
            delivered.append(delivery)
            continue
        if not attempt or attempt.result != "uncertain":
            tx.change(_DOUBT, delivery=delivery, by=-1)
        if not attempt or not (row := tx.row(_FIND, delivery=delivery)):
            continue
        detail = (attempt.detail or "")[:500]
        if attempt.result == "refused":
            _fail(tx, row, detail)
        else:
            error = detail
            deliveries.explain(tx, delivery, f"{_retry_note(row['since'], tx.terms)}; the last try: {detail}")
    deliveries.move(tx, delivered, "delivered")
    if error or (any(attempts.values()) and not backed_off):  # the last error shows until all recover
        peers.explain(tx, origin, error)


def _deadline(since: str, terms: Terms) -> datetime:
    return datetime.fromisoformat(since) + timedelta(seconds=terms.retry_seconds)


def _retry_note(since: str, terms: Terms) -> str:
    end = _deadline(since, terms).isoformat(timespec="seconds")
    return f"the queue survives a restart; retries end at {end}"


def _allowed_until(tx: Transaction, origin: str, row: Row, sender: str) -> datetime:
    """Return the time until which the delivery may be tried. Refuse if it may not go now."""
    peers.permitted(tx, origin)
    if row["credential"] and not credentials.is_live(tx, row["credential"]):
        raise Refusal("forbidden", "The token that sent it was revoked.")
    member = members.find(tx, sender) if identities.get(tx, sender)["kind"] == "launched" else None
    if member and (lapse := grants.lapse(member)):
        raise lapse
    if (deadline := _deadline(row["since"], tx.terms)) <= datetime.now(UTC):
        last = peers.of_address(tx, row["recipient"])["detail"]
        raise Refusal(
            "timeout",
            f"{origin} did not take it within {tx.terms.retry_seconds:,} s.",
            f"The last try: {last}" if last else "",
        )
    return min(deadline, datetime.fromisoformat(member["expires"])) if member else deadline


def _fail(tx: Transaction, row: Row, why: str) -> None:
    doubt = " An earlier attempt may have arrived." if row["doubt"] else ""
    deliveries.move(tx, [row["delivery"]], "failed", why + doubt)


def _outgoing(db: Session, url: str, origin: str, row: Row, found: Row, deadline: float) -> Outgoing:
    message = messages.view(found)

    def uri(reference: str | None) -> str | None:
        """Return the URI for this peer. A third hub's message gets ours, which tells nothing of that hub."""
        if reference is None:
            return None
        earlier = messages.find(db, THE_OWNER, message.run_id, reference)
        received = db.row(_PEERS_URI, message=earlier["id"], peer=origin)
        return received["uri"] if received else object_uri(url, earlier["uid"])

    re = uri(message.body.get("re"))
    parent = uri(message.reply_to) or re
    return Outgoing(
        row["delivery"], url, origin, row["recipient"], found["uid"], message, parent, re, deadline
    )
