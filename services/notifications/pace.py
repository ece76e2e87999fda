"""When a target may be told of a queued concern, so that neither a blip nor a storm floods a phone."""

from collections.abc import Iterable

from ...store.db.sql import Row

# These often pass by themselves, so they are sent only once they have lasted this many seconds.
_LASTING = {"node": 30, "agent": 30, "mail": 30, "outbox": 30, "notify": 60, "peer": 300, "archive": 600}
# By kind and subject. A presence of `approval` can come just before its request, which takes its place.
_EXCEPTIONS = {("agent", "exit"): 0, ("approval", ""): 2}
_BURST = 5
# After a burst, the seconds between notifications of one kind: short where work stands still.
_GAPS: dict[str, int] = dict.fromkeys(("approval", "question", "error", "agent", "restart", "usage"), 60)
_LONG_GAP = 900


class Pace:
    """One target's pace. Each kind of concern has a token bucket, so a storm of one delays no other.

    A concern lasts from when `plan` first sees it, so time in which the controller was down does not count.
    """

    def __init__(self) -> None:
        self._ripe_at: dict[int, float] = {}
        self._full_at: dict[str, float] = {}

    def plan(self, queued: list[Row], now: float) -> tuple[list[Row], float | None]:
        """Return the concerns to send now, together. With none, also the seconds until there are some."""
        known = self._ripe_at
        self._ripe_at = {row["id"]: known.get(row["id"], now + _lasting(row)) for row in queued}
        due = [max(self._ripe_at[row["id"]], self._allowed_at(row["kind"])) for row in queued]
        if not due or min(due) > now:
            return [], min(due) - now if due else None
        return [row for row in queued if self._ripe_at[row["id"]] <= now], None

    def note_sent(self, kinds: Iterable[str], now: float) -> None:
        """Spend a token of each kind. One that had none, and only went along with another, owes nothing."""
        for kind in set(kinds):
            gap = _GAPS.get(kind, _LONG_GAP)
            self._full_at[kind] = min(max(self._full_at.get(kind, now), now) + gap, now + _BURST * gap)

    def _allowed_at(self, kind: str) -> float:
        return self._full_at.get(kind, 0) - (_BURST - 1) * _GAPS.get(kind, _LONG_GAP)


def _lasting(row: Row) -> float:
    return _EXCEPTIONS.get((row["kind"], row["subject"]), _LASTING.get(row["kind"], 0))
