"""The command line of `runbus-agent`. It starts once for each call, so it imports little."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, NoReturn, Optional, Union

from ...agent import verbs
from ...agent.caller import LocalCaller
from ...agent.compose import compose, given_text
from ...agent.mailbox.mailbox import Mailbox, Rejected
from ...agent.pages import cut
from ...client.channel import Unreachable
from ...rules.body import TYPES
from ...rules.draft import Mode
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.wrapper import printable


class _Verb(NamedTuple):
    """`run` takes the mailbox, and each argument by name.

    A string names a function, as `module.name`, that is imported on demand and takes the caller instead.
    """

    run: Union[Callable[..., verbs.Output], str]
    help: str
    arguments: Optional[dict[str, dict[str, Any]]] = None


def seconds(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def _send(mailbox: Mailbox, key: Optional[str], **flags: Any) -> verbs.Output:
    return verbs.send(mailbox, compose(**flags), key)


def _reply(
    mailbox: Mailbox, message: str, text: str, key: Optional[str], mode: Optional[Mode]
) -> verbs.Output:
    return verbs.reply(mailbox, message, given_text(text), key, mode)


def _report(mailbox: Mailbox, text: str, key: Optional[str]) -> verbs.Output:
    return verbs.report(mailbox, given_text(text), key)


def _agents(mailbox: Mailbox, words: list[str], page: Optional[int]) -> verbs.Output:
    return verbs.agents(mailbox, " ".join(words), page)


def _search(mailbox: Mailbox, words: list[str], limit: int, page: Optional[int]) -> verbs.Output:
    return verbs.search(mailbox, " ".join(words), limit, page)


_MESSAGE = {"metavar": "ID", "help": "a message's id"}
_TEXT = {"metavar": "TEXT", "help": "the text, or - to read it from standard input"}
_KEY = {"help": "a request key; repeating a send with the same key sends nothing twice"}
_NAMES: dict[str, Any] = {"action": "append", "default": [], "metavar": "AGENT"}
_MODE = {"dest": "mode", "action": "store_const"}
_MODES = {
    "--direct": {**_MODE, "const": "direct", "help": "hand it to the recipient's runtime; can start a turn"},
    "--inbox": {**_MODE, "const": "inbox", "help": "only store it, even in a run where mail wakes agents"},
}
_PURPOSE = {"metavar": "TEXT", "help": "what you are here for; others search by it"}
_CANCEL_UNREAD = {"action": "store_true", "help": "withdraw your unread mail in the run that you leave"}

_VERBS = {
    "join": _Verb(
        "agent.joins.join",
        "come onto the bus, or move to another run; again, it gives the same identity",
        {
            "--hub": {"metavar": "URL", "help": "default: the controller of this account"},
            "--invite": {"metavar": "CODE", "help": "from `runbus invite`; --hub needs one"},
            "--run": {"help": "default: the invite's, the one that you are in, or general"},
            "--label": {"help": "a short name for you, unique in the run"},
            "--purpose": _PURPOSE,
            "--cancel-unread": _CANCEL_UNREAD,
            "--key": {"help": "a request key; one is made and kept for you if you give none"},
        },
    ),
    "leave": _Verb(
        "agent.joins.leave", "leave your run, and keep your name", {"--cancel-unread": _CANCEL_UNREAD}
    ),
    "prompt": _Verb("agent.joins.prompt", "show how to use the bus"),
    "whoami": _Verb(verbs.whoami, "show your name, label and run"),
    "profile": _Verb(
        verbs.profile,
        "show or change your profile; an empty value clears a field",
        {
            "--purpose": _PURPOSE,
            "--model": {"help": "the model that you run on"},
            "--project": {"help": "what you work in"},
            "--machine": {"help": "where you run"},
        },
    ),
    "agents": _Verb(
        _agents,
        "list who is in your run",
        {"words": {"metavar": "WORDS", "nargs": "*", "help": "only those whose name or profile has them"}},
    ),
    "inbox": _Verb(verbs.inbox, "list unread mail; this marks nothing as read"),
    "wait": _Verb(
        verbs.wait,
        "list unread mail as soon as there is any",
        {
            "--from": {
                **_NAMES,
                "dest": "sender",
                "help": "only theirs, repeatable; ends once all have exited",
            },
            "--timeout": {"type": seconds, "metavar": "SECONDS", "help": "default: wait for ever"},
        },
    ),
    "read": _Verb(verbs.read, "show a message and mark it read", {"message": _MESSAGE}),
    "send": _Verb(
        _send,
        "send a message",
        {
            "text": {**_TEXT, "nargs": "?"},
            "--to": {**_NAMES, "help": "a recipient's name or label; repeat it, or use commas, for more"},
            "--cc": {**_NAMES, "help": "a recipient of a copy"},
            "--subject": {"help": "a line that the recipient sees before reading"},
            "--reply-to": {
                "metavar": "ID",
                "help": "the message that this follows; with no --to, its sender",
            },
            "--type": {"help": f"one of {', '.join(TYPES)}; default: note"},
            "--body": {
                "metavar": "JSON",
                "help": "that type's fields, in place of TEXT; - for standard input",
            },
            "--key": _KEY,
            **_MODES,
        },
    ),
    "reply": _Verb(
        _reply,
        "answer a message's sender, and mark it read",
        {"message": _MESSAGE, "text": _TEXT, "--key": _KEY, **_MODES},
    ),
    "thread": _Verb(verbs.thread, "show the turns of a thread that you may see", {"message": _MESSAGE}),
    "search": _Verb(
        _search,
        "find your mail, sent or received, that holds every word",
        {
            "words": {"metavar": "WORDS", "nargs": "+"},
            "--limit": {"type": count, "default": 20, "metavar": "N", "help": "default: the newest 20"},
        },
    ),
    "report": _Verb(_report, "tell the run's host of trouble with the bus", {"text": _TEXT, "--key": _KEY}),
    "receipts": _Verb(
        verbs.receipts,
        "show how far your messages got",
        {
            "message": {**_MESSAGE, "nargs": "?"},
            "--unresolved": {"action": "store_true", "help": "only those still under way or unread"},
        },
    ),
    "rejects": _Verb(verbs.rejects, "list your sends that the hub refused"),
    "cancel": _Verb(
        verbs.cancel,
        "withdraw a delivery that is still unread",
        {"delivery": {"type": int, "metavar": "DELIVERY", "help": "its number, from `send` or `receipts`"}},
    ),
    "mcp": _Verb(
        "agent.mcp.stdio.serve",
        "serve these verbs as MCP tools on standard input and output",
        {"--wake": {"action": "store_true", "help": "hand direct mail to the Claude Code that starts this"}},
    ),
    "setup": _Verb(
        "cli.agent.setup.command.setup",
        "give a runtime the MCP tools, and notices of unread mail",
        {
            "name": {"choices": ("claude", "codex", "opencode", "gemini")},
            "--wake": {"action": "store_true", "help": "claude only: let direct mail start a window's turn"},
            "--undo": {"action": "store_true", "help": "take them away again"},
            "--dry-run": {"action": "store_true", "help": "only show what would change"},
        },
    ),
    "notice": _Verb(
        "cli.agent.notice.notice",
        "for a runtime's hook: say who you are and how much mail waits",
        {
            "--format": {
                "choices": ("claude", "codex", "gemini", "opencode", "text"),
                "default": "text",
                "dest": "form",
            }
        },
    ),
}
_QUOTING = "Put a text in quotes, and after `--` if it begins with a dash. "
_PAGED = ("agents", "inbox", "wait", "read", "thread", "search", "receipts", "rejects")

# With no width given, argparse imports shutil and all its compression libraries.
_FORMATTER = partial(argparse.HelpFormatter, width=100)


class _Once(argparse.Action):
    """Stores a value. argparse's own action lets a second one replace the first in silence."""

    _given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: Any,
        values: Any,
        option_string: Optional[str] = None,
    ) -> None:
        if self._given and getattr(namespace, self.dest) != values:
            parser.error(f"{option_string} is given twice, and takes one value")
        self._given = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        advice = _QUOTING * message.startswith("unrecognized arguments")
        raise Refusal("usage", f"{message[:1].upper()}{message[1:]}.", f"{advice}See `{self.prog} --help`.")


