"""Parses durations such as 90m, from flags and launch profiles."""

import re

from ...rules.authority import MAX_GRANT_SECONDS
from ...rules.joining import MAX_INVITE_SECONDS
from ...rules.refusal import Refusal
from ...rules.text.phrases import UNITS, span


def grant_seconds(text: str | None) -> int | None:
    return _seconds(text, "A grant", MAX_GRANT_SECONDS)


def invite_seconds(text: str | None) -> int | None:
    return _seconds(text, "An invite", MAX_INVITE_SECONDS)


def _seconds(text: str | None, what: str, longest: int) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]{0,8})([dhms])", text)
    if not match or (seconds := int(match[1]) * UNITS[match[2]]) > longest:
        remedy = f"Give a duration such as 90m or 12h, from 1s to {span(longest)}."
        raise Refusal("usage", f"{what} cannot last {text!r}.", remedy)
    return seconds
