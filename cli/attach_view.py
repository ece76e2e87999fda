"""Which events the feed shows, and the one line that each gets."""

from collections.abc import Callable

from ..rules.names import split_id
from ..rules.records import Event, Wakes
from .attach_seat import Seat
from .message_view import gist, kind
from .output import Paint, Part
from .words import clock, presence, state


def is_shown(event: Event, seat: Seat) -> bool:
    """The current run's news, and from every run whatever is for this operator or needs a human."""
    if seat.feed == "off":
        return False
    here = seat.run is None or event.run_id in (None, seat.run_id)
    if message := event.message:
        return here or seat.operator in (*message.to, *message.cc)
    if (here and seat.feed == "all") or event.kind in ("run", "rejection"):
        return True
    if receipt := event.receipt:
        sender, _ = split_id(receipt.message) or (None, 0)
        return receipt.state == "failed" or (sender == seat.operator and receipt.resolved)
    return event.state in ("approval", "suspended") or (here and event.kind != "presence")


def describe(event: Event, run: str | None, label: Callable[[str], str]) -> list[Part]:
    line: list[Part] = [clock(event.ts), Paint(f"  {run}  " if run else "  ", "dim")]
    became = state(event.state or "")
    if message := event.message:
        line += [kind(message), " ", Paint(message.label or message.agent, "bold")]
        line += [" -> ", ", ".join(map(label, [*message.to, *message.cc])), f": {gist(message)}"]
        return [*line, Paint(f"  {message.id}", "dim")]
    if receipt := event.receipt:
        why = f" ({receipt.detail})" if receipt.detail and receipt.state == "failed" else ""
        return [*line, f"{receipt.message} to {label(receipt.to)}: ", became, why]
    if event.kind == "rejection":
        return [*line, f"mail from {label(event.subject)} was refused: ", Paint(event.state or "", "red")]
    if event.kind == "presence":
        return [*line, f"{label(event.subject)}: ", presence(event.state or "")]
    subject = label(event.subject) if event.kind == "agent" else event.subject
    return [*line, f"{event.kind} {subject} is ", became]


def describe_wakes(wakes: Wakes) -> list[Part]:
    """An open run has an event whenever its wakes stop or go on."""
    if wakes.paused or not wakes.budget:
        return [", and its wakes are ", Paint("paused" if wakes.paused else "used up", "red")]
    return []
