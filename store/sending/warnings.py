"""What a send's result says against each recipient."""

from ..db.sql import Row, Session
from ..mail import wakes
from ..mail.deliveries import HOLDS
from ..roster import member_views, members


class Warnings:
    """One batch's view of its recipients, each read once.

    `launched` keeps rows for later batches. A joined agent's is not kept, since it ages with no commit.
    """

    def __init__(self, db: Session, run: Row, roster: dict[str, Row], launched: dict[str, Row]) -> None:
        self._db, self._run, self._roster = db, run, roster
        self._launched, self._joined = launched, dict[str, Row]()

    def look_up(self, names: list[str]) -> None:
        """Read those of whom something can be known: agents that were launched or have an adapter."""
        rows = (self._roster[name] for name in names if name in self._roster and not self._known(name))
        if new := [row["name"] for row in rows if row["node"] or row["direct"]]:
            for row in members.conditions(self._db, self._run["id"], new):
                (self._launched if row["kind"] == "launched" else self._joined)[row["name"]] = row

    def of(self, name: str, wake: str | None) -> str | None:
        """Return the warning for one copy, whose wake is granted, held or None."""
        if not (member := self._known(name)):
            return None
        if obstacle := member_views.obstacle(member):
            return obstacle
        if wake == "held":
            return f"was not woken, since {HOLDS[wakes.why_held(self._run)]}"
        return member_views.NOT_WOKEN if not wake and member_views.rests(member) else None

    def _known(self, name: str) -> Row | None:
        return self._launched.get(name) or self._joined.get(name)
