"""Which events the feed shows."""

from ...rules.names import split_id
from ...rules.records import Event
from .attach_session import AttachSession


def is_shown(event: Event, seat: AttachSession) -> bool:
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
