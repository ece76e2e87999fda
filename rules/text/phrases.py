"""States, counts and reasons, as they stand in a sentence."""

from time import time

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

_BEING = {
    "exited": "has exited",
    "parking": "is being parked",
    "stopped": "has stopped",
    "left": "has left",
    "unknown": "is in an unknown state",
    "approval": "waits for approval",
    "error": "has stopped on an error",
    "needs-login": "needs a login",
    "diverged": "has diverged",
    "key-changed": "shows a changed host key",
}


def being(state: str) -> str:
    """Put a state into words that follow a name: `is ready`, `has exited`."""
    return _BEING.get(state, f"is {state}")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    """Format a duration in its largest unit of which it has at least two, such as 90m or 3h."""
    for unit, length in UNITS.items():
        if seconds >= 2 * length:
            return f"{round(seconds / length)}{unit}"
    return f"{max(seconds, 0):.0f}s"


def seconds_since(timestamp: str) -> float:
    from datetime import datetime  # `send` must not pay for it

    return time() - datetime.fromisoformat(timestamp).timestamp()


def sentence(reason: str) -> str:
    """Give a reason a full stop, and a capital unless its first word may be a name or a path."""
    if reason.partition(" ")[0] in ("it", "its", "the", "a"):
        reason = reason[0].upper() + reason[1:]
    return reason if reason.endswith((".", "?", "!")) else f"{reason}."
