"""The JSONL envelope, version 1: one message a line, as exports write it and imports read it."""

import math
import re
from datetime import datetime
from typing import Any, NamedTuple, cast

from .body import TYPES, Body, check_body, encode_body, with_id
from .names import check_name
from .refusal import Refusal, quote
from .shapes import check_text, check_type, one_of, parse

VERSION = 1
MAX_LINE_BYTES = 64 * 1024

_KEYS = ("v", "run", "agent", "seq", "ts", "type", "body")
_EXTENSIONS = ("req", "corrects", "supersedes", "retracts")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d(:?\d\d)?)", re.ASCII)


class Envelope(NamedTuple):
    """One checked line of a JSONL file. `text` is the body as it is stored."""

    run: str
    agent: str
    seq: int
    ts: str
    type: str
    body: Body
    text: str


def line(run: str, agent: str, seq: int, ts: str, kind: str, body: str) -> str:
    """Write one envelope as a line. `body` is JSON already, and no other value can need escaping."""
    heading = f'"v":{VERSION},"run":"{run}","agent":"{agent}","seq":{seq},"ts":"{ts}","type":"{kind}"'
    return f'{{{heading},"body":{body}}}\n'


def read_line(text: str, keep_extra_fields: bool) -> Envelope:
    try:
        value = parse(text)
    except Refusal as refusal:
        raise Refusal(
            refusal.code, refusal.message, "Each line holds one whole envelope, and ends in LF."
        ) from None
    if not isinstance(value, dict):
        raise Refusal("invalid", "This is not a JSON object.", "Each line holds one envelope.")
    fields = cast("dict[str, Any]", value)
    _check_keys(fields)
    run, agent, seq, ts, kind, body = (fields[name] for name in _KEYS[1:])
    for name in ("run", "agent", "ts", "type"):
        check_type(str, fields[name], f"`{name}`")
    check_name(run, "a run's name")
    check_name(agent, "an agent's name")
    check_type(int, seq, "`seq`")
    _check_time(ts)
    one_of(*TYPES)(kind, "`type`")
    check_type(dict, body, "`body`")
    body = with_id(kind, _checked_body(kind, body, keep_extra_fields), f"{agent}-{seq}")
    return Envelope(run, agent, seq, ts, kind, body, encode_body(body))


def _check_keys(fields: dict[str, Any]) -> None:
    if type(fields.get("v", VERSION)) is not int:
        raise Refusal("invalid", f"`v` must be the whole number {VERSION}, not {quote(fields['v'])}.")
    if fields.get("v", VERSION) != VERSION:
        raise _extension(f"`v` {quote(fields['v'])}")
    for name in fields:
        if name not in _KEYS:
            raise _extension(f"The envelope key {quote(name)}")
    for name in _KEYS:
        if name not in fields:
            raise Refusal("invalid", f"`{name}` is missing.", f"An envelope has: {', '.join(_KEYS)}.")


def _check_time(ts: str) -> None:
    try:
        if not _TIME.fullmatch(ts):
            raise ValueError
        datetime.fromisoformat(ts)
    except ValueError:
        remedy = "Write it like 2027-01-02T09:30:00+01:00."
        raise Refusal(
            "invalid", f"`ts` is {quote(ts)}, not an ISO 8601 time with an offset.", remedy
        ) from None


def _checked_body(kind: str, body: Body, keep_extra_fields: bool) -> Body:
    required, optional = TYPES[kind]
    extra = {name: value for name, value in body.items() if name not in required and name not in optional}
    for name in extra:
        if name in _EXTENSIONS:
            raise _extension(f"The body field {quote(name)}")
        if not keep_extra_fields:
            raise Refusal(
                "unknown-field", f"A {kind} has no field {quote(name)}.", "--keep-extra-fields keeps it."
            )
    check_body(kind, {name: value for name, value in body.items() if name not in extra})
    _check_extra(extra)
    return body


def _check_extra(value: Any) -> None:
    kind: Any = value.__class__
    if kind is str:
        check_text(value, "An extra field")
    elif kind is float and not math.isfinite(value):
        raise Refusal("invalid", "An extra field holds a number that is too large.")
    elif kind is dict or kind is list:
        for each in [*value, *value.values()] if kind is dict else value:
            _check_extra(each)


def _extension(what: str) -> Refusal:
    return Refusal("extension", f"{what} is an extension that runbus would lose.", "Remove it, if it may go.")
