"""The operator's calls for finishing, archiving and writing off."""

import os
from typing import Optional

from ...rules.mail import Receipt
from ...rules.records import (
    Node,
)
from ...rules.retention import (
    Archive,
    ArchiveClosed,
    ArchivedRuns,
    Confirmed,
    Finish,
    Finished,
    FinishPlan,
    NewArchive,
    PullArchives,
    Pulled,
    RetiredHistory,
)
from ...rules.roster import AgentRecord
from ...rules.shapes import load
from ...rules.work.snapshots import NewSnapshot, Snapshot
from .calls import Calls

_LONG_WORK = 24 * 3600


class RetentionCalls(Calls):
    def plan_finish(
        self,
        run: str,
        *,
        successor: Optional[str] = None,
        cancel_unread: bool = False,
        archive: Optional[str] = None,
    ) -> FinishPlan:
        """Return what `finish` would do, or refuse whatever it would refuse at the outset."""
        output, cancel = archive and os.path.abspath(archive), cancel_unread or None
        return load(
            FinishPlan,
            self._get("runs", run, "finish", successor=successor, cancel_unread=cancel, archive=output),
        )

    def finish(
        self,
        run: str,
        *,
        successor: Optional[str] = None,
        cancel_unread: bool = False,
        archive: Optional[str] = None,
        confirmation: Optional[str] = None,
    ) -> Finished:
        """Finish a run. With a plan's `confirmation`, it does no more than that plan."""
        request = Finish(True, successor, cancel_unread, archive and os.path.abspath(archive))
        done = self._post("runs", run, "finish", body=request, patience=_LONG_WORK, confirmation=confirmation)
        return load(Finished, done)

    def archive(self, run: str, output: str, *, skip_damaged: bool = False) -> Archive:
        request = NewArchive(run, os.path.abspath(output), True, skip_damaged)
        return load(Archive, self._post("archives", body=request, patience=_LONG_WORK))

    def archive_closed(
        self, output: str, *, before: Optional[str] = None, skip_damaged: bool = False
    ) -> ArchivedRuns:
        """Archive each closed run, or each that closed before an ISO 8601 time, to a folder in `output`."""
        request = ArchiveClosed(os.path.abspath(output), True, before, skip_damaged)
        return load(ArchivedRuns, self._post("archives", "closed", body=request, patience=_LONG_WORK))

    def archives(self) -> list[Archive]:
        return load(list[Archive], self._get("archives"))

    def snapshot(self, output: str, *, skip_damaged: bool = False) -> Snapshot:
        request = NewSnapshot(os.path.abspath(output), skip_damaged)
        return load(Snapshot, self._post("snapshots", body=request, patience=_LONG_WORK))

    def archive_history(self) -> RetiredHistory:
        return load(RetiredHistory, self._post("history", "archive", patience=_LONG_WORK))

    def pull_archives(self, node: str, output: str) -> Pulled:
        request = PullArchives(os.path.abspath(output))
        return load(Pulled, self._post("nodes", node, "archives", "pull", body=request, patience=_LONG_WORK))

    def write_off_archives(self, node: str, reason: str) -> Node:
        return load(Node, self._post("nodes", node, "archives", "write-off", body=Confirmed(True, reason)))

    def lose_node(self, node: str, reason: str) -> Node:
        return load(Node, self._post("nodes", node, "lost", body=Confirmed(True, reason)))

    def write_off(self, delivery: int, reason: str) -> Receipt:
        return load(Receipt, self._post("deliveries", delivery, "write-off", body=Confirmed(True, reason)))

    def write_off_mail(self, agent: str, reason: str, run: Optional[str] = None) -> list[Receipt]:
        found = self._post("agents", agent, "write-off", "mail", body=Confirmed(True, reason), run=run)
        return load(list[Receipt], found)

    def write_off_spool(self, agent: str, reason: str, run: Optional[str] = None) -> AgentRecord:
        found = self._post("agents", agent, "write-off", "spool", body=Confirmed(True, reason), run=run)
        return load(AgentRecord, found)
