"""Admitting messages to a run, inside the store's transaction.

The order of checks is: key, rules, capacity, and only then `seq`. Every check comes before the first
write, so a repeat or a refusal leaves no trace and no gap.
"""

from dataclasses import dataclass, field, replace

import msgspec
from peewee import fn

from ..rules import mail
from ..rules.authority import Caller, grant_problem
from ..rules.body import encode_body, with_id
from ..rules.draft import Draft, answered, check_draft
from ..rules.federation import Incoming, alias_of
from ..rules.limits import hub_full, recipient_full
from ..rules.outbox import Submission, from_draft
from ..rules.records import Preview
from ..rules.refusal import Refusal
from ..rules.roster import OWN_RUN
from ..rules.states import FINAL, DeliveryState
from ..rules.wire import Item, Verdict
from . import (
    audit,
    deliveries,
    hub,
    identities,
    inbound,
    keys,
    members,
    messages,
    outbound,
    rejections,
    runs,
    search,
    topics,
    wakes,
)
from .addressing import Addressed, Addressing, confirmation, load_roster
from .models import Delivery, Message
from .sql import Row, Session, Statement, Transaction, slot, slots

# These can pass, so an outbox item waits on them instead of being rejected.
_PASSING = ("capacity", "grant-expired", "grant-revoked")

_LAST_SEQ = Statement(
    Message.select(fn.MAX(Message.seq)).where(Message.sender == slot("sender"), Message.run == slot("run"))
)
ADD_MESSAGE = Statement(
    Message.insert(
        **slots(
            "run", "sender", "seq", "ts", "type", "body", "audience", "subject", "reply_to", "thread", "uid"
        )
    )
)
_ADD_DELIVERY = Statement(Delivery.insert(**slots("message", "run", "recipient", "state", "since", "wake")))


@dataclass(frozen=True)
class Ledger:
    """What a run actor keeps between batches: members by name and label, and each sender's last `seq`."""

    version: int = -1
    roster: dict[str, Row] = field(default_factory=dict[str, Row])
    counters: dict[str, int] = field(default_factory=dict[str, int])


@dataclass(frozen=True)
class Published:
    """The verdicts on an outbox's first items. `waiting` says what holds up the rest."""

    verdicts: list[Verdict]
    waiting: Refusal | None = None


def _first_state(recipient: str) -> DeliveryState:
    return "queued" if "@" in recipient else "host-stored"


def recall(db: Session, submission: Submission) -> mail.Sent | mail.Rejection | None:
    """The first verdict on a request key that was used before."""
    if not submission.key or not (
        first := keys.recall(db, submission.sender, submission.key, submission.content)
    ):
        return None
    if first["rejection"]:
        return rejections.by_id(db, first["rejection"])
    copies = deliveries.of_message(db, first["message"])
    return mail.Sent(
        messages.message_id(copies[0]),
        [mail.Delivery(row["id"], row["recipient"], _first_state(row["recipient"])) for row in copies],
    )


def recall_from(db: Session, caller: Caller, run: str, key: str, draft: Draft) -> mail.Sent | None:
    """`recall`, for a run that the caller can no longer send to."""
    if not (first := keys.find(db, caller.name, key)):
        return None
    meant = first["run"] if run in (OWN_RUN, runs.by_id(db, first["run"])["name"]) else run
    sent = recall(db, from_draft(caller.name, meant, key, draft))
    return sent if isinstance(sent, mail.Sent) else None


