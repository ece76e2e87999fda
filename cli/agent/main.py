"""The command line of `runbus-agent`. It starts once for each call, so it imports little."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn, Optional

from ...client.channel import Unreachable
from ...rules.body import TYPES
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.wrapper import printable
from . import verbs
from .compose import compose, given_text
from .mailbox import Mailbox
from .spool_mailbox import SpoolMailbox


class _Verb(NamedTuple):
    """`run` takes the mailbox, and each argument by name."""

    run: Callable[..., verbs.Output]
    help: str
    arguments: Optional[dict[str, dict[str, Any]]] = None


def seconds(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError
    return float(text)


def _send(mailbox: Mailbox, key: Optional[str], **flags: Any) -> verbs.Output:
    return verbs.send(mailbox, compose(**flags), key)


def _reply(mailbox: Mailbox, message: str, text: str, key: Optional[str]) -> verbs.Output:
    return verbs.reply(mailbox, message, given_text(text), key)


_MESSAGE = {"metavar": "ID", "help": "a message's id"}
_TEXT = {"metavar": "TEXT", "help": "the text, or - to read it from standard input"}
_KEY = {"help": "a request key; repeating a send with the same key sends nothing twice"}
_NAMES: dict[str, Any] = {"action": "append", "default": [], "metavar": "AGENT"}

_VERBS = {
    "whoami": _Verb(verbs.whoami, "show your name, label and run"),
    "agents": _Verb(verbs.agents, "list who is in your run"),
    "inbox": _Verb(verbs.inbox, "list unread mail; this marks nothing as read"),
    "wait": _Verb(
        verbs.wait,
        "list unread mail as soon as there is any",
        {
            "--from": {"dest": "sender", "metavar": "AGENT", "help": "only theirs; ends if they exit"},
            "--timeout": {"type": seconds, "metavar": "SECONDS", "help": "default: wait for ever"},
        },
    ),
    "read": _Verb(verbs.read, "show a message and mark it read", {"message": _MESSAGE}),
    "send": _Verb(
        _send,
        "send a message",
        {
            "text": {**_TEXT, "nargs": "?"},
            "--to": {**_NAMES, "help": "a recipient's name or label; repeat it for more"},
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
        },
    ),
    "reply": _Verb(
        _reply,
        "answer a message's sender, and mark it read",
        {"message": _MESSAGE, "text": _TEXT, "--key": _KEY},
    ),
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
}

# With no width given, argparse imports shutil and all its compression libraries.
_FORMATTER = partial(argparse.HelpFormatter, width=100)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal("usage", f"{message[:1].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def main() -> int:
    words = sys.argv[1:]
    as_json = "--json" in words[: words.index("--") if "--" in words else None]
    try:
        arguments = vars(_parser(words).parse_args(words))
        del arguments["json"]
        output = _VERBS[arguments.pop("verb")].run(open_mailbox(), **arguments)
    except Refusal as refusal:
        if as_json:
            _print(encode(refusal.document()))
        else:
            print(printable(f"runbus-agent: {refusal.message}"), file=sys.stderr)
        return 3 if isinstance(refusal, Unreachable) else 2 if refusal.code == "usage" else 1
    except KeyboardInterrupt:
        return 130
    _print(encode(output.document) if as_json else output.text.encode())
    return 0


def open_mailbox() -> Mailbox:
    spool = os.environ.get("RUNBUS_SPOOL")
    if not spool:
        raise Refusal(
            "no-identity",
            "This process is not part of a launched agent, so it has no mailbox.",
            "Start one with `runbus launch`. Operators use `runbus`.",
        )
    return SpoolMailbox(os.path.abspath(spool))


def _parser(words: list[str]) -> _Parser:
    """Only the chosen verb's parser is built, unless help or an error must list them all."""
    parser = _Parser("runbus-agent", description="An agent's mail on runbus.", formatter_class=_FORMATTER)
    choices = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for name in words[:1] if words and words[0] in _VERBS else _VERBS:
        _, text, arguments = _VERBS[name]
        verb = choices.add_parser(
            name, help=text, description=text, formatter_class=_FORMATTER, allow_abbrev=False
        )
        for argument, options in (arguments or {}).items():
            verb.add_argument(argument, **options)
        verb.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _print(data: bytes) -> None:
    with suppress(BrokenPipeError), open(1, "wb", closefd=False) as output:
        output.write(data + b"\n")
