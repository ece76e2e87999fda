"""Finishing and archiving runs, and freeing what they left on nodes."""

import asyncio
import hashlib
import os
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any, cast

from ..actors.base import LoopTasks
from ..actors.node import Borrow
from ..rules.authority import Access, Caller
from ..rules.link.inventory import spool_digest
from ..rules.link.wire import ArchiveLocation, Discard, Pack, RetireHistory, Tail
from ..rules.refusal import Refusal, quote
from ..rules.retention import Archive, Finish, Finished, FinishPlan, NewArchive, Pulled, RetiredHistory
from ..rules.states import FINAL
from ..store.agents import launches
from ..store.db import audit
from ..store.db.files import make_folder, private
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Row, Transaction
from ..store.retention import archives, bundles, finishing
from ..store.roster import members, newcomers, nodes
from ..store.runs import blockers, runs
from . import lifecycle
from .archival import Archival
from .controller import Controller
from .download import download

_HOUSEKEEPING_SECONDS = 600


async def plan(controller: Controller, caller: Caller, run: str, request: Finish) -> FinishPlan:
    found, begun = _to_finish(controller, caller, run, request)
    if begun:
        return FinishPlan(found["run"], found["name"], False, [], [], {}, [])
    for node in {row["node"] for row in _running(controller, found["id"])}:
        await controller.node(node)  # just after a start, this waits for its link
    return await controller.read(lambda db: finishing.plan(db, found))


async def finish(
    controller: Controller,
    caller: Caller,
    run: str,
    request: Finish,
    confirmation: str | None = None,
    once: Once = UNKEYED,
) -> Finished:
    """A repeat goes on with the run that its key began to finish, under the confirmation given then."""
    _check_confirmed(request.confirm, "Finishing stops the run's agents and cancels its unread mail.")
    db = controller.db
    if first := once.recall(db, FinishPlan):
        run, confirmation = first.id, None if newcomers.being_finished(db, first.id) else confirmation
    found, begun = _to_finish(controller, caller, run, request)
    run = found["run" if begun else "id"]
    if not begun and found["state"] == "open":
        await _close(controller, caller, run, request, confirmation, UNKEYED if first else once)
    late, refused = finishing.last_words(db, run) if not begun or found["step"] != "done" else ({}, [])
    output = None if request.archive is None else _absolute(request.archive)
    archived = await _oversee_archival(controller, caller, run, output) if output else None
    heir = runs.open_named(db, request.successor) if request.successor else None
    state = "archived" if archived else "closed"
    return Finished(run, found["name"], state, runs.view(db, heir) if heir else None, archived, late, refused)


async def archive(controller: Controller, caller: Caller, request: NewArchive) -> Archive:
    _check_confirmed(request.confirm, "Archival removes the run from the hub.")
    output = _absolute(request.output)
    if record := archives.resumed(controller.db, request.run, output):
        run = record["run"]
    else:
        run = runs.find_exactly(controller.db, request.run)["id"]
        _check_archivable(controller, run, output)
        await _close_if_over(controller, caller, run)
    return await _oversee_archival(controller, caller, run, output)


async def pull(controller: Controller, caller: Caller, node: str, output: str) -> Pulled:
    """Copy a node's archived spools here as tar files, verify each, and only then free it there."""
    folder = _absolute(output)

    async def alone(tasks: LoopTasks) -> Pulled:
        return await tasks.run(_pull_all(controller, caller, node, folder))

    return await controller.oversee(f"The archive of {node}", alone)


async def retire_history(controller: Controller, caller: Caller) -> RetiredHistory:
    retired, refused = list[str](), list[str]()
    for node in nodes.every(controller.db):
        if node.state == "lost":
            continue
        refused += [
            f"{members.describe(controller.db, row['name'])} on {node.name}: first archive its run, "
            f"with `runbus bus-archive --run {row['run']} --output {row['run']}`."
            for row in launches.unarchived_on(controller.db, node.name)
            if row["state"] in FINAL
        ]
        try:
            link = await (await controller.node(node.name)).ask(Borrow())
            keep = [row["name"] for row in launches.unarchived_on(controller.db, node.name)]
            retired += await link.call(RetireHistory(keep), _HOUSEKEEPING_SECONDS)
        except Refusal as refusal:
            refused.append(f"All on {node.name}: {refusal.message}")
    await controller.write(
        lambda tx: audit.record(tx, caller, "history.archive", f"{len(retired)} terminals")
    )
    return RetiredHistory(retired, refused)


def _to_finish(controller: Controller, caller: Caller, run: str, request: Finish) -> tuple[Row, bool]:
    """The run's row or, with True, that of its archival under way. Refuses all that can be foreseen."""
    db, output = controller.db, None
    if request.archive is not None:
        Access("owner").check(caller)
        output = _absolute(request.archive)
        record = archives.resumed(db, run, output)
        # A folder that was filled earlier must not make a later run of that name look finished.
        if record and not (record["step"] == "done" and runs.open_named(db, run)):
            return record, True
    found = runs.find_exactly(db, run, to_close=True)
    finishing.check(db, found, request, controller.limits.runs)
    if output:
        _check_archivable(controller, found["id"], output)
    return found, False


def _check_archivable(controller: Controller, run: str, output: Path) -> None:
    bundles.check_usable(output)
    archives.check_room(controller.db, run, controller.limits.node_archives)


async def _oversee_archival(controller: Controller, caller: Caller, run: str, output: Path) -> Archive:
    return await controller.oversee(run, lambda tasks: Archival(controller, run, output, tasks).run(caller))


