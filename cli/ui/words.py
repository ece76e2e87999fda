"""Formats times, counts and states for people."""

from collections.abc import Mapping
from datetime import datetime

from ...rules.text.phrases import counted as counted
from ...rules.text.phrases import seconds_since
from ...rules.text.phrases import span as span
from .output import Paint

_COLOURS = {
    **dict.fromkeys(
        ("ok", "open", "connected", "ready", "tool-read", "session-included", "delivered"), "green"
    ),
    **dict.fromkeys(
        ("failed", "error", "lost", "unreachable", "needs-login", "key-changed", "diverged"), "red"
    ),
    **dict.fromkeys(("closed", "exited", "parked", "stopped", "left", "cancelled", "gone"), ""),
    "landed": "green",
    "contained": "",
    "conflict": "red",
    "check-failed": "red",
    **dict.fromkeys(("idle", "busy", "running", "active"), "green"),
}


def state(name: str) -> Paint:
    """Colour a state: green is good, red needs a human, and yellow is in progress."""
    return Paint(name, _COLOURS.get(name, "yellow"))


def presence(name: str) -> Paint:
    return Paint("waits for approval", "red") if name == "approval" else state(name)


def shortened(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."


def relative(timestamp: str) -> str:
    ahead = -seconds_since(timestamp)
    return f"in {span(ahead)}" if ahead >= 1 else f"{span(-ahead)} ago"


def clock(timestamp: str) -> Paint:
    """Format a timestamp as local time, with the date unless it is today."""
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except (OverflowError, ValueError):  # an import may hold the year 1, which has no local time
        return Paint(timestamp, "dim")
    today = moment.date() == datetime.now().date()
    return Paint(moment.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M:%S"), "dim")


def tally(counts: Mapping[str, int]) -> str:
    """Format counts as "2 idle, 1 busy", leaving out zeros."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