def main() -> int:
    gc.freeze()  # or the collections at exit spend milliseconds on what the imports made
    if not sys.stdout:  # it is closed, so the next file or socket would take its number, and the output
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, 1)
    words = sys.argv[1:]
    as_json = "--json" in words[: words.index("--") if "--" in words else None]
    try:
        arguments = vars(_parser(words).parse_args(words))
        del arguments["json"]
        if as_json and "page" in arguments:
            arguments["page"] = None
        output = _run(_VERBS[arguments.pop("verb")], LocalCaller(arguments.pop("chosen", None)), arguments)
        return _show(output, as_json) if output else 0
    except Refusal as refusal:
        if not as_json:
            _complain(refusal.message)
        if (not as_json or _print(encode(refusal.document()) + b"\n")) and isinstance(refusal, Rejected):
            refusal.shown()
        return _status(refusal)
    except KeyboardInterrupt:
        return 130


def _status(refusal: Refusal) -> int:
    return 3 if isinstance(refusal, Unreachable) else 2 if refusal.code == "usage" else 1


def _show(output: verbs.Output, as_json: bool) -> int:
    """Prints it, and marks it as seen only if that is possible."""
    data = (encode(output.document) if as_json else output.text.encode()) + b"\n"
    if as_json and output.aside:
        _complain(output.aside)
    if output.shown is None:
        _print(data)
        return output.status
    # Mail is marked after its heading and before its content, so a read that loses to a cancel shows none.
    end = len(data) if not output.lost else 1 if as_json else data.index(b"\n") + 1
    if not _print(data[:end], "Nothing was marked read."):
        _complain("Nobody reads its output. Nothing was marked read.")
        return 1
    try:
        output.shown()
    except Refusal as refusal:
        if output.lost and isinstance(refusal, Unreachable):  # the hub may have marked it
            output.lost()
        if output.lost:
            _print(encode(refusal.document())[1:] + b"\n" if as_json else b"</runbus>\n")
        _complain(refusal.message)
        return _status(refusal)
    printed = False
    try:
        printed = _print(data[end:], "Read it again.")
    finally:
        if output.lost and not printed:
            output.lost()
    return output.status if printed else 1


