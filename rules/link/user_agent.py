"""How runbus's own clients name their version to the hub."""

from typing import Optional

RELEASE = 2  # counts releases, so raise it before each
USER_AGENT = f"runbus/{RELEASE}"


def is_older(user_agent: Optional[str], content_type: Optional[str]) -> Optional[bool]:
    """Tell from a request's headers whether an earlier release sent it. None means another program did.

    The first release sends no `User-Agent`, and names JSON on every call.
    """
    if user_agent is None:
        return True if content_type == "application/json" else None
    name, _, release = user_agent.partition("/")
    is_ours = name == "runbus" and release.isdecimal() and len(release) < 10
    return int(release) < RELEASE if is_ours else None
