"""Turning what was typed into arguments and drafts. Both commands and the MCP tools share this."""

import os
import sys
from collections.abc import Sequence
from typing import Any, Optional

from ..rules.body import LARGE_WORK
from ..rules.draft import MAX_REQUEST_BYTES, Draft, Mode, load_draft, split_names, text_body
from ..rules.operations.declaration import Argument
from ..rules.refusal import Refusal, quote
from ..rules.shapes import parse

ONLY_FILES = "See the attached."


def from_command_line(argument: Argument, typed: Any) -> Any:
    """Return an argument's value, from the flag, word or words that a parser found for it."""
    if typed in (None, False, (), []):
        return argument.when_missing
    if argument.repeats:
        return argument.joined(list(typed))
    if argument.metavar.endswith("|-"):
        typed = given_text(typed)
    if argument.kind == dict[str, Any]:
        return parse(typed)
    shown_as = argument.flag or argument.metavar
    try:
        return argument.check(argument.kind(typed), shown_as, "usage")
    except ValueError:
        number = "a whole number" if argument.kind is int else "a number"
        raise Refusal("usage", f"{shown_as} cannot be {quote(typed)}.", f"Give {number}.") from None


def compose(
    to: Sequence[str],
    cc: Sequence[str],
    subject: Optional[str],
    reply_to: Optional[str],
    type: Optional[str],
    text: Optional[str],
    body: object,
    mode: Optional[Mode] = None,
    has_files: bool = False,
) -> Draft:
    """Build a draft from the arguments of `send`. Text with no type is a note, or in a reply an answer."""
    if not to and not cc and reply_to is None:
        remedy = "Name one with --to, or as a tool with `to`. @all means every other agent."
        raise Refusal("usage", "The message has no recipient.", remedy)
    if has_files and text is None and body is None:
        text = ONLY_FILES
    kind = type or ("note" if reply_to is None else "answer")
    if text is not None and body is None:
        if kind == "answer" and reply_to is None:
            remedy = "Add --reply-to ID, or as a tool `reply_to`."
            raise Refusal("usage", "An answer needs the message that it answers.", remedy)
        body = text_body(kind, text, reply_to)
    elif body is None or type is None or text is not None:
        ways = "TEXT, or --type T --body JSON; as a tool, `text`, or `type` and `body`."
        raise Refusal("usage", "Give the content in one way:", ways)
    fields = {"to": split_names(to), "cc": split_names(cc), "subject": subject, "reply_to": reply_to}
    return load_draft({"type": kind, "body": body, "mode": mode, **fields})


def check_not_a_file(text: Optional[str], attach: Sequence[str]) -> None:
    """Refuse `--attach A B`, as a shell makes of `--attach *.log`: B would be sent as the text."""
    if attach and text and text not in attach and os.path.isfile(text):
        cause = f"{quote(text)} is a file, but would be sent as the message's text."
        raise Refusal("usage", cause, "Put --attach before each file.")


def given_text(argument: str) -> str:
    """Return the argument itself, or all of standard input for `-`."""
    if argument != "-":
        return argument
    raw = sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1) if sys.stdin else b""
    if len(raw) > MAX_REQUEST_BYTES:
        raise Refusal("too-large", f"Standard input holds over {MAX_REQUEST_BYTES:,} bytes.", LARGE_WORK)
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(
            "invalid", f"Standard input is not UTF-8 (at byte {error.start}).", "Convert it and send again."
        ) from None
