"""Checks each message of a batch against the limits of its recipients, its run and the hub."""

from functools import cached_property

from ...rules.authority import Caller
from ...rules.limits import disk_full, hub_full, in_last_tenth, recipient_full, share_used
from ..db import hub
from ..db.sql import Row, Transaction
from ..mail import backlog
from ..roster import members


def _needs(recipients: list[str]) -> tuple[tuple[str, int], ...]:
    return ("messages", 1), ("deliveries", len(recipients)), ("unresolved", len(recipients))


class Capacity:
    """One batch's counts. Each is read once, so what the batch itself frees is left for the next."""

    def __init__(self, tx: Transaction, run: Row, facts: Row) -> None:
        self._tx, self._run = tx, run
        self._used: dict[str, int] = dict(facts)
        self._unresolved: dict[str, int] = {}

    def look_up(self, recipients: list[str]) -> None:
        if new := [name for name in recipients if name not in self._unresolved]:
            self._unresolved |= backlog.unresolved(self._tx, self._run["id"], new)

    def take(self, sender: Caller, recipients: list[str]) -> None:
        """Count one message and all its copies, or refuse and count nothing."""
        self.check(sender, recipients)
        for limit, need in _needs(recipients):
            self._used[limit] += need
        for name in recipients:
            self._unresolved[name] += 1

    def check(self, sender: Caller, recipients: list[str]) -> None:
        """Refuse a message that would pass a limit."""
        tx, used = self._tx, self._used
        if tx.disk_full:
            raise disk_full()
        self.look_up(recipients)
        for name in recipients:
            if self._unresolved[name] >= tx.limits.unresolved_per_recipient:
                raise recipient_full(tx.limits, members.describe(tx, name, self._run["id"]))
        for limit, need in _needs(recipients):
            allowed = getattr(tx.limits, limit)
            if used[limit] + need > allowed:
                raise hub_full(tx.limits, limit)
            if in_last_tenth(used[limit] + need, allowed) and not sender.is_operator:
                self._check_share(limit, allowed)

    def _check_share(self, limit: str, allowed: int) -> None:
        if self._open_runs > 1:
            own = self._used[limit] - self._used_by_others[limit]
            if own * self._open_runs >= allowed:
                raise share_used(self._tx.limits, limit, self._run["name"], own)

    @cached_property
    def _open_runs(self) -> int:
        return backlog.open_runs(self._tx)

    @cached_property
    def _used_by_others(self) -> dict[str, int]:
        """Return the other runs' use of each limit, which this batch cannot change."""
        used = hub.facts(self._tx)
        return {
            limit: used[limit] - own for limit, own in backlog.usage_of(self._tx, self._run["id"]).items()
        }
