"""Turns a draft or an outbox file into a submission, checked as far as it can be without the store."""

from base64 import b64decode
from hashlib import sha256
from typing import Any, Optional, cast

from ..body import LARGE_WORK
from ..draft import MAX_REQUEST_BYTES, Draft, as_written, check_draft, check_key, load_draft
from ..frozen import frozen
from ..refusal import Refusal
from ..shapes import parse
from .wire import Item


@frozen
class Submission:
    """A send to admit, with its `draft` or else its `problem`. A repeat of the key must match `content`."""

    sender: str
    key: Optional[str]
    content: bytes
    draft: Optional[Draft]
    problem: Optional[Refusal] = None


def from_draft(sender: str, run: str, key: str, draft: Draft) -> Submission:
    content = sha256(as_written(run, draft)).digest()
    try:
        check_draft(draft)
    except Refusal as problem:
        return Submission(sender, key, content, None, problem)
    return Submission(sender, key, content, draft)


def from_item(sender: str, run: str, item: Item) -> Submission:
    """Read an outbox file. `sender` and `run` come from the launch record, never from the file."""
    key = None
    try:
        fields = _fields(item)
        key = check_key(fields.pop("key", None))
        return from_draft(sender, run, key, load_draft(fields))
    except Refusal as problem:
        return Submission(sender, key, item.digest.encode(), None, problem)


def _fields(item: Item) -> dict[str, Any]:
    if item.problem == "too-large" or len(item.data) > 2 * MAX_REQUEST_BYTES:
        raise Refusal("too-large", f"The outbox file is over {MAX_REQUEST_BYTES:,} bytes.", LARGE_WORK)
    remedy = "Send with `runbus-agent send`."
    if item.problem:
        raise Refusal("invalid", "The outbox entry is not a regular, readable file.", remedy)
    try:
        value = parse(b64decode(item.data))
    except ValueError:
        raise Refusal("invalid", "The node sent the outbox file garbled.", remedy) from None
    if not isinstance(value, dict):
        raise Refusal("invalid", "The outbox file is not a JSON object.", remedy)
    return cast("dict[str, Any]", value)