async def _close_if_over(controller: Controller, caller: Caller, run: str) -> None:
    """Agents that have exited are stopped on the way, but only if nothing else would be lost or ended."""
    present = [row for row in members.rows_of_run(controller.db, run) if row["state"] not in FINAL]
    if all(row["state"] == "exited" for row in present) and not any(
        blockers.open_deliveries(controller.db, run)
    ):
        await _stop(controller, caller, [row["name"] for row in present], reject_waiting=False)
    await controller.close_run(caller, run)


async def _close(
    controller: Controller, caller: Caller, run: str, request: Finish, confirmation: str | None, once: Once
) -> None:
    def close(tx: Transaction) -> None:
        finishing.finish(tx, caller, planned, request)
        if request.archive:  # in the same commit, so that a repeat finds this run, not its successor
            archives.begin(tx, caller, run, _absolute(request.archive))

    await _check_links(controller, run)
    planned = await controller.write(
        once(FinishPlan, lambda tx: finishing.begin(tx, run, request, confirmation))
    )
    try:
        # Nothing waited in an outbox at the start. Last words that would wait are refused, and reported.
        await _stop(controller, caller, [agent.name for agent in planned.stop], reject_waiting=True)
        await controller.end_run(run, close)
    except Refusal:
        with suppress(Refusal):  # if the store cannot write, the run opens again by itself
            await controller.write(lambda tx: newcomers.forget_finish(tx, run))
        raise


def _running(controller: Controller, run: str) -> list[Row]:
    return [
        row for row in members.rows_of_run(controller.db, run) if row["node"] and row["state"] not in FINAL
    ]


async def _check_links(controller: Controller, run: str) -> None:
    """Ask each node something, since a link that has just died still shows as connected."""

    async def silent(node: str, agent: str) -> str | None:
        await controller.node(node)
        try:
            if nodes.find(controller.db, node)["state"] == "connected":  # else the plan says so
                await lifecycle.ask_node(controller, agent, Tail(agent, 1))
        except Refusal as refusal:
            if refusal.code in ("link-lost", "node-down"):
                return f"{node} does not answer: {refusal.message}"
        return None

    agents = {row["node"]: row["name"] for row in _running(controller, run)}
    found = await asyncio.gather(*starmap(silent, agents.items()))
    blockers.refuse("run-busy", finishing.BLOCKED, filter(None, found))


async def _stop(controller: Controller, caller: Caller, names: list[str], *, reject_waiting: bool) -> None:
    await asyncio.gather(*(lifecycle.stop(controller, caller, name, reject_waiting) for name in names))
    held = [
        blockers.to_stopping(row) or f"{members.known_as(row)}: its node is still at it."
        for name in names
        if (row := members.current(controller.db, name))
    ]
    blockers.refuse("run-busy", "Some agents are still stopping. Run this again once they have:", held)


async def _pull_all(controller: Controller, caller: Caller, node: str, folder: Path) -> Pulled:
    link = await (await controller.node(node)).ask(Borrow())
    files, damaged = list[str](), list[str]()
    for shelved in archives.on_node(controller.db, node):
        run, agent = shelved["run"], shelved["agent"]
        if archives.get(controller.db, run)["step"] != "done":
            continue
        copy, shelf = folder / run / f"{agent}.tar", ArchiveLocation(shelved["instance"], run, agent)
        try:
            with bundles.explained(copy):
                if copy.exists():  # from a pull that was interrupted
                    await asyncio.to_thread(_check_copy, copy, shelved, str(copy))
                    await asyncio.to_thread(bundles.rely_on, copy)
                else:
                    await _download(controller, shelved, shelf, copy)
        except Refusal as refusal:
            if refusal.code != "spool-differs":
                raise
            damaged.append(refusal.message)  # one bad spool must not keep the others on the node
            continue
        await link.call(Discard(shelf), _HOUSEKEEPING_SECONDS)
        await controller.write(partial(archives.mark_pulled, caller=caller, agent=agent, copy=str(copy)))
        files.append(str(copy))
    heading = f"Pulled {len(files):,} into {folder}. These were not freed. Mend them and pull again, "
    heading += f"or give them up with `runbus node archives write-off {node} --reason TEXT`:"
    blockers.refuse("spool-differs", heading, damaged)
    return Pulled(files)


async def _download(controller: Controller, shelved: Row, shelf: ArchiveLocation, copy: Path) -> None:
    make_folder(copy.parent)
    staged = copy.with_name(f".{copy.name}.partial")
    try:
        with open(staged, "wb", opener=private) as file:
            if not await download(controller, shelved["node"], Pack(shelf), file):
                raise Refusal("spool-differs", f"{shelved['location']} is missing.")
        await asyncio.to_thread(_check_copy, staged, shelved, shelved["location"])
        await asyncio.to_thread(bundles.publish, staged, copy)
    finally:
        staged.unlink(missing_ok=True)


def _check_copy(copy: Path, shelved: Row, what: str) -> None:
    def files(tar: tarfile.TarFile) -> Iterator[tuple[str, str]]:
        while entry := tar.next():
            cast(Any, tar).members.clear()  # or memory would grow with each file
            if not entry.isreg() or not (file := tar.extractfile(entry)):
                raise tarfile.TarError
            yield entry.name, hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]

    try:
        with tarfile.open(copy, "r:") as tar:
            if spool_digest(files(tar)) != shelved["digest"]:
                raise tarfile.TarError
    except tarfile.TarError:
        raise Refusal("spool-differs", f"{what} does not match the hash in its run's archive.") from None


def _absolute(path: str) -> Path:
    if not path.startswith("/") or len(path) > 1024 or "\0" in path:
        raise Refusal("invalid", f"{quote(path)} is not an absolute path on the controller.")
    return Path(os.path.realpath(path))


def _check_confirmed(confirmed: bool, what: str) -> None:
    if not confirmed:
        raise Refusal("unconfirmed", what, "Repeat it with --confirm.")
