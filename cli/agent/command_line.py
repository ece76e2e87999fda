"""The command line of `runbus-agent`, made from the declarations. It imports little, to start quickly."""

import argparse
import os
import sys
from functools import partial
from typing import Any, NoReturn, Optional

from ...agent import verbs
from ...agent.caller import LocalCaller
from ...agent.compose import from_command_line
from ...agent.mailbox.mailbox import Output, Rejected
from ...agent.pages import cut
from ...client.channel import Unreachable
from ...rules import operations
from ...rules.operations.declaration import GROUPS, Argument
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.wrapper import printable

_QUOTING = "Put a text in quotes, and after `--` if it begins with a dash. "

# With no width given, argparse imports shutil and all its compression libraries.
_FORMATTER = partial(argparse.HelpFormatter, width=100)
# `_Parser.error` reads argparse's messages in English, and the search for translations takes a millisecond.
argparse.__dict__["_"] = str


class _Once(argparse.Action):
    """Store a value. argparse's own action lets a second one replace the first in silence."""

    _given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Optional[str] = None) -> None:
        if self._given and getattr(namespace, self.dest) != values:
            parser.error(f"{option_string} is given twice, and takes one value")
        self._given = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        advice = _QUOTING * message.startswith("unrecognized arguments")
        if message.endswith(": expected one argument"):
            advice = f"Write a value that begins with a dash as {message.split()[1].rstrip(':')}=VALUE. "
        raise Refusal("usage", f"{message[:1].upper()}{message[1:]}.", f"{advice}See `{self.prog} --help`.")


def run() -> int:
    if not sys.stdout:  # it is closed, so the next file or socket would take its number, and the output
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, 1)
    words = sys.argv[1:]
    as_json = "--json" in words[: words.index("--") if "--" in words else None]
    try:
        typed = vars(_parser(words).parse_args(words))
        verb = operations.find(typed["verb"])
        arguments = {it.name: from_command_line(it, typed.get(it.name)) for it in verb.agent_arguments}
        if as_json and "page" in arguments:
            arguments["page"] = None
        output = verbs.perform(verb, LocalCaller(typed.get("chosen")), arguments)
        return _show(output, as_json) if output else 0
    except Refusal as refusal:
        if not as_json:
            _complain(refusal.message)
        if (not as_json or _print(encode(refusal.document()) + b"\n")) and isinstance(refusal, Rejected):
            refusal.shown()
        return _status(refusal)
    except KeyboardInterrupt as interrupt:
        if interrupt.args:
            _complain(str(interrupt))
        return 130


def _status(refusal: Refusal) -> int:
    return 3 if isinstance(refusal, Unreachable) else 2 if refusal.code == "usage" else 1


def _show(output: Output, as_json: bool) -> int:
    """Print an output and return the exit status. It is marked as seen only if it can be printed."""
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


def _parser(words: list[str]) -> _Parser:
    """Build the chosen verb's parser, or every verb's if help or an error must list them."""
    parser = _Parser("runbus-agent", description="An agent's mail on runbus.", formatter_class=_FORMATTER)
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}

    def add_parser(group: str, name: str, help: str) -> _Parser:
        return groups[group].add_parser(
            name, help=help, description=help, formatter_class=_FORMATTER, allow_abbrev=False
        )

    chosen = [name for name in (" ".join(words[:2]), *words[:1]) if name in operations.NAMES]
    for verb in map(operations.find, chosen[:1] or operations.NAMES):
        if verb.group not in groups:
            group = add_parser("", verb.group, GROUPS[verb.group])
            groups[verb.group] = group.add_subparsers(metavar="COMMAND", required=True)
        command = add_parser(verb.group, verb.verb, verb.help)
        command.set_defaults(verb=verb.name)
        for argument in verb.agent_arguments:
            _add(command, argument)
        if verb.name != "setup":
            command.add_argument("--as", dest="chosen", action=_Once, metavar="NAME", help="Which identity")
        command.add_argument("--json", action="store_true", help="Print one JSON document")
    return parser


def _add(command: argparse.ArgumentParser, argument: Argument) -> None:
    name, flag, repeats = argument.name, argument.flag, argument.repeats
    choices = f"One of {', '.join(argument.choices)}" * bool(argument.choices)
    text = ". ".join(filter(None, [choices, argument.help, "Repeatable" * bool(flag and repeats)]))
    text = text.replace("%", "%%")
    if "|" in flag:  # a flag for each choice
        group = command.add_mutually_exclusive_group()
        for each in flag.split("|"):
            group.add_argument(each, dest=name, action="store_const", const=each[2:], help=argument.help)
    elif flag and argument.kind is bool:
        command.add_argument(flag, dest=name, action="store_true", help=text)
    elif flag:
        action = "append" if repeats else _Once
        command.add_argument(flag, dest=name, action=action, metavar=argument.metavar, help=text)
    elif argument.usage and not (argument.required or repeats):
        # With nargs="?", the text in `reply ID --attach FILE TEXT` would be taken as missing.
        command.add_argument(name, metavar=argument.usage, help=text).required = False
    elif argument.usage:
        nargs: Any = ("+" if repeats else None) if argument.required else "*"
        command.add_argument(name, nargs=nargs, metavar=argument.metavar, help=text)


def _print(data: bytes, otherwise: str = "What it did still stands.") -> bool:
    """Write to standard output. Return False if the pipe is closed."""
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
