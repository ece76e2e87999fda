"""Prints messages and receipts for an operator."""

from collections.abc import Callable

from ...client import Client
from ...rules.mail import Message, Receipt
from ...rules.roster import Agent
from ...rules.states import MEANINGS
from ...rules.text.notices import readable
from ...rules.work.attachments import Attachment, in_units
from .agent_view import known_as
from .formatted_view import QUOTE_MARK, show_formatted
from .output import INDENT, Paint, Part, passage, say, screen_width, table
from .words import clock, relative, shortened

_COLOURS = {"finding": "green", "rank": "magenta", "question": "yellow", "answer": "cyan", "handoff": "blue"}


class Labels:
    """Looks up and caches the labels of one run's agents, since stored mail holds only names."""

    def __init__(self, client: Client, run: str) -> None:
        self._client = client
        self._run = run
        self._known: dict[str, Agent | None] = {}

    def __call__(self, name: str) -> str:
        agent = self.agent(name)
        return (agent and agent.label) or name

    def agent(self, name: str) -> Agent | None:
        """Return the run's agent of this name, or None for an operator or a remote address."""
        if name not in self._known:
            self._known.update({each.name: each for each in self._client.agents(self._run)})
        return self._known.setdefault(name, None)

    def in_full(self, name: str) -> str:
        return known_as(agent) if (agent := self.agent(name)) else name


def kind(message: Message) -> Paint:
    return Paint(message.type, _COLOURS.get(message.type, ""))


def gist(message: Message) -> str:
    """Return the start of a message's subject or text."""
    return shortened(message.subject or _content(message)[0], 60)


def list_messages(messages: list[Message], *, empty: str) -> None:
    table(
        ["id", "run", "from", "type", "sent", "about"],
        ([it.id, it.run, it.label or it.agent, kind(it), relative(it.ts), gist(it)] for it in messages),
        empty=empty,
    )


def show_message(message: Message, label: Callable[[str], str], *, with_run: bool = False) -> None:
    heading: list[Part] = [clock(message.ts), f"  {message.run}  " if with_run else "  ", kind(message), "  "]
    heading += [Paint(message.label or message.agent, "bold")]
    for word, names in ((" -> ", message.to), (" cc ", message.cc)):
        if names:
            heading += [word, ", ".join(map(label, names))]
    about = dict.fromkeys(str(each) for each in (message.reply_to, message.body.get("re")) if each)
    say(*heading, Paint("  " + " re ".join([message.id, *about]), "dim"))
    if message.subject:
        passage(message.subject, "bold")
    if message.sender_kind == "hub" and screen_width():  # a model may read a pipe, so that keeps the wrapper
        _show_notice(message)
        return
    text, details = _content(message)
    show_formatted(text)
    for name, value in details.items():
        if value not in (None, ""):
            if name in ("evidence", "note"):
                show_formatted(str(value), "dim", name=name)
            else:
                passage(f"{name}: {value}", "dim")
    show_attachments(message.attachments)
    for each in message.commits:
        say(INDENT, Paint(f"commit: {each.id[:12]} ", "dim"), each.subject)


def _show_notice(message: Message) -> None:
    notice = readable(message.subject, message.body["text"])
    passage(notice.said)
    if notice.title:
        passage(notice.title, indent=f"{INDENT}{QUOTE_MARK}")
    for each in notice.quoted:
        show_formatted(each.text, "dim", name=each.label, quoted=True)
    if notice.task:
        passage(f"See `runbus task show {notice.task} --run {message.run}`.", "dim")


def show_attachments(attachments: list[Attachment], *, err: bool = False) -> None:
    for each in attachments:
        say(INDENT, Paint("file: ", "dim"), each.name, Paint(f" ({in_units(each.size)})", "dim"), err=err)


def meaning(receipt: Receipt) -> str:
    known = MEANINGS[receipt.state] + (f": {receipt.detail}" if receipt.detail else "")
    return f"{known}; written off: {receipt.write_off}" if receipt.write_off else known


def _content(message: Message) -> tuple[str, dict[str, object]]:
    """Return a message's main text, and its other fields."""
    body = message.body
    match message.type:
        case "finding":
            details = {name: body.get(name) for name in ("provenance", "confidence", "evidence")}
            return body["claim"], {**details, "refs": ", ".join(body.get("refs", []))}
        case "rank":
            return f"score {body['score']:.2f}: {body['basis']}", {}
        case "handoff":
            return f"{body['status']}: {body['path']}", {"machine": message.machine, "note": body.get("note")}
        case "cost":
            return f"consumed {body['consumed']}; produced {body['produced']}", {}
        case "question" | "answer" | "note":
            return body["text"], {"for": body.get("to")}
