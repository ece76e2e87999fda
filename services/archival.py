"""Archival, as the supervisor runs it: export, have nodes retain their spools, verify, and only then delete.

Each step is recorded before the next begins and is safe to repeat, so the same request resumes. Files
are written and hashed on a worker thread.
"""

import asyncio
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from ..actors.base import LoopTasks, Reply
from ..actors.node import CallNode
from ..rules.authority import Caller
from ..rules.link.archives import ArchiveLocation, Retain
from ..rules.link.inventory import spool_digest
from ..rules.link.transfer import EndPush
from ..rules.refusal import Refusal, quote
from ..rules.retention import Archive, ArchiveClosed, ArchivedRuns, NewArchive, RefusedRun
from ..store.agents import launches
from ..store.db import confirmations
from ..store.db.sql import Row, Session
from ..store.mail import log
from ..store.retention import archives, attachments, bundles, closed_runs, export
from ..store.roster import members
from ..store.runs import blockers, runs
from . import blobs, lifecycle
from .code import saving
from .controller import Controller
from .download import download

R = TypeVar("R")

_DIFFERENCES_SHOWN = 10
_NOT_RETAINED = (
    "No row was deleted, because these spools are not archived. Mend each and run this again, "
    "or give it up with `runbus agent write-off AGENT --spool --reason TEXT`:"
)


async def archive(controller: Controller, caller: Caller, request: NewArchive) -> Archive:
    confirmations.require(request.confirm, "Archival removes the run from the hub.")
    output = absolute(request.output)
    if record := archives.resumed(controller.db, request.run, output):
        run = record["run"]
    else:
        run = runs.find_exactly(controller.db, request.run)["id"]
        check_archivable(controller, run, output)
        await _close_if_over(controller, caller, run)
    return await run_archival(controller, caller, run, output, skip_damaged=request.skip_damaged)


async def archive_closed(controller: Controller, caller: Caller, request: ArchiveClosed) -> ArchivedRuns:
    """Archive each closed run that is old enough, and go on past those that are refused."""
    confirmations.require(request.confirm, "Archival removes the runs from the hub.")
    folder, outcome = absolute(request.output), ArchivedRuns([], [])
    try:
        before = None if request.before is None else log.time_of(request.before)
    except ValueError:
        raise Refusal("invalid", f"`before` is {quote(request.before)}.", "Give an ISO 8601 time.") from None
    bundles.check_usable(folder / runs.new_id())
    for run in await controller.read(closed_runs.every):
        if runs.is_between(run["closed"], None, before):
            try:
                archived = await archive_into(controller, caller, run, folder, request.skip_damaged)
                outcome.archived.append(archived)
            except Refusal as refusal:
                outcome.refused.append(RefusedRun(run["id"], run["name"], refusal.code, refusal.message))
    return outcome


async def archive_into(
    controller: Controller, caller: Caller, run: Row, folder: Path, skip_damaged: bool = False
) -> Archive:
    """Archive a closed run to `folder/<name>-<id>`. One whose export is already published goes on there."""
    output, record = folder / f"{run['name']}-{run['id']}", archives.find(controller.db, run["id"])
    if record and record["step"] == "done":  # by someone else, since the caller listed it
        return archives.view(record)
    if record and record["manifest"] and bundles.manifest_hash(Path(record["output"])) == record["manifest"]:
        output = Path(record["output"])
    elif not archives.resumed(controller.db, run["id"], output):
        check_archivable(controller, run["id"], output)
    return await run_archival(controller, caller, run["id"], output, skip_damaged=skip_damaged)


def check_archivable(controller: Controller, run: str, output: Path) -> None:
    bundles.check_usable(output)
    archives.check_capacity(controller.db, run, controller.limits.node_archives)


async def run_archival(
    controller: Controller, caller: Caller, run: str, output: Path, *, skip_damaged: bool = False
) -> Archive:
    return await controller.run_exclusive(
        run, lambda tasks: Archival(controller, run, output, tasks).run(caller, skip_damaged)
    )


