"""What an agent can do, over any mailbox. Each verb answers twice: for a program, and as text.

Other people's content reaches the text only through the wrapper.
"""

from collections.abc import Iterable
from typing import NamedTuple, Optional

from ...rules.draft import Draft, reply_draft
from ...rules.mail import Message, Receipt
from ...rules.states import MEANINGS
from ...rules.wrapper import one_line, printable, wrap
from .mailbox import Mailbox


class Output(NamedTuple):
    document: object
    text: str


def whoami(mailbox: Mailbox) -> Output:
    me = mailbox.whoami()
    return Output(me, printable(f"You are {_named(me.name, me.label)} in the run {me.run}."))


def agents(mailbox: Mailbox) -> Output:
    found = mailbox.client.agents()
    lines = (
        f"{_named(agent.name, agent.label)}: {agent.state}"
        + (f" with exit code {agent.exit_code}" if agent.exit_code is not None else "")
        + (f", on {agent.node}" if agent.node else "")
        + ("" if agent.reachable else ", unreachable")
        for agent in found
    )
    return Output(found, _lines(lines, "Nobody is in this run."))


def inbox(mailbox: Mailbox) -> Output:
    return _unread(mailbox.inbox())


def wait(mailbox: Mailbox, sender: Optional[str] = None, timeout: Optional[float] = None) -> Output:
    return _unread(mailbox.wait(sender, timeout))


def read(mailbox: Mailbox, message: str) -> Output:
    found = mailbox.read(message)
    wrapped = wrap(found)
    return Output({**_summary(found), "body": found.body, "wrapped": wrapped}, wrapped)


def send(mailbox: Mailbox, draft: Draft, key: Optional[str] = None) -> Output:
    key, sent, waiting = mailbox.send(draft, key)
    if sent:
        copies = ", ".join(f"{each.to} (delivery {each.id}, {each.state})" for each in sent.deliveries)
        return Output({**vars(sent), "key": key}, printable(f"Sent {sent.id} to {copies}."))
    why = f"It waits: {waiting}" if waiting else "It goes out as soon as the controller answers."
    text = f"Saved in the outbox with key {one_line(key)}; do not send it again. {why}"
    reason = {"waiting": waiting} if waiting else {}
    return Output({"key": key, "state": "outbox", **reason}, printable(text))


def reply(mailbox: Mailbox, message: str, text: str, key: Optional[str] = None) -> Output:
    return send(mailbox, reply_draft(message, text), key)


def receipts(mailbox: Mailbox, message: Optional[str] = None, unresolved: bool = False) -> Output:
    found = mailbox.client.receipts(message=message, unresolved=unresolved)
    return Output(found, _lines(map(_receipt, found), "No receipts."))


def cancel(mailbox: Mailbox, delivery: int) -> Output:
    receipt = mailbox.client.cancel(delivery)
    pending = "" if receipt.resolved else "\nIts node has yet to decide; check with `runbus-agent receipts`."
    return Output(receipt, printable(_receipt(receipt) + pending))


def rejects(mailbox: Mailbox) -> Output:
    found = mailbox.rejects()
    lines = (f"{each.ts} {each.id}, key {one_line(each.key)}: {each.code}: {each.message}" for each in found)
    return Output(found, _lines(lines, "Nothing that you sent was refused."))


def _unread(messages: list[Message]) -> Output:
    blocks = [wrap(message, summary=True) for message in messages]
    if messages:
        first = printable(messages[0].id)
        blocks.append(f"{len(messages)} unread. Read the oldest with `runbus-agent read {first}`.")
    return Output([_summary(message) for message in messages], "\n".join(blocks) or "No unread mail.")


def _summary(message: Message) -> dict[str, object]:
    beside = ("label", "type", "subject", "run", "ts", "to", "cc", "reply_to", "delivery", "machine")
    return {"id": message.id, "from": message.agent, **{name: getattr(message, name) for name in beside}}


def _receipt(receipt: Receipt) -> str:
    meaning = one_line(receipt.detail) if receipt.detail else MEANINGS[receipt.state]
    where = f"{receipt.message} to {receipt.to} (delivery {receipt.id})"
    return f"{where}: {receipt.state} for {receipt.age:.0f} s: {meaning}"


def _named(name: str, label: Optional[str]) -> str:
    return f"{name} ({label})" if label else name


def _lines(lines: Iterable[str], otherwise: str) -> str:
    return printable("\n".join(lines)) or otherwise
