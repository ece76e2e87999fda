"""A request to send, as its sender wrote it."""

import json
import os
from collections.abc import Iterable
from dataclasses import field, replace
from typing import Any, Literal, Optional, Union, cast

from .body import TYPES, Body, MessageType, check_body, encode_body
from .frozen import frozen
from .refusal import Refusal
from .shapes import check_text, load
from .work.attachments import Attachment, as_rows, check_attachments

Mode = Literal["inbox", "direct"]

# As a recipient: the run's hosts or, with none, the hub's admins.
HOST = "@host"
# As a recipient: the run's other agents that can receive.
ALL = "@all"

MAX_RECIPIENTS = 64
MAX_SUBJECT = 200
MAX_KEY = 200
_MAX_NAME = 1000  # a remote address included
MAX_REQUEST_BYTES = 128 * 1024

# The hub derives all of these. Written in a request, they count for nothing.
_CLAIMS = frozenset(("agent", "from", "sender", "run", "seq", "ts", "v", "role", "scope", "authority"))


@frozen
class Draft:
    """A message to send. With `reply_to` and no `to`, it goes to the other side of that message."""

    type: MessageType
    body: Body
    to: list[str] = field(default_factory=list[str])
    cc: list[str] = field(default_factory=list[str])
    subject: Optional[str] = None
    reply_to: Optional[str] = None
    mode: Optional[Mode] = None
    attachments: list[Attachment] = field(default_factory=list[Attachment])
    commit: Optional[str] = None


def load_draft(value: object) -> Draft:
    if isinstance(value, dict):
        value = {name: each for name, each in cast("dict[str, Any]", value).items() if name not in _CLAIMS}
    return load(Draft, value, strict=True)


def split_names(written: Union[str, Iterable[str], None]) -> list[str]:
    """Split comma-separated recipients, so that `a,b` is two. No name holds a comma."""
    names: list[str] = []
    for each in [written] if isinstance(written, str) else written or ():
        names += [name.strip() for name in each.split(",") if name.strip()] or [each]
    return names


def text_body(kind: str, text: str, re: Optional[str] = None) -> Body:
    """Build the body of a type that needs only text, or refuse another type."""
    if "text" not in TYPES[kind].required:
        needs = ", ".join(TYPES[kind].required)
        raise Refusal("invalid", f"A {kind} is more than text.", f"Give a JSON body with: {needs}.")
    return {"re": re, "text": text} if kind == "answer" and re else {"text": text}


def reply_draft(message_id: str, text: str, mode: Optional[Mode] = None) -> Draft:
    return Draft("answer", text_body("answer", text, message_id), reply_to=message_id, mode=mode)


def report_draft(text: str) -> Draft:
    """Build a report of trouble with the bus, addressed to the run's host."""
    return Draft("note", {"text": text}, [HOST], subject="Report", mode="inbox")


def check_draft(draft: Draft) -> None:
    """Refuse a draft for whatever can be judged without the hub's state."""
    count = len(draft.to) + len(draft.cc)
    if not count and draft.reply_to is None:
        raise Refusal("invalid", "The message has no recipient.", f"Name one in `to`, or {ALL}.")
    if count > MAX_RECIPIENTS:
        raise Refusal("invalid", f"{count} recipients; the limit is {MAX_RECIPIENTS}.", "Split the list.")
    if any(len(name) > _MAX_NAME for name in (*draft.to, *draft.cc, draft.reply_to or "")):
        raise Refusal(
            "too-large", "A recipient or `reply_to` is far too long for a name or an id.", "Check it."
        )
    if draft.subject is not None:
        check_text(draft.subject, "subject")
        if not 0 < len(draft.subject) <= MAX_SUBJECT:
            raise Refusal(
                "invalid",
                f"A subject has 1 to {MAX_SUBJECT} characters.",
                "Put the rest in the body.",
                field="subject",
            )
    check_body(draft.type, draft.body)
    encode_body(draft.body)
    if draft.attachments:
        check_attachments(draft.attachments)
    if draft.commit is not None:
        from .work.code import check_commit  # a plain send must not pay for that module

        check_commit(draft.commit)


def without_paths(draft: Draft) -> Draft:
    """Return the draft as the hub gets it. It is not told where the files lie on this machine."""
    return replace(draft, attachments=[replace(each, path=None) for each in draft.attachments])


def answered(draft: Draft) -> Optional[str]:
    """Return the id of the message that this one replies to, which replying marks as read."""
    return draft.reply_to or (draft.body.get("re") if draft.type == "answer" else None)


def new_key() -> str:
    return os.urandom(12).hex()


def request_key(given: Optional[str]) -> str:
    """Return the given key, once it is checked, or else a new one."""
    return new_key() if given is None else check_key(given)


def check_key(key: object) -> str:
    """Return a valid request key, or refuse. Keys travel in an HTTP header, so they are plain ASCII."""
    if isinstance(key, str) and 0 < len(key) <= MAX_KEY and key.isascii() and key.isprintable():  # noqa: SIM102
        if key == key.strip():
            return key
    raise Refusal(
        "invalid", f"A request key is 1 to {MAX_KEY} printable ASCII characters, with no outer space."
    )


_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True)


def as_written(run: str, draft: Draft) -> bytes:
    """Encode what two requests with one key must share. Labels are compared unresolved."""
    content = [run, draft.type, draft.body, draft.to, draft.cc, draft.subject, draft.reply_to, draft.mode]
    files = [as_rows(draft.attachments)] if draft.attachments else []
    return _CANONICAL.encode([*content, *files, *([draft.commit] if draft.commit else [])]).encode()
