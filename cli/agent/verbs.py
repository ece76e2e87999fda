"""What an agent can do, over any mailbox. Each verb answers twice: for a program, and as text.

Other people's content reaches the text only through the wrapper.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Optional

from ...rules.draft import Draft, Mode, reply_draft, report_draft
from ...rules.mail import Message, Receipt
from ...rules.refusal import Refusal
from ...rules.states import MEANINGS
from ...rules.wrapper import one_line, printable, summary, wrap, wrap_content
from .mailbox import Mailbox, Posted

if TYPE_CHECKING:
    from ...client.mail import MailClient
    from ...rules.roster import Agent, Profile, Whoami

_EXCERPT = 160


class Output(NamedTuple):
    document: object
    text: str


def whoami(mailbox: Mailbox) -> Output:
    me = mailbox.whoami()
    return Output(me, introduction(me.name, me.label, me.run))


def introduction(name: str, label: Optional[str], run: Optional[str]) -> str:
    where = f" in the run {run}." if run else ", in no run. Enter one with `runbus-agent join`."
    return printable(f"You are {_named(name, label)}{where}")


def prompt(client: "MailClient") -> Output:
    text = client.prompt()
    return Output({"text": text}, printable(text).rstrip("\n"))


def welcome(mailbox: Mailbox, me: "Whoami") -> str:
    """A launched agent knows its name even with the link down."""
    try:
        guide = prompt(mailbox.client).text
    except Refusal as refusal:
        guide = f"The guide could not be fetched: {printable(refusal.message)}"
    return f"{introduction(me.name, me.label, me.run)}\n\n{guide}"


def profile(mailbox: Mailbox, **fields: Optional[str]) -> Output:
    from ...rules.roster import Profile

    found = mailbox.client.profile(Profile(**fields) if set(fields.values()) - {None} else None)
    return Output(found, _profile(found) or "Your profile is empty. Fill it with `profile --purpose TEXT`.")


def agents(mailbox: Mailbox, words: Optional[str] = None) -> Output:
    found = mailbox.client.agents(matching=words or None)
    return Output(found, _lines(map(_agent, found), "Nobody matches." if words else "Nobody is in this run."))


def inbox(mailbox: Mailbox) -> Output:
    return unread(mailbox.inbox())


def wait(mailbox: Mailbox, sender: Optional[str] = None, timeout: Optional[float] = None) -> Output:
    return unread(mailbox.wait(sender, timeout))


def read(mailbox: Mailbox, message: str) -> Output:
    return _whole(mailbox.read(message))


def thread(mailbox: Mailbox, message: str, most: Optional[int] = None) -> Output:
    found = mailbox.client.thread(message)
    shown = [_whole(each) for each in found[-(most or 0) :]]
    earlier = [f"Only the last {most} of {len(found)} turns follow."] if len(shown) < len(found) else []
    return Output([each.document for each in shown], "\n".join(earlier + [each.text for each in shown]))


def search(mailbox: Mailbox, words: str, limit: int = 20) -> Output:
    from ...rules.words import excerpt

    found = mailbox.client.search(words, limit=limit)
    excerpts = [excerpt(each.body, words, _EXCERPT) for each in found]
    blocks = [summary(each, text) for each, text in zip(found, excerpts)]
    if len(found) == limit:
        blocks.append(f"These are the newest {limit}. Add a word to see fewer.")
    document = [{**_summary(each), "body": each.body, "excerpt": text} for each, text in zip(found, excerpts)]
    return Output(document, "\n".join(blocks) or "None of your mail holds all of these words.")


def send(mailbox: Mailbox, draft: Draft, key: Optional[str] = None) -> Output:
    return posted(mailbox.send(draft, key))


def posted(result: Posted) -> Output:
    key, sent, waiting = result
    if sent:
        copies = ", ".join(f"{each.to} (delivery {each.id}, {each.state})" for each in sent.deliveries)
        return Output({**vars(sent), "key": key}, printable(f"Sent {sent.id} to {copies}."))
    why = f"It waits: {waiting}" if waiting else "It goes out as soon as the controller answers."
    text = f"Saved in the outbox with key {one_line(key)}; do not send it again. {why}"
    reason = {"waiting": waiting} if waiting else {}
    return Output({"key": key, "state": "outbox", **reason}, printable(text))


def reply(
    mailbox: Mailbox, message: str, text: str, key: Optional[str] = None, mode: Optional[Mode] = None
) -> Output:
    return send(mailbox, reply_draft(message, text, mode), key)


def report(mailbox: Mailbox, text: str, key: Optional[str] = None) -> Output:
    return send(mailbox, report_draft(text), key)


def receipts(
    mailbox: Mailbox, message: Optional[str] = None, unresolved: bool = False, most: Optional[int] = None
) -> Output:
    found = mailbox.client.receipts(message=message, unresolved=unresolved)
    earlier = [f"Only the last {most} of {len(found)} follow."] if most and most < len(found) else []
    return Output(found, _lines([*earlier, *map(_receipt, found[-(most or 0) :])], "No receipts."))


def cancel(mailbox: Mailbox, delivery: int) -> Output:
    receipt = mailbox.client.cancel(delivery)
    pending = "" if receipt.resolved else "\nIts node has yet to decide; check with `runbus-agent receipts`."
    return Output(receipt, printable(_receipt(receipt) + pending))


def rejects(mailbox: Mailbox, most: Optional[int] = None) -> Output:
    found = mailbox.rejects()[-(most or 0) :]
    lines = (f"{each.ts} {each.id}, key {one_line(each.key)}: {each.code}: {each.message}" for each in found)
    return Output(found, _lines(lines, "Nothing that you sent was refused."))


def unread(
    messages: list[Message], how: str = "`runbus-agent read {}`", most: Optional[int] = None
) -> Output:
    """`how` says how to read the message with a given id."""
    blocks = [summary(message) for message in messages[:most]]
    if messages:
        blocks.append(
            f"{len(messages)} unread. Read the oldest with {how.format(printable(messages[0].id))}."
        )
    return Output([_summary(message) for message in messages], "\n".join(blocks) or "No unread mail.")


def _whole(message: Message) -> Output:
    wrapped = wrap(message)
    return Output({**_summary(message), "body": message.body, "wrapped": wrapped}, wrapped)


def _agent(agent: "Agent") -> str:
    facts = (
        agent.state + (f" with exit code {agent.exit_code}" if agent.exit_code is not None else ""),
        agent.presence,
        f"role {agent.role}" if agent.role != "agent" else None,
        f"on {agent.node}" if agent.node else None,
        "takes direct mail" if agent.direct else None,
    )
    line = f"{_named(agent.name, agent.label)}: {', '.join(filter(None, facts))}"
    return "\n".join(filter(None, (line, _profile(agent.profile, agent.name))))


def _profile(profile: "Profile", owner: Optional[str] = None) -> str:
    fields = {name: value for name, value in vars(profile).items() if value}
    return wrap_content({"profile": fields}, sender=owner) if fields else ""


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
