"""Tells the kind of a failed turn from the runtime's text and the provider's HTTP status."""

import re
from typing import Optional

from ...rules.link.reports import Failure, TurnReport

_MOST_SEARCHED = 4000
_LONG_RETRY_SECONDS = 30
# Providers report an empty account with 400, 403 or 429, so this text counts for more than the status.
_BILLING = (
    r"credit balance|insufficient.(quota|credit|funds|balance)|billing.error|payment required"
    r"|(out of|no) credits?\b|billing (is not|to be|hard limit|account)"
)
_STATUSES: dict[object, Failure] = {
    401: "login",
    402: "billing",
    403: "login",
    408: "network",
    429: "rate-limit",
    529: "rate-limit",
}
_TEXTS: dict[Failure, str] = {
    "rate-limit": r"rate.?limit|too many requests|usage.?limit|quota|resource.?exhausted|overloaded",
    "login": r"authenticat|unauthori[sz]ed|api.?key|\blog ?in\b|logged (in|out)|credentials",
    "network": r"connect(ion)? (error|refused|reset|failed)|(cannot|unable to) connect|disconnected|network"
    r"|fetch failed|timed? ?out|\bE(CONN[A-Z]+|NOTFOUND|AI_AGAIN)\b",
}


def failure_of(text: str, status: object = None) -> Failure:
    """Return the kind of failure. A provider's own fault (5xx) is `network`, since it passes by itself."""
    text = text[:_MOST_SEARCHED]
    if re.search(_BILLING, text, re.I):
        return "billing"
    code = status if isinstance(status, int) else 0
    named: Optional[Failure] = next((kind for kind in _TEXTS if re.search(_TEXTS[kind], text, re.I)), None)
    return _STATUSES.get(code) or named or ("network" if 500 <= code < 600 else "other")


class Retries:
    """A runtime's retries of one model call. Once they hold it up for long, they count as a failure."""

    def __init__(self) -> None:
        self._since: Optional[float] = None
        self._is_reported = False

    def add(self, text: str, now: float, retry_at: float, status: object = None) -> Optional[TurnReport]:
        """Note a retry, and return the failure if it is the first to end that long after they began."""
        self._since = now if self._since is None else self._since
        if self._is_reported or retry_at - self._since < _LONG_RETRY_SECONDS:
            return None
        self._is_reported = True
        return TurnReport("failed", f"It is still retrying: {text}", failure_of(text, status), retry_at)

    def end(self) -> bool:
        """Note that the call is over, and return whether its retries were reported."""
        was_reported, self._since, self._is_reported = self._is_reported, None, False
        return was_reported
