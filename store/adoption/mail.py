"""Recovering the mail that a node holds beyond the hub. Safe to repeat, and in any order of nodes.

A reader's copy gives only that reader a delivery, and only a sender's own record gives one to others. So a
node still speaks for its own agents alone. Recovered mail passes the limits, since it was admitted once.
"""

import msgspec
from peewee import SQL, fn

from ...rules import mail
from ...rules.body import encode_body
from ...rules.link.adoption import HeldCopy
from ...rules.link.inventory import mail_hash
from ...rules.link.outbox import Submission
from ...rules.names import split_id
from ...rules.states import FINAL, SUBMITTED
from ..db import request_keys, topics
from ..db.models import Delivery, Message, Request, Sequence
from ..db.sql import Row, Statement, Transaction, slot, slots
from ..mail import attachments, blobs, commits, deliveries, messages, notices
from ..roster import adoption, gaps, identities, members
from ..sending.insert_buffer import ADD_MESSAGES, MessageRow
from .findings import Findings, Found, describe_strangers, find, hash_of, is_same, strangers

_LONGEST_LEAP = 10_000_000  # of positions
_CONTENTS_LOST = "Its files or its commit were lost with the hub. Send it again."
_THIS = Delivery.id == slot("id")

_IS_FREE = Statement(
    Sequence.select(SQL("1")).where(
        Sequence.name == "delivery",
        Sequence.seq >= slot("id"),
        ~fn.EXISTS(Delivery.select(SQL("1")).where(_THIS)),
    )
)
_DELIVER = Statement(Delivery.insert(**slots("id", "message", "run", "recipient", "state", "since", "asks")))
_NOTE_HELD = Statement(Delivery.update(**slots("held_hash")).where(_THIS))
_NOTE_TOLD = Statement(Delivery.update(wake="told").where(_THIS))
_SENT = Message.select().where(Message.sender == slot("sender"), Message.run == slot("run"))
_KEYED = Request.select(Request.message).where(
    Request.sender == slot("sender"), Request.message.is_null(False)
)
_UNKEYED = Statement(_SENT.where(Message.id.not_in(_KEYED)).order_by(Message.seq))
_REPEATS = Statement(
    Delivery.select(Delivery.id)
    .join(Message, on=Message.id == Delivery.message)
    .where(Delivery.recipient == slot("reader"), ~Delivery.resolved)
    .where(Delivery.state.in_(["host-stored", "host-uncertain"]))
    .where(Message.sender == slot("sender"), Message.body == slot("body"), Message.seq > slot("seq"))
    .order_by(Delivery.id)
)


def recover(tx: Transaction, node: str, found: Found) -> None:
    """Store a message unless the hub has it, and record what the node holds of it."""
    message, run = found.message, found.message.run_id
    if not (row := find(tx, run, message.id)):
        row = _add(tx, node, message)
        for reader in found.copies:
            if _is_served(tx, row["sender"]):
                _withdraw_repeat(tx, row, reader)
    known = messages.view(row)
    for reader, copy in found.copies.items():
        if is_same(known, copy.message):
            _take_copy(tx, row, reader, copy)
        else:
            _note_clash(tx, node, known, reader, mail_hash(vars(copy.message)))
    if not is_same(known, message):
        if found.send:
            _note_clash(tx, node, known, found.send.sender, hash_of(found.send))
        return
    given = _take_send(tx, row, found.send, found.result) if found.send and found.result else []
    _add_contents(tx, node, row, message)
    _tell_of_loss(tx, row, given)
    for name in known.to + known.cc:
        if not _delivery(tx, known, name):
            text = f"{message.id} was also for {name}, and is not known to have reached it."
            gaps.note(tx, node, run, f"delivery {run} {message.id} {name}", text)


