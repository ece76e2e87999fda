"""How much more mail fits, as one batch uses it up."""

from ..rules.limits import hub_full, recipient_full
from . import hub, identities
from .sql import Transaction


class Room:
    """Each count is read once, so room that the batch itself frees is left for the next."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._used: dict[str, int] = dict(hub.facts(tx))
        self._unresolved: dict[str, int] = {}

    def look_up(self, recipients: list[str]) -> None:
        if new := [name for name in recipients if name not in self._unresolved]:
            self._unresolved |= identities.unresolved(self._tx, new)

    def take(self, recipients: list[str]) -> None:
        """For one message and all its copies, or for none."""
        limits, used, copies = self._tx.limits, self._used, len(recipients)
        self.look_up(recipients)
        for name in recipients:
            if self._unresolved[name] >= limits.unresolved_per_recipient:
                raise recipient_full(limits, name)
        needs = ("messages", 1), ("deliveries", copies), ("unresolved", copies)
        for limit, need in needs:
            if used[limit] + need > getattr(limits, limit):
                raise hub_full(limits, limit)
        for limit, need in needs:
            used[limit] += need
        for name in recipients:
            self._unresolved[name] += 1
