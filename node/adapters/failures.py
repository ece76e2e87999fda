"""Tells the kind of a failed turn from the runtime's text and the provider's HTTP status."""

import re
from typing import Optional

from ...rules.link.reports import Failure

_MOST_SEARCHED = 4000
# Providers report an empty account with 400, 403 or 429, so this text counts for more than the status.
_BILLING = r"credit balance|insufficient.(quota|credit|funds|balance)|billing.error|payment required"
_BILLING += r"|(out of|no) credits?\b|billing (is not|hard limit|account)"
_STATUSES: dict[object, Failure] = {401: "login", 402: "billing", 403: "login", 408: "network"}
_STATUSES |= {429: "rate-limit", 529: "rate-limit"}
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