async def _close_if_over(controller: Controller, caller: Caller, run: str) -> None:
    """Close the run, first stopping its exited agents if no others and no open deliveries are left."""
    present = members.present(controller.db, run)
    if all(row["state"] == "exited" for row in present) and not any(
        blockers.open_deliveries(controller.db, run)
    ):
        await lifecycle.stop_all(controller, caller, [row["name"] for row in present], reject_waiting=False)
    await controller.close_run(caller, run)


def absolute(path: str) -> Path:
    """Resolve a path that a request names on the controller, which must be absolute."""
    if not path.startswith("/") or len(path) > 1024 or "\0" in path:
        raise Refusal("invalid", f"{quote(path)} is not an absolute path on the controller.")
    return Path(os.path.realpath(path))


class Archival:
    """The steps of one run's archival. `_record` is its row, which says how far it has got."""

    _record: Row

    def __init__(self, controller: Controller, run: str, output: Path, tasks: LoopTasks) -> None:
        self._controller, self._tasks, self._run, self._output = controller, tasks, run, output
        self._comparing = asyncio.Lock()  # a comparison holds a whole spool's hashes in memory

    async def run(self, caller: Caller, skip_damaged: bool) -> Archive:
        # The record is read only here, where no other archival of this run can be changing it.
        manifest = await self._work(lambda _: bundles.manifest_hash(self._output))
        self._record = await self._controller.write(
            lambda tx: archives.begin(tx, caller, self._run, self._output, manifest)
        )
        if self._rows_are_whole():
            await self._export(skip_damaged)
            spools = await self._tasks.run(self._retain_all())
            await self._work(lambda _: self._record_spools(spools))
            await self._tasks.run(saving.free_stores(self._controller, self._run))
            await self._advance("deleting", self._record["manifest"])
        else:
            await self._work(lambda _: self._verify("archive"))
        while self._record["step"] != "done":
            self._record = await self._controller.write(lambda tx: archives.delete_some(tx, self._run))
        # After a crash here, the controller frees them when it starts.
        await self._tasks.run(blobs.free_unused(self._controller))
        await self._tasks.run(saving.remove_archived(self._controller))
        return archives.view(self._record)

    def _rows_are_whole(self) -> bool:
        return self._record["step"] in ("exporting", "retaining")

    async def _export(self, skip_damaged: bool) -> None:
        if await self._work(lambda _: self._is_published()):
            return
        await self._tasks.run(saving.require_removed(self._controller, self._run))
        with bundles.staged(self._output, self._run) as staging:
            manifest = await self._work(
                lambda db: export.fill(db, self._run, staging, skip_damaged=skip_damaged)
            )
            # The hash is recorded first, so that a folder which appears can always be told for ours.
            await self._advance("retaining", manifest)
            await self._work(lambda _: bundles.publish(staging, self._output))

    def _is_published(self) -> bool:
        if not self._output.exists():
            return False
        self._check_manifest()
        bundles.forget_archive(self._output)
        self._verify("export")
        return True

    async def _retain_all(self) -> list[dict[str, Any]]:
        """Have every spool retained, on the loop. All nodes work at once, each on one spool at a time."""
        node_locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        failures: dict[str, Refusal] = {}

        async def retain(launch: Row) -> dict[str, Any]:
            about = {"agent": launch["name"], "node": launch["node"]}
            written_off = {**about, "write_off": launch["write_off"]}
            if launch["write_off"] not in (None, archives.ARCHIVED_SINCE):
                return written_off
            async with node_locks[launch["node"]]:
                try:
                    return about | await self._retain(launch)
                except Refusal as refusal:
                    if launch["write_off"]:
                        return written_off
                    agent = members.describe(self._controller.db, launch["name"])
                    failures[f"{agent} on {launch['node']}"] = refusal
                    return about

        spools = await asyncio.gather(*map(retain, archives.launches_of(self._controller.db, self._run)))
        for refusal in failures.values():
            if refusal.code in ("bad-path", "storage"):  # a disk here, for which no spool should be given up
                raise refusal
        if first := next(iter(failures.values()), None):
            causes = (f"{spool}: {refusal.message}" for spool, refusal in failures.items())
            blockers.refuse(first.code, _NOT_RETAINED, causes)
        return spools

    async def _retain(self, launch: Row) -> dict[str, Any]:
        retain = Retain(ArchiveLocation(launch["instance"], self._run, launch["name"]))
        with bundles.explained(self._output), tempfile.TemporaryFile(dir=self._output) as inventory:
            location = await download(self._controller, launch["node"], retain, inventory)
            async with self._comparing:
                found = await self._controller.read(
                    lambda db: _compare(db, retain.location, location, inventory)
                )
        await self._controller.write(lambda tx: archives.record_spool(tx, launch, location, found["sha256"]))
        await self._free_partials(launch)
        return {"location": location, **found}

    async def _free_partials(self, launch: Row) -> None:
        """Have the node delete what it holds of files that never fully arrived."""
        agent, node = launch["name"], await self._controller.node(launch["node"])
        for sha256 in await self._controller.read(lambda db: attachments.undelivered(db, self._run, agent)):
            await node.ask(CallNode(EndPush(sha256, discard=True)))

    def _record_spools(self, spools: list[dict[str, Any]]) -> None:
        bundles.record_archive(self._output, {"run_id": self._run, "spools": spools})
        self._verify("archive")

    def _verify(self, kind: str) -> None:
        self._check_manifest()
        try:
            if bundles.verify(self._output).kind != kind:
                raise Refusal("damaged", f"In {self._output}: {bundles.ARCHIVE} is missing.")
        except Refusal as refusal:
            again = "Or move it away, and run this again." if self._rows_are_whole() else ""
            raise Refusal(refusal.code, refusal.message, again) from None
        bundles.sync_all(self._output)

    def _check_manifest(self) -> None:
        if not self._record["manifest"] or bundles.manifest_hash(self._output) != self._record["manifest"]:
            cause = f"{self._output} is not the export of {self._record['name']} that this hub wrote."
            remedy = "Name a new folder." if self._rows_are_whole() else "Name the folder that holds it now."
            raise Refusal("damaged", cause, remedy)

    async def _advance(self, step: Any, manifest: str) -> None:
        output = str(self._output)
        self._record = await self._controller.write(
            lambda tx: archives.advance(tx, self._run, step, output, manifest)
        )

    def _work(self, work: Callable[[Session], R]) -> Reply[R]:
        def explained(db: Session) -> R:
            with bundles.explained(self._output):
                return work(db)

        return self._tasks.run(self._controller.read(explained))