def _add(tx: Transaction, node: str, message: mail.Message) -> Row:
    run, (sender, seq) = message.run_id, split_id(message.id) or ("", 0)
    if message.sender_kind == "remote":
        identities.add_remote(tx, sender, message.agent)
    elif not identities.find(tx, sender):
        identities.add(tx, sender, "operator" if message.sender_kind == "operator" else "joined")
        text = f"{sender} is known only by its mail. It was added since, or its node is yet to be adopted."
        gaps.note(tx, node, run, f"sender {sender}", text)
    parent = find(tx, run, str(message.reply_to or message.body.get("re") or ""))
    heading = messages.last_position(tx) + 1, run, sender, seq, message.ts, message.type
    thread = (parent["thread"] or parent["id"]) if parent else None
    rest = thread, (message.to, message.cc), message.subject, message.reply_to
    tx.change_all(ADD_MESSAGES, [MessageRow(*heading, encode_body(message.body), messages.new_uid(), *rest)])
    row = find(tx, run, message.id)
    assert row
    return row


def _delivery(tx: Transaction, message: mail.Message, reader: str) -> int | None:
    row = find(tx, message.run_id, message.id, reader)
    return row["delivery"] if row else None


def _deliver(tx: Transaction, row: Row, reader: str, wanted: int | None, state: str) -> int:
    """Add a delivery, under the id that it had if that is free."""
    is_free = wanted and 0 < wanted < 2**53 and tx.row(_IS_FREE, id=wanted)
    gaps.fill(tx, f"delivery {row['run']} {messages.message_id(row)} {reader}")
    tx.topics.add(topics.mailbox(reader))
    facts = {"message": row["id"], "run": row["run"], "since": tx.now, "asks": row["type"] == "question"}
    return tx.insert(_DELIVER, id=wanted if is_free else None, recipient=reader, state=state, **facts)


def _take_copy(tx: Transaction, row: Row, reader: str, copy: HeldCopy) -> None:
    message, state = copy.message, copy.report.state
    if not (delivery := _delivery(tx, message, reader)):
        delivery = _deliver(tx, row, reader, message.delivery, "host-uncertain")
    held = find(tx, row["run"], message.id, reader)
    if held and (digest := mail_hash(vars(message))) != messages.hash_held(held):
        tx.change(_NOTE_HELD, id=delivery, held_hash=digest)
    if copy.direct or state in SUBMITTED:
        tx.change(_NOTE_TOLD, id=delivery)
    assert state != "absent"
    deliveries.move(tx, [delivery], state, copy.report.detail and copy.report.detail[:1000])


def _is_served(tx: Transaction, name: str) -> bool:
    """Tell whether this is a launched agent whose node does not wait to be adopted."""
    member = members.current(tx, name)
    return bool(member and member["kind"] == "launched" and member["node_state"] != "diverged")


def _withdraw_repeat(tx: Transaction, row: Row, reader: str) -> None:
    """Cancel the second delivery of a send that had no verdict on its node, and so was admitted again."""
    if repeat := tx.value(_REPEATS, reader=reader, sender=row["sender"], body=row["body"], seq=row["seq"]):
        why = f"Its recipient already had it as {messages.message_id(row)}."
        deliveries.move(tx, [repeat], "cancelled", why)


def _take_send(tx: Transaction, row: Row, send: Submission, result: mail.Sent | None) -> list[str]:
    """Record a send's key, and deliver it to the run's members and the operators that lack it.

    Return those of them that read it at the hub.
    """
    given: list[str] = []
    request_keys.remember(tx, request_keys.Use(send.sender, send.key or "", send.content, row["id"]))
    message, ids = messages.view(row), {each.to: each.id for each in result.deliveries} if result else {}
    for name in message.to + message.cc:
        member = next((it for it in members.called(tx, name, row["run"]) if it["name"] == name), None)
        if _delivery(tx, message, name) or not (member or name in identities.operators(tx)):
            continue
        is_launched = member and member["kind"] == "launched"
        state = "host-uncertain" if is_launched else "host-stored"  # its node may hold it
        delivery = _deliver(tx, row, name, ids.get(name), state)
        if member and member["state"] in FINAL:
            deliveries.move(tx, [delivery], "failed", "Its recipient had gone when it was recovered.")
        elif not is_launched:
            given.append(name)
    return given


def _tell_of_loss(tx: Transaction, row: Row, readers: list[str]) -> None:
    """Tell readers that were just given a message if it lacks its files or its commit."""
    message = messages.message_id(row)
    if gaps.is_open(tx, f"contents {row['run']} {message}"):
        text = (
            f"{message} had files or a commit, which were lost with the hub. If it still shows none once "
            f"every node is adopted, ask {row['sender']} to send them again."
        )
        for name in readers:
            notices.send(tx, row["run"], name, "A message is incomplete", text, about=row)