def _run(verb: _Verb, caller: LocalCaller, arguments: dict[str, Any]) -> Optional[verbs.Output]:
    if not isinstance(verb.run, str):
        return verb.run(caller.mailbox(), **arguments)
    module, name = verb.run.rsplit(".", 1)
    return getattr(import_module(f"runbus.{module}"), name)(caller, **arguments)


def _parser(words: list[str]) -> _Parser:
    """Only the chosen verb's parser is built, unless help or an error must list them all."""
    parser = _Parser("runbus-agent", description="An agent's mail on runbus.", formatter_class=_FORMATTER)
    choices = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for name in words[:1] if words and words[0] in _VERBS else _VERBS:
        _, text, arguments = _VERBS[name]
        verb = choices.add_parser(
            name, help=text, description=text, formatter_class=_FORMATTER, allow_abbrev=False
        )
        verb.register("action", None, _Once)
        modes = verb.add_mutually_exclusive_group() if "--direct" in (arguments or {}) else verb
        for argument, options in (arguments or {}).items():
            (modes if argument in _MODES else verb).add_argument(argument, **options)
        if name in _PAGED:
            verb.add_argument("--page", type=count, default=1, metavar="N", help="which page of a long text")
        if name != "setup":
            verb.add_argument(
                "--as", dest="chosen", metavar="NAME", help="which of your identities, by name or label"
            )
        verb.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _print(data: bytes, otherwise: str = "What it did still stands.") -> bool:
    """False if the pipe is closed."""
    try:
        with open(1, "wb", closefd=False) as output:
            output.write(data)
    except BrokenPipeError:
        return False
    except OSError as error:
        sys.exit(f"runbus-agent: Its output cannot be written: {error.strerror}. {otherwise}")
    return True


def _complain(text: str) -> None:
    print(cut(printable(f"runbus-agent: {text}")), file=sys.stderr)