def _compare(db: Session, spool: ArchiveLocation, location: str, inventory: IO[bytes]) -> dict[str, Any]:
    """Compare a retained spool's inventory with the rows that are about to be deleted."""
    needed, allowed = archives.expected_hashes(db, spool.run, spool.agent)
    missing, differences, refusals, count = dict(needed), list[str](), dict[str, str](), 0

    def files() -> Iterator[tuple[str, str]]:
        nonlocal count
        for line in inventory:
            path, digest, mail_hash = msgspec.json.decode(line)
            count += 1
            missing.pop(mail_hash, None)
            if path.startswith("rejected/"):
                refusals[ascii(path)[1:-1]] = ascii(digest)[1:-1]
            elif path.startswith("outbox/") or (
                mail_hash and mail_hash not in needed and mail_hash not in allowed
            ):
                differences.append(f"{quote(path)} is not what the hub has")
            yield path, digest

    inventory.seek(0)
    try:
        digest = spool_digest(files())
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Refusal("bad-node", "The node's inventory cannot be read.") from None
    differences += [f"{what} is missing or changed" for what in missing.values()]
    if differences and not launches.find(db, spool.agent)["write_off"]:
        raise Refusal(
            "spool-differs", f"In {location[:1024]}: {bundles.listed(differences, _DIFFERENCES_SHOWN)}."
        )
    return {"files": count, "sha256": digest, "refusals": refusals}
