"""The spelling of names, labels and message ids."""

import re
from collections.abc import Iterable
from typing import Optional

from .refusal import Refusal, quote

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}"


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(NAME, name):
        raise Refusal(
            "invalid",
            f"{quote(name)} cannot be {what}.",
            "Use 1 to 80 characters: a letter or digit, then also `_`, `.` and `-`.",
        )
    return name


def known_as(name: str, label: Optional[str], run: Optional[str] = None) -> str:
    """Name an agent for a person: `builder in fix-auth (odile_banerjee)`.

    A command that is offered takes the bare name instead, which never passes to another agent.
    """
    where = f" in {run}" if run else ""
    return f"{label}{where} ({name})" if label else f"{name}{where}"


def split_id(message_id: str) -> Optional[tuple[str, int]]:
    """Split a message id into sender and sequence number, or return None if it is no id."""
    match = re.fullmatch(f"({NAME})-([1-9][0-9]{{0,14}})", message_id)
    return (match[1], int(match[2])) if match else None


def no_such_message(message_id: str) -> Refusal:
    """Build the refusal for a missing message. A hidden one gets the same words."""
    return Refusal(
        "unknown-message",
        f"There is no message {quote(message_id)} that you can see here.",
        "Check the id against your inbox and receipts.",
    )


def withdrawn(message_id: str) -> Refusal:
    """Build the refusal for a cancelled copy. Only its recipient may be told this."""
    return Refusal("cancelled", f"{message_id} was withdrawn before you read it.")


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    """Offer the known names that are close to a mistyped one, or return `otherwise`."""
    from difflib import get_close_matches  # slow to import, and only refusals need it

    spellings = {each.lower(): each for each in known}
    near = get_close_matches(name[:80].lower(), spellings, n=3)
    return f"Did you mean {' or '.join(spellings[each] for each in near)}?" if near else otherwise
