"""Compares a page of a spool with the store, and keeps what is news. It writes nothing."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ...rules import mail
from ...rules.body import check_body, encode_body, with_id
from ...rules.draft import ALL, HOST, MAX_RECIPIENTS, MAX_SUBJECT
from ...rules.link.adoption import HeldCopy, HeldSend, SpoolPage
from ...rules.link.inventory import key_hash, mail_hash, sent_hash
from ...rules.link.outbox import Submission, from_item
from ...rules.names import split_id
from ...rules.refusal import Refusal, quote
from ...rules.states import DELIVERY_MOVES
from ...rules.work.attachments import check_attachments
from ...rules.work.code import check_commit
from ..db import request_keys
from ..db.models import Message
from ..db.sql import Row, Session, Statement, slot
from ..mail import messages
from ..roster import adoption, identities, members

_FIND = Statement(
    messages.SEEN.where(
        Message.sender == slot("sender"), Message.run == slot("run"), Message.seq == slot("seq")
    )
)


@dataclass
class Found:
    """What a node holds of one message: its readers' `copies`, and its sender's `send` with the `result`."""

    message: mail.Message
    copies: dict[str, HeldCopy] = field(default_factory=dict[str, HeldCopy])
    send: Submission | None = None
    result: mail.Sent | None = None


@dataclass
class Findings:
    """A node's news. `mail` is by run and id, and `waiting` are sends without a verdict, by sender.

    `emptied` has the run, agent and id of cancelled deliveries. `unusable` has the run, agent, name and hash
    of files that cannot be recovered. `unknown` are the keys in `mail` that the hub lacks.
    """

    mail: dict[tuple[str, str], Found] = field(default_factory=dict[tuple[str, str], Found])
    waiting: dict[str, list[Submission]] = field(default_factory=lambda: defaultdict(list))
    emptied: list[tuple[str, str, str]] = field(default_factory=list[tuple[str, str, str]])
    unusable: list[tuple[str, str, str, str | None]] = field(
        default_factory=list[tuple[str, str, str, str | None]]
    )
    unknown: set[tuple[str, str]] = field(default_factory=set[tuple[str, str]])
    receipts: int = 0

    def add(self, db: Session, run: str, agent: str, page: SpoolPage) -> None:
        self.unusable += [(run, agent, quote(name), None) for name in page.unreadable]
        self.emptied += [(run, agent, each) for each in page.emptied if split_id(each)]
        for copy in page.copies:
            try:
                self._add_copy(db, run, agent, copy)
            except (Refusal, ValueError):
                self.unusable.append((run, agent, quote(copy.message.id), mail_hash(vars(copy.message))))
        for send in page.sends:
            submission = from_item(agent, run, send.item)
            try:
                self._add_send(db, run, submission, send)
            except (Refusal, ValueError, OverflowError, OSError):
                self.unusable.append((run, agent, quote(send.item.id), hash_of(submission)))

    def _add_copy(self, db: Session, run: str, agent: str, copy: HeldCopy) -> None:
        message = copy.message
        if message.run_id != run or agent not in message.to + message.cc or copy.report.state == "absent":
            raise ValueError
        row = find(db, run, message.id, agent)
        if row and row["delivery"] and mail_hash(vars(message)) == messages.hash_held(row):
            if copy.report.state in DELIVERY_MOVES[row["state"]]:
                self.receipts += 1
            elif not (message.attachments or message.commit):  # else the hub may still lack those
                return
        else:
            _check(message)
        found = self.mail.setdefault((run, message.id), Found(message))
        if not found.copies and is_same(found.message, message):
            found.message = message  # a reader's copy is exact, and a sender's record is not
        found.copies[agent] = copy
        if not row:
            self.unknown.add((run, message.id))

    def _add_send(self, db: Session, run: str, submission: Submission, send: HeldSend) -> None:
        if not (submission.key and submission.draft):
            return None  # it was or will be rejected
        if request_keys.was_used(db, submission.sender, submission.key):
            return None
        if not send.sent:
            return self.waiting[submission.sender].append(submission)
        _check(message := _rebuilt(run, submission, send.sent, send.at))
        found = self.mail.setdefault((run, message.id), Found(message))
        if found.send or not is_same(found.message, message):
            raise ValueError
        found.send, found.result = submission, send.sent
        if not find(db, run, message.id):
            self.unknown.add((run, message.id))
        return None


def strangers(db: Session, run: str, sends: list[Submission]) -> list[str]:
    """Return the recipients of these sends that the hub does not know."""
    written = {name for it in sends if it.draft for name in it.draft.to + it.draft.cc}
    written -= {ALL, HOST, *identities.operators(db)}
    return sorted(name for name in written if "@" not in name and not members.called(db, name, run))


def describe_strangers(sender: str, names: list[str]) -> str:
    return (
        f"{sender} has mail waiting for {', '.join(map(quote, names[:10]))}, unknown to this hub. It is "
        "refused once the last node is adopted, so first add any node that was added since."
    )


def find(db: Session, run: str, message: str, reader: str | None = None) -> Row | None:
    """Return a message, with the delivery to `reader` if it has one."""
    sender, seq = split_id(message) or ("", 0)
    return db.row(_FIND, run=run, sender=sender, seq=seq, reader=reader, viewer=None)


def hash_of(submission: Submission) -> str:
    return sent_hash(key_hash(submission.key or ""), submission.content)


def is_same(one: mail.Message, other: mail.Message) -> bool:
    """Tell whether two accounts of an id agree on all that a sender's record fixes."""
    facts = [
        (it.type, json.dumps(it.body, sort_keys=True), it.reply_to, {*it.to, *it.cc}) for it in (one, other)
    ]
    return facts[0] == facts[1]


def _rebuilt(run: str, submission: Submission, sent: mail.Sent, at: float) -> mail.Message:
    """Return a message as its sender's record shows it. Its time is that of the verdict's file."""
    draft, (sender, seq) = submission.draft, split_id(sent.id) or ("", 0)
    if not draft or sender != submission.sender:
        raise ValueError
    names = [each.to for each in sent.deliveries]
    first_cc = max(len(names) - len(draft.cc), bool(draft.to))
    ts = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    body = with_id(draft.type, draft.body, sent.id)
    heading = sent.id, "", run, sender, seq, ts, draft.type, body, names[:first_cc], names[first_cc:]
    message = mail.Message(*heading, draft.subject, draft.reply_to, None, None, 0, None, "agent")
    return replace(message, attachments=draft.attachments, commit=draft.commit)


def _check(message: mail.Message) -> None:
    """Refuse a message that no hub would have stored. What a node says is untrusted."""
    names = message.to + message.cc
    if (
        not 0 < (split_id(message.id) or ("", 0))[1] < adoption.highest_seq()
        or not 0 < len(set(names)) == len(names) <= MAX_RECIPIENTS
        or any(len(name) > 1000 for name in (*names, message.agent, message.reply_to or ""))
        or len(message.subject or "") > MAX_SUBJECT
        or datetime.fromisoformat(message.ts).astimezone(UTC).isoformat(timespec="milliseconds") != message.ts
    ):
        raise ValueError
    check_body(message.type, message.body)
    encode_body(message.body)
    if message.attachments:
        check_attachments(message.attachments)
    if message.commit:
        check_commit(message.commit)