def _note_clash(tx: Transaction, node: str, known: mail.Message, agent: str, digest: str) -> None:
    """List mail whose id this hub gave out again before it knew that it was behind."""
    text = f"{agent} has another message under the id {known.id}, which stays in its spool alone."
    if delivery := _delivery(tx, known, agent):
        why = "Its recipient has another message with this id. Send it again."
        text += f" This hub's {known.id} did not reach it: send that again."
        deliveries.move(tx, [delivery], "failed", why)
    gaps.note(tx, node, known.run_id, f"clash {known.run_id} {known.id} {agent}", text, digest)


def _add_contents(tx: Transaction, node: str, row: Row, message: mail.Message) -> None:
    """Give a message the files and the commit that were fetched for it, or list them."""
    run, sender, lacking = row["run"], row["sender"], list[str]()
    if message.attachments and not row["attachments"]:
        if all(blobs.is_kept(tx, each.sha256, each.size) for each in message.attachments):
            attachments.record(tx, sender, run, row["id"], message.attachments)
        else:
            lacking.append("files")
    if message.commit and not row["commits"]:
        if commits.is_supplied(tx, run, sender, message.commit):
            commits.record(tx, run, sender, row["id"], message.commit, message.to + message.cc)
        else:
            lacking.append(f"commit {message.commit[:12]}")
    if lacking:
        text = f"{message.id} is recovered without its {' and '.join(lacking)}."
        gaps.note(tx, node, run, f"contents {run} {message.id}", text)
        for each in deliveries.of_message(tx, row["id"]):
            if each["state"] == "host-uncertain" and _is_served(tx, each["recipient"]):
                deliveries.move(tx, [each["id"]], "failed", _CONTENTS_LOST)
    else:
        gaps.fill(tx, f"contents {run} {message.id}")


def settle(tx: Transaction, node: str, agents: dict[str, Row], findings: Findings) -> None:
    """Record the rest of a node's findings, once its messages are stored."""
    for run, agent, name, digest in findings.unusable:
        text = f"The spool of {agent} holds {name}, which is damaged or does not fit."
        gaps.note(tx, node, run, f"file {agent} {name}", text, digest)
    for run, agent, message in findings.emptied:
        if (row := find(tx, run, message, agent)) and row["delivery"]:
            deliveries.move(tx, [row["delivery"]], "cancelled")
    for name, launch in agents.items():
        _match_waiting(tx, launch["run"], name, findings.waiting[name])
        if names := strangers(tx, launch["run"], findings.waiting[name]):
            gaps.note(tx, node, launch["run"], f"sends {name}", describe_strangers(name, names))
        for message in messages.pending(tx, name, "host-uncertain", -1):
            if message.delivery and gaps.is_open(tx, f"contents {message.run_id} {message.id}"):
                deliveries.move(tx, [message.delivery], "failed", _CONTENTS_LOST)
    # A spool lists its mail by position, so new mail must come after what it holds.
    newest = max((each.message.position for each in findings.mail.values()), default=0)
    adoption.raise_counter(tx, "message", min(newest, messages.last_position(tx) + _LONGEST_LEAP))


def _match_waiting(tx: Transaction, run: str, sender: str, waiting: list[Submission]) -> None:
    """Pair the messages that only a reader has shown with the outbox items that they came from."""
    for each in tx.rows(_UNKEYED, sender=sender, run=run):
        send = next((it for it in waiting if _is_from(it, each)), None)
        if send and (row := find(tx, run, messages.message_id(each))):
            waiting.remove(send)
            _tell_of_loss(tx, row, _take_send(tx, row, send, None))
        else:  # another state of the hub may have admitted the item again
            for delivery in deliveries.of_message(tx, each["id"]):
                _withdraw_repeat(tx, each, delivery["recipient"])


def _is_from(send: Submission, row: Row) -> bool:
    if not (draft := send.draft) or (draft.type, draft.reply_to) != (row["type"], row["reply_to"]):
        return False
    body = msgspec.json.decode(row["body"])
    return body == ({**draft.body, "id": body.get("id")} if draft.type == "finding" else draft.body)
