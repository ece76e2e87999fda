"""Admitting messages to a run, inside the store's transaction.

The order of checks is: key, rules, capacity, and only then `seq`. Every check comes before the first
write, so a repeat or a refusal leaves no trace and no gap.
"""

from dataclasses import dataclass, field, replace

from peewee import fn

from ...rules import mail
from ...rules.authority import Caller
from ...rules.body import encode_body, with_id
from ...rules.draft import Draft, answered, check_draft
from ...rules.federation import Incoming, alias_of
from ...rules.limits import hub_full
from ...rules.link.outbox import Submission
from ...rules.link.wire import Item, Verdict
from ...rules.records import Preview
from ...rules.refusal import Refusal
from ...rules.states import FINAL
from ...rules.text.phrases import being
from ...rules.work.attachments import MISSING, Attachment, as_rows
from ...rules.work.commits import MISSING_COMMIT
from ..agents import grants, rejections
from ..db import audit, hub, request_keys, topics
from ..db.models import Message
from ..db.sql import Row, Statement, Transaction, slot
from ..federation import inbound, outbound
from ..mail import attachments, commits, deliveries, messages, wakes
from ..roster import gaps, identities, member_views, members
from ..runs import runs
from . import repeats
from .addressing import Addressed, Addressing, confirmation, load_roster
from .capacity import Capacity
from .insert_buffer import InsertBuffer
from .warnings import Warnings

# An outbox item waits out these refusals instead of being rejected.
_TEMPORARY = ("capacity", "storage")

_LAST_SEQ = Statement(
    Message.select(fn.MAX(Message.seq)).where(Message.sender == slot("sender"), Message.run == slot("run"))
)


@dataclass(frozen=True)
class Ledger:
    """What a run actor keeps between batches: members by name and label, and each sender's last `seq`.

    `conditions` are what `Warnings` has read, and hold while the hub's count of that name is unchanged.
    """

    version: int = -1
    roster: dict[str, Row] = field(default_factory=dict[str, Row])
    counters: dict[str, int] = field(default_factory=dict[str, int])
    conditions_version: int = -1
    conditions: dict[str, Row] = field(default_factory=dict[str, Row])


@dataclass(frozen=True)
class Published:
    """The verdicts on an outbox's first items. `waiting` says what holds up the rest.

    If the next item lacks only the bytes of its files, `missing` lists them. If it lacks only its commit,
    that is `commit`.
    """

    verdicts: list[Verdict]
    waiting: Refusal | None = None
    missing: list[Attachment] = field(default_factory=list[Attachment])
    commit: str | None = None


