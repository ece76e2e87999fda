"""Archives closed runs to the owner's folder as room runs short, and clears what they leave on the nodes.

Clearing is a job of its own, so that a slow node does not hold up a request that waits for room.
"""

import asyncio
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..actors.signals import set_within
from ..rules.authority import Caller
from ..rules.limits import ARCHIVE_FROM, FREED_BY_ARCHIVAL
from ..rules.link.space import low_space
from ..rules.refusal import Refusal
from ..rules.roster import HUB
from ..store.db import disk, hub, topics
from ..store.db.sql import Row, Session
from ..store.retention import bundles, closed_runs
from ..store.retention.reading import SPOOLS
from ..store.runs import runs
from . import archival, history, pulling
from .controller import Controller

_THE_HUB = Caller(HUB, "operator")
_COALESCE_SECONDS = 1  # the commits of this long share one look at the limits
_RETRY_SECONDS = 60


async def archive_automatically(controller: Controller) -> None:
    """Run automatic archival until cancelled. With no folder it is off, and its concerns end."""
    if folder := controller.room.folder:
        job = AutomaticArchival(controller, Path(os.path.realpath(folder)))
        async with asyncio.TaskGroup() as group:
            group.create_task(job.try_folder())
            group.create_task(job.keep_room())
            group.create_task(job.keep_nodes_clear())
            group.create_task(job.follow_commits())
    for row in closed_runs.failed_runs(controller.db):
        await controller.write(partial(closed_runs.set_run_failure, run=row["id"], failure=None))
    for row in closed_runs.failed_nodes(controller.db):
        await controller.write(partial(closed_runs.set_node_failure, node=row["name"], failure=None))
    await _note_folder(controller, None)
    await asyncio.Event().wait()


async def _note_folder(controller: Controller, failure: str | None) -> None:
    if failure != hub.facts(controller.db)["archive_failure"]:
        await controller.write(partial(closed_runs.set_folder_failure, failure=failure))


class AutomaticArchival:
    """`_resting` says until when each run that failed is left alone."""

    def __init__(self, controller: Controller, folder: Path) -> None:
        self._controller, self._folder, self._room = controller, folder, controller.room
        self._resting: dict[str, float] = {}
        self._archived = asyncio.Event()
        self._clearing = asyncio.Lock()

    async def try_folder(self) -> None:
        """Raise a concern until the folder can be used, so that this is known before room runs short."""
        while True:
            try:
                await asyncio.to_thread(bundles.check_usable, self._folder / runs.new_id())
            except Refusal as refusal:
                await _note_folder(self._controller, refusal.message)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return await _note_folder(self._controller, None)

    async def follow_commits(self) -> None:
        while True:
            with self._controller.signals.watch(topics.EVENTS) as committed:
                self._room.asked.set()
                await committed.wait()
            await asyncio.sleep(_COALESCE_SECONDS)  # commits have no listener now, and so cost nothing

    async def keep_room(self) -> None:
        while True:
            self._room.asked.clear()
            wanted = set(self._room.wanted)
            due, unneeded = await self._controller.read(partial(self._sort_runs, wanted=wanted))
            for run in unneeded:
                await self._controller.write(partial(closed_runs.set_run_failure, run=run, failure=None))
            now = time.monotonic()
            self._resting = {run: until for run, until in self._resting.items() if until > now}
            due = [run for run in due if run["id"] not in self._resting]
            # Those that a request waits for go first.
            due.sort(key=lambda run: not any(run[limit] for limit in wanted))
            for limit in wanted:
                if not any(run[limit] for run in due):
                    self._room.answer(limit, freed=False)
            if not due:
                await set_within(
                    self._room.asked, min(self._resting.values()) - now if self._resting else None
                )
            elif await self._archive(due[0]):
                for limit in filter(due[0].__getitem__, FREED_BY_ARCHIVAL):
                    self._room.answer(limit, freed=True)

    async def keep_nodes_clear(self) -> None:
        while True:
            self._archived.clear()
            await self._clear_nodes()
            await set_within(
                self._archived, _RETRY_SECONDS if closed_runs.failed_nodes(self._controller.db) else None
            )

    def _sort_runs(self, db: Session, wanted: set[str]) -> tuple[list[Row], list[str]]:
        """Return the runs to archive, earliest closed first, and those whose failure no longer matters."""
        usage = hub.usage(db, self._controller.limits)
        short = {each.limit for each in usage if each.used >= ARCHIVE_FROM * each.allowed} | wanted
        short &= set(FREED_BY_ARCHIVAL)
        if self._frees_own_disk(db):
            short.add("total_file_bytes")
        cramped = closed_runs.nodes_low_on_space(db)

        def is_due(run: Row) -> bool:
            if run["output"]:  # one that was begun in another folder is the owner's to resume
                return Path(run["output"]).parent == self._folder
            return any(run[limit] for limit in short) or bool(
                cramped and cramped & closed_runs.nodes_of(db, run["id"])
            )

        closed = closed_runs.every(db)
        due = list(filter(is_due, closed))
        return due, [run["id"] for run in closed if run["archive_failure"] and run not in due]

    def _frees_own_disk(self, db: Session) -> bool:
        """Tell whether the controller's disk is low and the folder is on another."""
        with suppress(OSError):
            state = disk.folder_of(db)
            return low_space(state) is not None and os.stat(state).st_dev != self._folder.stat().st_dev
        return False

    async def _archive(self, run: Row) -> bool:
        attempt = partial(archival.archive_into, self._controller, _THE_HUB, run, self._folder)
        try:
            try:
                await attempt()
            except Refusal as refusal:
                if refusal.code != "capacity":  # a node is at its limit of archived spools
                    raise
                await self._clear_nodes()
                self._archived.set()  # so that a node which failed is tried again
                await attempt()
        except Refusal as refusal:
            busy = refusal.code == "busy"  # someone else is archiving it
            self._resting[run["id"]] = time.monotonic() + (_COALESCE_SECONDS if busy else _RETRY_SECONDS)
            if not busy and refusal.message != run["archive_failure"]:
                await self._controller.write(
                    partial(closed_runs.set_run_failure, run=run["id"], failure=refusal.message)
                )
            return False
        self._archived.set()
        return True

    async def _clear_nodes(self) -> None:
        """Retire the history of archived agents, and pull their spools and logs, on all nodes at once."""
        async with self._clearing:
            db = self._controller.db
            holding, failed = (
                closed_runs.nodes_with_spools(db),
                dict(map(tuple, closed_runs.failed_nodes(db))),
            )

            async def clear(node: str) -> None:
                failure = await self._clear(node) if node in holding else None
                if failure != failed.get(node):
                    await self._controller.write(lambda tx: closed_runs.set_node_failure(tx, node, failure))

            await asyncio.gather(*(clear(node) for node in {*holding, *failed}))

    async def _clear(self, node: str) -> str | None:
        """Clear one node. Return why that failed, if it did."""
        try:
            # Listed first: the log of an agent that is archived meanwhile would not be retired yet.
            spools = pulling.waiting_on(self._controller, node)
            await history.retire_on(self._controller, node)
            await pulling.pull_spools(self._controller, _THE_HUB, node, self._folder / SPOOLS, spools)
        except Refusal as refusal:
            return refusal.message
        return None