class Batch:
    """The admissions of one transaction. Its `ledger` is true only once that has committed."""

    def __init__(self, tx: Transaction, run: str, before: Ledger) -> None:
        self._tx = tx
        self._run = runs.by_id(tx, run)
        roster = before.roster if before.version == self._run["roster"] else load_roster(tx, run)
        self._addressing = Addressing(tx, self._run, roster)
        self.ledger = Ledger(self._run["roster"], roster, dict(before.counters))
        self._used: dict[str, int] = dict(hub.facts(tx))
        self._unresolved: dict[str, int] = {}

    def send(self, caller: Caller, submission: Submission, confirmed: str | None) -> mail.Sent:
        first = recall(self._tx, submission)
        return first if isinstance(first, mail.Sent) else self._admit(caller, submission, confirmed)

    def send_many(self, caller: Caller, submissions: list[Submission]) -> list[mail.Sent | Refusal]:
        verdicts: list[mail.Sent | Refusal] = []
        for submission in submissions:
            try:
                verdicts.append(self.send(caller, submission, None))
            except Refusal as refusal:
                verdicts.append(refusal)
        return verdicts

    def preview(self, caller: Caller, submission: Submission) -> Preview:
        """A key that was used shows its first message, which a send with it will return."""
        tx, run = self._tx, self._run["id"]
        if isinstance(first := recall(tx, submission), mail.Sent):
            shown = messages.view(messages.find(tx, caller, run, first.id))
            addressed = Addressed(shown.to, shown.cc, [], None, shown.subject)
        else:
            shown, addressed = self._address(caller, submission)
        to, cc = ([members.view(members.find(tx, name, run)) for name in names] for names in addressed[:2])
        sealed = confirmation(submission, addressed)
        return Preview(submission.key or "", sealed, run, to, cc, shown.type, addressed.subject, shown.body)

    def publish(self, agent: str, items: list[tuple[Item, Submission]]) -> Published:
        """An agent's order is kept: nothing overtakes an item that waits."""
        verdicts: list[Verdict] = []
        for item, submission in items:
            try:
                outcome = self._judge(self.ledger.roster[agent], item, submission)
            except Refusal as waiting:
                return Published(verdicts, waiting)
            if isinstance(outcome, mail.Sent):
                verdicts.append(Verdict(item.id, item.digest, sent=outcome))
            else:
                verdicts.append(
                    Verdict(item.id, item.digest, rejection=replace(outcome, id=item.id, digest=item.digest))
                )
        return Published(verdicts)

    def _judge(self, member: Row, item: Item, submission: Submission) -> mail.Sent | mail.Rejection:
        """Raises only what the item must wait for."""
        tx, agent = self._tx, member["name"]
        if member["state"] in FINAL:
            raise Refusal("agent-gone", f"{agent} is {member['state']}, and publishes nothing more.")
        lapse = grant_problem(agent, member["expires"], member["revoked"], tx.now)
        try:
            if first := recall(tx, submission):
                return first
            if lapse:
                raise lapse
            return self._admit(Caller(agent, "launched", run=member["run"]), submission)
        except Refusal as refusal:
            if earlier := rejections.by_digest(tx, agent, item.digest):
                return earlier
            if not member["reject_waiting"]:
                if lapse or refusal.code in _PASSING:
                    raise lapse or refusal from None
                if identities.get(tx, agent)["rejects"] >= tx.limits.rejects:
                    raise hub_full(tx.limits, "rejects") from None
            return rejections.record(tx, item, submission, refusal)

    def _address(self, caller: Caller, submission: Submission) -> tuple[Draft, Addressed]:
        runs.check_open(self._run)
        if submission.draft is None:
            raise submission.problem or AssertionError("a submission has a draft or a problem")
        return submission.draft, self._addressing.resolve(caller, submission.draft)

    def receive(self, incoming: Incoming) -> None:
        """Mail from a peer. An activity that was stored before is not stored again."""
        tx, (asker, key) = self._tx, inbound.request_key(incoming)
        if keys.was_used(tx, asker, key):
            return
        if self._run["state"] != "open" or inbound.run_of(tx, incoming) not in (None, self._run["id"]):
            raise Refusal("unavailable", "The recipient is changing runs.", "Try again.")
        draft, parent = inbound.prepare(tx, self._run["id"], incoming)
        check_draft(draft)
        sender = Caller(alias_of(incoming.sender), "remote")
        message, _ = self._store(sender, draft, Addressed(draft.to, draft.cc, [], parent, draft.subject))
        inbound.record(tx, incoming, message)
        keys.remember(tx, asker, key, b"", message=message)

    def _admit(self, caller: Caller, submission: Submission, confirmed: str | None = None) -> mail.Sent:
        tx = self._tx
        draft, addressed = self._address(caller, submission)
        if addressed.woken and caller.is_operator and confirmed != confirmation(submission, addressed):
            cause = "An operator's direct send needs the confirmation from a preview of this very message."
            raise Refusal("unconfirmed", cause, "Preview it with the same key, check it, and send again.")
        message, sent = self._store(caller, draft, addressed)
        keys.remember(tx, caller.name, submission.key or "", submission.content, message=message)
        if addressed.parent and answered(draft):
            deliveries.mark_read(tx, caller, addressed.parent)
        if addressed.woken:
            audit.record(tx, caller, "send.direct", sent.id, ", ".join(addressed.woken))
        return sent

    def _store(self, caller: Caller, draft: Draft, addressed: Addressed) -> tuple[int, mail.Sent]:
        tx, sender = self._tx, caller.name
        to, cc, woken, parent, subject = addressed
        seq = self._last_seq(sender) + 1
        message_id = f"{sender}-{seq}"
        body = encode_body(with_id(draft.type, draft.body, message_id))
        self._take_room(to + cc)

        self.ledger.counters[sender] = seq
        message = tx.insert(
            ADD_MESSAGE,
            run=self._run["id"],
            sender=sender,
            seq=seq,
            ts=tx.now,
            type=draft.type,
            body=body,
            audience=msgspec.json.encode((to, cc)).decode(),
            subject=subject,
            reply_to=draft.reply_to,
            thread=(parent["thread"] or parent["id"]) if parent else None,
            uid=messages.new_uid(),
        )
        if message % search.MOST_BEHIND == 0:
            search.catch_up(tx)
        return message, mail.Sent(
            message_id, [self._deliver(caller, message, name, name in woken) for name in to + cc]
        )

    def _deliver(self, caller: Caller, message: int, name: str, direct: bool) -> mail.Delivery:
        tx, run, state = self._tx, self._run["id"], _first_state(name)
        wake = wakes.allow(tx, run, by_operator=caller.is_operator) if direct else None
        if state == "queued":
            identities.add_remote(tx, name, name)
        delivery = tx.insert(
            _ADD_DELIVERY, message=message, run=run, recipient=name, state=state, since=tx.now, wake=wake
        )
        if state == "queued":
            outbound.enqueue(tx, caller, delivery, name)
        else:
            tx.topics.add(topics.mailbox(name))
        return mail.Delivery(delivery, name, state)

    def _take_room(self, recipients: list[str]) -> None:
        limits = self._tx.limits
        for name in recipients:
            if name not in self._unresolved:
                known = identities.find(self._tx, name)
                self._unresolved[name] = known["unresolved"] if known else 0
            if self._unresolved[name] >= limits.unresolved_per_recipient:
                raise recipient_full(limits, name)
        needs = {"messages": 1, "deliveries": len(recipients), "unresolved": len(recipients)}
        for limit, need in needs.items():
            if self._used[limit] + need > getattr(limits, limit):
                raise hub_full(limits, limit)
        for limit, need in needs.items():
            self._used[limit] += need
        for name in recipients:
            self._unresolved[name] += 1

    def _last_seq(self, sender: str) -> int:
        return (
            self.ledger.counters.get(sender)
            or self._tx.value(_LAST_SEQ, sender=sender, run=self._run["id"])
            or 0
        )