class AdmissionBatch:
    """The admissions of one transaction. End with `write`; `ledger` is valid once that has committed."""

    def __init__(self, tx: Transaction, run: str, before: Ledger) -> None:
        self._tx = tx
        self._run = runs.by_id(tx, run)
        roster = before.roster if before.version == self._run["roster"] else load_roster(tx, run)
        self._addressing = Addressing(tx, self._run, roster)
        facts = hub.facts(tx)
        version, self._seq_floor = facts["conditions"], facts["seq_floor"]
        conditions = before.conditions if before.conditions_version == version else {}
        self.ledger = Ledger(self._run["roster"], roster, dict(before.counters), version, conditions)
        self._capacity = Capacity(tx, self._run, facts)
        self._warnings = Warnings(tx, self._run, roster, conditions)
        self._unused: set[tuple[str, str]] = set()
        self._buffer = InsertBuffer(tx, run)
        self.write = self._buffer.write

    def expect(self, submissions: list[Submission]) -> None:
        """Look up the keys and the recipients' counts of coming submissions, in one query each."""
        self._unused = request_keys.unused(
            self._tx, [(each.sender, each.key) for each in submissions if each.key]
        )
        roster, drafts = self.ledger.roster, (each.draft for each in submissions if each.draft)
        written = {name for draft in drafts for name in draft.to + draft.cc}
        names = [roster[name]["name"] for name in written if name in roster]
        self._capacity.look_up(names)
        self._warnings.look_up(names)

    def _recall(self, submission: Submission) -> mail.Sent | mail.Rejection | None:
        if (key := (submission.sender, submission.key or "")) in self._unused:
            self._unused.remove(key)
            return None
        self.write()
        return repeats.recall(self._tx, submission)

    def send(self, caller: Caller, submission: Submission, confirmed: str | None) -> mail.Sent:
        first = self._recall(submission)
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
        """Return what a send would store. A key that was used shows its first message."""
        tx, run = self._tx, self._run["id"]
        if isinstance(first := self._recall(submission), mail.Sent):
            shown = messages.view(messages.find(tx, caller, run, first.id))
            addressed = Addressed(shown.to, shown.cc, [], None, shown.subject)
        else:
            shown, addressed = self._address(caller, submission)
        to, cc = (
            [member_views.view(members.find(tx, name, run)) for name in names] for names in addressed[:2]
        )
        code = confirmation(submission, addressed)
        files = [Attachment(*row) for row in as_rows(shown.attachments)]
        held = {it.name: why for it in to + cc if (why := wakes.would_hold(tx, run, it.name))}
        return Preview(
            submission.key or "", code, run, to, cc, shown.type, addressed.subject, shown.body, files, held
        )

    def publish(self, agent: str, items: list[tuple[Item, Submission]]) -> Published:
        """Judge an agent's outbox items in order, and stop at the first that must wait."""
        verdicts: list[Verdict] = []
        member = self.ledger.roster[agent]
        refused = rejections.for_now(self._tx, agent, [item for item, _ in items])
        for item, submission in items:
            try:
                outcome = refused.get((item.id, item.digest)) or self._judge(member, item, submission)
            except Refusal as waiting:
                if submission.draft and waiting.code == MISSING_COMMIT:
                    return Published(verdicts, waiting, commit=submission.draft.commit)
                files = submission.draft.attachments if submission.draft and waiting.code == MISSING else []
                sender = Caller(agent, "launched", run=member["run"])
                return Published(verdicts, waiting, attachments.missing(self._tx, sender, files))
            if isinstance(outcome, mail.Sent):
                verdicts.append(Verdict(item.id, item.digest, sent=outcome))
            else:
                refused[item.id, item.digest] = outcome
                rejection = replace(outcome, id=item.id, digest=item.digest)
                verdicts.append(Verdict(item.id, item.digest, rejection=rejection))
        return Published(verdicts)

    def _judge(self, member: Row, item: Item, submission: Submission) -> mail.Sent | mail.Rejection:
        """Admit or reject one outbox item. Raise only a refusal that it must wait out."""
        tx, agent, who = self._tx, member["name"], members.known_as(member)
        if member["state"] in FINAL:
            raise Refusal("agent-gone", f"{who} {being(member['state'])}, and publishes nothing more.")
        lapse = grants.lapse(member, tx.now)
        try:
            if first := self._recall(submission):
                return first
            if lapse:
                raise lapse
            return self._admit(Caller(agent, "launched", run=member["run"]), submission)
        except Refusal as refusal:
            if earlier := rejections.by_digest(tx, agent, item.digest):
                return earlier
            if not member["reject_waiting"]:
                if refusal.code in (MISSING, MISSING_COMMIT):
                    raise
                if lapse or refusal.code in _TEMPORARY:
                    # An outbox that waits for capacity is tried again whenever some is freed.
                    raise lapse or Refusal("capacity", refusal.message) from None
                if refusal.code == "unknown-recipient" and (held := gaps.holding_sends(tx, agent)):
                    raise Refusal("capacity", held) from None
                if identities.get(tx, agent)["rejects"] >= tx.limits.rejects:
                    raise hub_full(tx.limits, "rejects") from None
            return rejections.record(tx, item, submission, refusal)

    def _address(self, caller: Caller, submission: Submission) -> tuple[Draft, Addressed]:
        runs.check_open(self._run)
        if submission.draft is None:
            raise submission.problem or AssertionError("a submission has a draft or a problem")
        if self._buffer.holds_parent_of(submission.draft):
            self.write()
        addressed = self._addressing.resolve(caller, submission.draft)
        if submission.draft.attachments:
            attachments.check(self._tx, submission.draft.attachments, addressed.to + addressed.cc)
        if submission.draft.commit:
            commits.check(self._tx, self._run, addressed.to + addressed.cc)
        return submission.draft, addressed

    def receive(self, incoming: Incoming) -> None:
        """Store mail from a peer, unless that activity was stored before."""
        tx, (peer, key) = self._tx, inbound.request_key(incoming)
        self.write()
        if request_keys.was_used(tx, peer, key):
            return
        if self._run["state"] != "open" or inbound.run_of(tx, incoming) not in (None, self._run["id"]):
            raise Refusal("unavailable", "The recipient is changing runs.", "Try again.")
        draft, parent = inbound.prepare(tx, self._run["id"], incoming)
        check_draft(draft)
        sender = Caller(alias_of(incoming.sender), "remote")
        message, _ = self._store(sender, draft, Addressed(draft.to, draft.cc, [], parent, draft.subject))
        self.write()
        inbound.record(tx, incoming, message)
        # A repeated activity's content is never compared, so no hash of it is kept.
        request_keys.remember(tx, request_keys.Use(peer, key, bytes(32), message))

    def _admit(self, caller: Caller, submission: Submission, confirmed: str | None = None) -> mail.Sent:
        tx = self._tx
        draft, addressed = self._address(caller, submission)
        if addressed.woken and caller.is_operator and confirmed != confirmation(submission, addressed):
            cause = "An operator's direct send needs the confirmation from a preview of this very message."
            raise Refusal("unconfirmed", cause, "Preview it with the same key, check it, and send again.")
        message, sent = self._store(caller, draft, addressed)
        self._buffer.verdicts.append(
            request_keys.Use(caller.name, submission.key or "", submission.content, message)
        )
        if addressed.parent and answered(draft):
            deliveries.mark_read(tx, caller, addressed.parent)
        if addressed.woken and caller.is_operator:  # an agent's own mail is not audited
            audit.record(tx, caller, "send.direct", sent.id, ", ".join(addressed.woken), run=self._run["id"])
        return sent

    def _store(self, caller: Caller, draft: Draft, addressed: Addressed) -> tuple[int, mail.Sent]:
        sender = caller.name
        recipients, woken = addressed.to + addressed.cc, addressed.woken
        seq = max(self._last_seq(sender), self._seq_floor) + 1
        message_id = f"{sender}-{seq}"
        body = encode_body(with_id(draft.type, draft.body, message_id))
        if draft.commit:
            self._capacity.check(caller, recipients)
            commits.check_supplied(self._tx, self._run["id"], sender, draft.commit)
        if draft.attachments:
            self.write()  # who may name a blob depends on the deliveries so far
            self._capacity.check(caller, recipients)  # before any bytes are asked for
            attachments.check_supplied(self._tx, caller, draft.attachments)
        self._capacity.take(caller, recipients)
        self._warnings.look_up(recipients)

        self.ledger.counters[sender] = seq
        message = self._buffer.add_message(sender, seq, draft, body, addressed)
        if draft.attachments:
            self.write()
            attachments.record(self._tx, sender, self._run["id"], message, draft.attachments)
        if draft.commit:
            self.write()
            commits.record(self._tx, self._run["id"], sender, message, draft.commit, recipients)
        with_files = message_id if draft.attachments else None
        return message, mail.Sent(
            message_id,
            [self._deliver(caller, message, name, name in woken, with_files) for name in recipients],
        )

    def _deliver(
        self, caller: Caller, message: int, name: str, direct: bool, with_files: str | None
    ) -> mail.Delivery:
        tx, run, state = self._tx, self._run["id"], repeats.first_state(name)
        wake = wakes.allow(tx, run, name, by_operator=caller.is_operator) if direct else None
        warning = self._warnings.of(name, wake)
        if with_files and (unseen := attachments.warning(tx, name, with_files)):
            warning = f"{warning}. It {unseen}" if warning else unseen
        delivery = self._buffer.add_delivery(message, name, state, wake, warning)
        if state == "queued":
            identities.add_remote(tx, name, name)
            self.write()
            outbound.enqueue(tx, caller, delivery, name)
        else:
            tx.topics.add(topics.mailbox(name))
        return mail.Delivery(delivery, name, state, warning)

    def _last_seq(self, sender: str) -> int:
        cached = self.ledger.counters.get(sender)
        return cached or self._tx.value(_LAST_SEQ, sender=sender, run=self._run["id"]) or 0
