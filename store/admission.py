"""Admitting messages to a run, inside the store's transaction.

The order of checks is: key, rules, capacity, and only then `seq`. Every check comes before the first
write, so a repeat or a refusal leaves no trace and no gap.
"""

from dataclasses import dataclass, field, replace

import msgspec
from peewee import fn

from ..rules import mail
from ..rules.authority import Caller, grant_problem
from ..rules.body import RANKABLE, encode_body, with_id
from ..rules.draft import Draft, answered
from ..rules.limits import hub_full, recipient_full
from ..rules.names import suggest
from ..rules.outbox import Submission
from ..rules.refusal import Refusal, quote
from ..rules.states import RECEIVING
from ..rules.wire import Item, Verdict
from . import deliveries, hub, identities, keys, members, messages, rejections, runs, topics
from .models import Delivery, Message
from .sql import Row, Session, Statement, Transaction, slot, slots

# These can pass, so an outbox item waits on them instead of being rejected.
_PASSING = ("capacity", "grant-expired", "grant-revoked")

_LAST_SEQ = Statement(
    Message.select(fn.MAX(Message.seq)).where(Message.sender == slot("sender"), Message.run == slot("run"))
)
_ADD_MESSAGE = Statement(
    Message.insert(
        **slots("run", "sender", "seq", "ts", "type", "body", "audience", "subject", "reply_to", "thread")
    )
)
_ADD_DELIVERY = Statement(
    Delivery.insert(state="host-stored", **slots("message", "run", "recipient", "since"))
)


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
        [mail.Delivery(row["id"], row["recipient"], "host-stored") for row in copies],
    )


class Batch:
    """The admissions of one transaction. Its `ledger` is true only once that has committed."""

    def __init__(self, tx: Transaction, run: str, before: Ledger) -> None:
        self._tx = tx
        self._run = runs.by_id(tx, run)
        roster = before.roster
        if before.version != self._run["roster"]:
            rows = members.rows_of_run(tx, run)
            roster = {name: row for row in rows for name in (row["name"], row["label"]) if name}
        self.ledger = Ledger(self._run["roster"], roster, dict(before.counters))
        self._used: dict[str, int] = dict(hub.facts(tx))
        self._unresolved: dict[str, int] = {}

    def send(self, caller: Caller, submission: Submission) -> mail.Sent:
        first = recall(self._tx, submission)
        return first if isinstance(first, mail.Sent) else self._admit(caller, submission)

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
                if self._identity(agent)["rejects"] >= tx.limits.rejects:
                    raise hub_full(tx.limits, "rejects") from None
            return rejections.record(tx, item, submission, refusal)

    def _admit(self, caller: Caller, submission: Submission) -> mail.Sent:
        tx, run, sender = self._tx, self._run["id"], caller.name
        runs.check_open(self._run)
        if caller.kind == "joined" and self.ledger.roster[sender]["state"] == "left":
            raise Refusal("unknown-run", "You have left this run.", "See `runbus-agent whoami`.")
        draft = submission.draft
        if draft is None or submission.key is None:
            raise submission.problem or AssertionError("a submission has a draft or a problem")
        parent = self._parent(caller, draft)
        to, cc = self._audience(sender, draft, parent)
        seq = self._last_seq(sender) + 1
        body = encode_body(with_id(draft.type, draft.body, f"{sender}-{seq}"))
        self._take_room(to + cc)

        self.ledger.counters[sender] = seq
        message = tx.insert(
            _ADD_MESSAGE,
            run=run,
            sender=sender,
            seq=seq,
            ts=tx.now,
            type=draft.type,
            body=body,
            audience=msgspec.json.encode((to, cc)).decode(),
            subject=draft.subject or (parent["subject"] if parent and draft.reply_to else None),
            reply_to=draft.reply_to,
            thread=(parent["thread"] or parent["id"]) if parent else None,
        )
        keys.remember(tx, sender, submission.key, submission.content, message=message)
        if parent and answered(draft):
            deliveries.mark_read(tx, caller, parent)
        return mail.Sent(f"{sender}-{seq}", [self._deliver(message, name) for name in to + cc])

    def _deliver(self, message: int, name: str) -> mail.Delivery:
        tx = self._tx
        tx.topics.add(topics.mailbox(name))
        delivery = tx.insert(
            _ADD_DELIVERY, message=message, run=self._run["id"], recipient=name, since=tx.now
        )
        return mail.Delivery(delivery, name, "host-stored")

    def _parent(self, caller: Caller, draft: Draft) -> Row | None:
        """Check both references. The thread follows `reply_to`, and else `re`."""
        parent = None
        if (re := draft.body.get("re")) is not None:
            parent = messages.find(self._tx, caller, self._run["id"], re)
            if draft.type == "rank" and parent["type"] not in RANKABLE:
                raise Refusal(
                    "invalid", f"{re} is a {parent['type']}.", "A rank names a finding or a handoff."
                )
        if draft.reply_to not in (None, re):
            parent = messages.find(self._tx, caller, self._run["id"], draft.reply_to or "")
        return parent

    def _audience(self, sender: str, draft: Draft, parent: Row | None) -> tuple[list[str], list[str]]:
        """Names only, each once."""
        written = draft.to
        if parent and not written and draft.reply_to:
            written = messages.view(parent).to if parent["sender"] == sender else [parent["sender"]]
        to = list(dict.fromkeys(map(self._recipient, written)))
        cc = [name for name in dict.fromkeys(map(self._recipient, draft.cc)) if name not in to]
        if not to and not cc:
            raise Refusal("invalid", "The message has no recipient.", "Name one in `to`.")
        if draft.mode == "direct":
            cause = f"{(to + cc)[0]} has no adapter, so nothing can be handed to its runtime."
            raise Refusal("no-adapter", cause, "Send it to the inbox instead.")
        return to, cc

    def _recipient(self, written: str) -> str:
        if member := self.ledger.roster.get(written):
            if member["state"] not in RECEIVING:
                cause = f"{written} is {member['state']} and takes no more mail."
                raise Refusal("recipient-gone", cause, "Nothing was sent; leave them out.")
            return member["name"]
        operators = identities.operators(self._tx)
        if written in operators:
            return written
        present = [name for name, member in self.ledger.roster.items() if member["state"] in RECEIVING]
        raise Refusal(
            "unknown-recipient",
            f"{quote(written)} is not in the run {self._run['name']}, so nothing was sent.",
            suggest(written, present + operators, f"Here are: {', '.join((operators + present)[:20])}."),
        )

    def _take_room(self, recipients: list[str]) -> None:
        limits = self._tx.limits
        for name in recipients:
            if name not in self._unresolved:
                self._unresolved[name] = self._identity(name)["unresolved"]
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

    def _identity(self, name: str) -> Row:
        found = identities.find(self._tx, name)
        assert found is not None
        return found

    def _last_seq(self, sender: str) -> int:
        return (
            self.ledger.counters.get(sender)
            or self._tx.value(_LAST_SEQ, sender=sender, run=self._run["id"])
            or 0
        )
