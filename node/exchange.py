"""An exchange: the controller's changes are applied to a spool, and the spool's are reported back."""

from dataclasses import replace
from threading import Lock
from typing import Optional

from ..rules.link.wire import BATCH, Ahead, Exchange, Exchanged, Refill
from ..rules.refusal import Refusal
from . import reports
from .disk import FileBatch, entries, exists, remove
from .engines.choice import process_of
from .layout import LaunchFolder, Spool
from .notify_fifo import notify_tools
from .spool import calls, inbox, outbox
from .spool.refill import raise_stamp, refill, stamp_of


def require_spool(spool: Spool) -> None:
    if not exists(spool.path):
        raise Refusal(
            "no-spool",
            f"This node has no spool for {spool.agent} at {spool.path}.",
            f"Unless that folder was moved by mistake, run `runbus agent stop {spool.agent}`.",
        )


class Exchanger:
    """Serves one spool's exchanges on one connection, and remembers what it reported. Callers hold `lock`."""

    def __init__(self, spool: Spool, staging: str) -> None:
        self.lock = Lock()
        self.spool = spool
        self._launch = LaunchFolder(spool)
        self._staging = staging
        self._backlog = outbox.OutboxListing(spool)
        self._last: Optional[Exchanged] = None
        self._waiting: Optional[str] = None
        self._reported_requests: set[str] = set()
        self._failed = False

    def exchange(self, op: Exchange) -> Exchanged:
        self._failed = True
        require_spool(self.spool)
        stamp = stamp_of(self.spool)
        if stamp < op.stamp:
            raise Refusal("spool-behind", f"{self.spool.path} is older than the hub knows it to be.")
        for message, expected_hash in op.hashes.items():
            inbox.check_same(self.spool, message, expected_hash)
        batch = FileBatch(self._staging)
        cancelled = [inbox.cancel(self.spool, batch, message) for message in op.cancel]
        holds = inbox.store(self.spool, batch, op.store)
        holds += [inbox.report_on(self.spool, batch, message) for message in op.ask]
        pause_changed = inbox.pause(self.spool, batch, op.paused)
        failure_recorded = reports.acknowledge(self._launch, op.recorded)  # only now that the pause is there
        inbox.wake(self.spool, batch, op.wake)
        inbox.acknowledge(self.spool, batch, op.acknowledge)
        outbox.settle(self.spool, batch, op.verdicts)
        if op.answers:
            calls.answer(self.spool, batch, op.answers)
        reason_changed = self._show_waiting(batch, op.waiting)

        process = process_of(self._launch)
        waiting = reports.WaitingReports(self._launch)
        items, more = ([], False) if op.waiting else self._backlog.first_items(batch, BATCH)
        receipts = inbox.receipts(self.spool, BATCH + 1, waiting.earlier_receipts())
        stored, more_reports = waiting.first(items, more, len(receipts) > BATCH)
        if receipts:
            batch.rely_on(self.spool.receipt("", ""))
        names = set(entries(self.spool.requests))
        fresh = sorted(names - self._reported_requests)
        requests = [request for name in fresh[:BATCH] if (request := calls.take(self.spool, name))]
        if holds or cancelled or op.wake or receipts or items:
            stamp = raise_stamp(self.spool, stamp)
        # The agent need not wait for the folders: it syncs whatever it takes, and the hub is told after.
        if (
            op.store
            or op.wake
            or op.verdicts
            or op.answers
            or reason_changed
            or pause_changed
            or failure_recorded
        ):
            notify_tools(self.spool)
        batch.sync()

        more = more or more_reports or len(receipts) > BATCH or len(fresh) > BATCH
        self._last = Exchanged(
            holds + cancelled, receipts[:BATCH], items, requests, process, more, stamp, stored
        )
        self._reported_requests = names.difference(fresh[BATCH:])
        self._failed = False
        return self._last

    def ahead(self) -> Optional[Ahead]:
        """Return new outbox items, unless anything calls for an exchange first.

        A spool whose stamp has moved may be an older copy, which must not catch up unnoticed. And the hub
        judges a turn by what was sent until its end.
        """
        last, batch = self._last, FileBatch(self._staging)
        if last is None or last.outbox or self._failed or self._waiting:
            return None
        if stamp_of(self.spool) != last.stamp or reports.has_turn_end(self._launch):
            return None
        if not (items := self._backlog.first_items(batch, BATCH)[0]):
            return None
        batch.sync()
        self._last = replace(last, outbox=items, stamp=raise_stamp(self.spool, last.stamp))
        return Ahead(self.spool.agent, items, self._last.stamp)

    def refill(self, op: Refill) -> list[str]:
        self._last, self._backlog = None, outbox.OutboxListing(self.spool)
        require_spool(self.spool)
        lacking = refill(self.spool, FileBatch(self._staging), op)
        notify_tools(self.spool)
        return lacking

    def has_changed(self) -> bool:
        """Return whether the spool holds anything that the last exchange did not report."""
        last = self._last
        if last is None:
            return True
        try:
            return (
                last.more
                or stamp_of(self.spool) != last.stamp
                or self._has_unseen_items(last)
                or not set(last.receipts).issuperset(inbox.receipts(self.spool, BATCH + 1))
                or not self._reported_requests.issuperset(entries(self.spool.requests))
                or self._has_unseen_reports(last)
                or process_of(self._launch) != last.process
            )
        except (OSError, Refusal):
            return not self._failed  # the next exchange reports the damage, once

    def is_finished(self) -> bool:
        """Return whether the spool is sealed and drained, so that it needs no more rescans."""
        last = self._last
        try:
            return (
                last is not None
                and not (self._waiting or last.outbox or last.reports)
                and self.spool.is_sealed()
            )
        except OSError:
            return False

    def _has_unseen_items(self, last: Exchanged) -> bool:
        if self._waiting:
            return False
        return not {f"{item.id}.json" for item in last.outbox}.issuperset(entries(self.spool.outbox))

    def _has_unseen_reports(self, last: Exchanged) -> bool:
        seen = {each.name for each in last.reports}
        return not seen.issuperset(entries(self._launch.reports, missing_ok=True))

    def _show_waiting(self, batch: FileBatch, reason: Optional[str]) -> bool:
        if self._last and reason == self._waiting:
            return False
        if reason:
            batch.put({self.spool.waiting: reason.encode()}, durable=False)
        else:
            remove(self.spool.waiting)
        self._waiting = reason
        return True
