"""The seven message types, and what each body may hold."""

import json
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

from .refusal import Refusal, quote
from .shapes import check_text, one_of

MessageType = Literal["finding", "rank", "question", "answer", "handoff", "note", "cost"]
Body = dict[str, Any]

MAX_BODY_BYTES = 8192
MAX_REFS = 32
LARGE_WORK = "Send long text as a file, with --attach FILE or a tool's `attach`."

Check = Callable[[object, str], None]


def _text(value: object, where: str) -> None:
    if not isinstance(value, str) or not value:
        raise Refusal("invalid", f"{where} must be a non-empty string, not {quote(value)}.")
    check_text(value, where)


def _fraction(value: object, where: str) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= 1:
        raise Refusal("invalid", f"{where} must be a number from 0 to 1, not {quote(value)}.")


def _refs(value: object, where: str) -> None:
    if not isinstance(value, list) or len(cast("list[object]", value)) > MAX_REFS:
        raise Refusal("invalid", f"{where} must be a list of at most {MAX_REFS} strings.")
    for index, ref in enumerate(cast("list[object]", value)):
        _text(ref, f"{where}[{index}]")


class Fields(NamedTuple):
    required: dict[str, Check]
    optional: dict[str, Check]


TYPES: dict[str, Fields] = {
    "finding": Fields(
        {"claim": _text, "provenance": one_of("computed", "fetched", "recalled", "testimony")},
        {"id": _text, "evidence": _text, "refs": _refs, "confidence": _fraction},
    ),
    "rank": Fields({"re": _text, "score": _fraction, "basis": _text}, {}),
    "question": Fields({"text": _text}, {"to": _text, "re": _text}),
    "answer": Fields({"re": _text, "text": _text}, {}),
    "handoff": Fields({"path": _text, "status": one_of("draft", "ready", "blocked")}, {"note": _text}),
    "note": Fields({"text": _text}, {}),
    "cost": Fields({"consumed": _text, "produced": _text}, {}),
}
RANKABLE = ("finding", "handoff")

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, sort_keys=True)


def check_body(kind: str, body: Body) -> None:
    """Refuse a body whose fields do not fit its type."""
    required, optional = TYPES[kind]
    for name, value in body.items():
        check = required.get(name) or optional.get(name)
        if check is None:
            known = ", ".join([*required, *optional])
            raise Refusal(
                "unknown-field", f"A {kind} has no field {quote(name)}.", f"Its fields are: {known}."
            )
        check(value, f"body.{name}")
    for name in required:
        if name not in body:
            raise Refusal("invalid", f"A {kind} needs body.{name}.", f"Give: {', '.join(required)}.")


def encode_body(body: Body) -> str:
    """Encode a body as the compact JSON that is stored, or refuse its size. Equal bodies give equal bytes."""
    text = _ENCODER.encode(body)
    size = len(text.encode())
    if size > MAX_BODY_BYTES:
        cause = f"The body is {size:,} bytes; the limit is {MAX_BODY_BYTES:,}."
        longest = max(body, key=lambda name: len(str(body[name])))
        plain = f"{cause} Attach long text as a file."
        raise Refusal("too-large", cause, LARGE_WORK, field=f"body.{longest}", plain=plain)
    return text


def with_id(kind: str, body: Body, message_id: str) -> Body:
    """Fill in a finding's `id`, which is that of its message. Other bodies are returned as they are."""
    if kind != "finding":
        return body
    if body.get("id", message_id) != message_id:
        raise Refusal(
            "invalid",
            f"body.id is {quote(body['id'])}, but this message would be {message_id}.",
            "Leave it out: the hub fills it in.",
        )
    return {**body, "id": message_id}
