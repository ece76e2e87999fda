"""Parses durations such as 90m, from flags and launch profiles."""

import re
from datetime import UTC, datetime, timedelta

from ...rules.authority import MAX_GRANT_SECONDS
from ...rules.joining import MAX_INVITE_SECONDS
from ...rules.refusal import Refusal, quote
from ...rules.text.phrases import UNITS, span
from ...rules.work.code import DEFAULT_CHECK_SECONDS, MAX_CHECK_SECONDS

_DURATION = re.compile(r"([1-9][0-9]{0,8})([dhms])")


def grant_seconds(text: str | None) -> int | None:
    return _seconds(text, "A grant", MAX_GRANT_SECONDS)


def invite_seconds(text: str | None) -> int | None:
    return _seconds(text, "An invite", MAX_INVITE_SECONDS)


def check_seconds(text: str | None) -> int:
    return _seconds(text, "A check", MAX_CHECK_SECONDS) or DEFAULT_CHECK_SECONDS


def since_time(text: str | None, flag: str = "--since") -> str | None:
    """Return the time that a flag means, in UTC: a duration ago, or an ISO 8601 time, local by default."""
    if text is None:
        return None
    try:
        match = _DURATION.fullmatch(text)
        ago = match and timedelta(seconds=int(match[1]) * UNITS[match[2]])
        return (datetime.now(UTC) - ago if ago else datetime.fromisoformat(text)).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        remedy = "Give a duration such as 90m or 12h, or a time such as 2027-01-04T09:00."
        raise Refusal("usage", f"{flag} cannot be {quote(text)}.", remedy) from None


def _seconds(text: str | None, what: str, longest: int) -> int | None:
    if text is None:
        return None
    match = _DURATION.fullmatch(text)
    if not match or (seconds := int(match[1]) * UNITS[match[2]]) > longest:
        remedy = f"Give a duration such as 90m or 12h, from 1s to {span(longest)}."
        raise Refusal("usage", f"{what} cannot last {text!r}.", remedy)
    return seconds
