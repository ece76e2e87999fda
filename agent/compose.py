"""The flags of `send`, turned into a draft. The operator's command shares this."""

import sys
from collections.abc import Sequence
from typing import Optional

from ..rules.body import LARGE_WORK, TYPES
from ..rules.draft import MAX_REQUEST_BYTES, Draft, Mode, load_draft, split_names, text_body
from ..rules.refusal import Refusal, quote
from ..rules.shapes import parse


def compose(
    to: Sequence[str],
    cc: Sequence[str],
    subject: Optional[str],
    reply_to: Optional[str],
    type: Optional[str],
    text: Optional[str],
    body: Optional[str],
    mode: Optional[Mode] = None,
) -> Draft:
    """Text with no type is a note. A `text` or `body` of `-` is read from standard input."""
    if type is not None and type not in TYPES:
        raise Refusal("usage", f"There is no type {quote(type)}.", f"Use one of: {', '.join(TYPES)}.")
    if not to and not cc and reply_to is None:
        raise Refusal("usage", "The message has no recipient.", "Name one with --to; nothing is broadcast.")
    kind = type or "note"
    if text is not None and body is None:
        if kind == "answer" and reply_to is None:
            raise Refusal("usage", "An answer needs the message that it answers.", "Add --reply-to ID.")
        content = text_body(kind, given_text(text), reply_to)
    elif body is not None and type is not None and text is None:
        content = parse(given_text(body))
    else:
        raise Refusal(
            "usage", "Give the content in one way:", "TEXT, or - for standard input, or --type T --body JSON."
        )
    beside = {"to": split_names(to), "cc": split_names(cc), "subject": subject, "reply_to": reply_to}
    return load_draft({"type": kind, "body": content, "mode": mode, **beside})


def given_text(argument: str) -> str:
    """The argument itself, or all of standard input for `-`."""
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
