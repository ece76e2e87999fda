"""Finishing and archiving runs, and freeing what they left on nodes."""

import asyncio
import hashlib
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rules.authority import Caller
from ..rules.inventory import spool_digest
from ..rules.refusal import Refusal, quote
from ..rules.retention import Archive, Finish, Finished, NewArchive, Pulled, RetiredHistory
from ..rules.states import FINAL
from ..rules.wire import Discard, Pack, RetireHistory, Shelf
from ..store import archives, audit, bundles, finishing, launches, members, nodes, obstacles, runs
from ..store.sql import Row
from . import lifecycle
from .archival import Archival
from .controller import Controller
from .node import Borrow
from .parcels import fetch_parcel

_HOUSEKEEPING_SECONDS = 600


async def finish(controller: Controller, caller: Caller, run: str, request: Finish) -> Finished:
    _check_confirmed(request.confirm, "Finishing stops the run's agents and cancels its unread mail.")
    found = runs.find(controller.db, caller, run, to_change=True)
    if found["state"] != "open" and request.successor is None:
        return Finished(runs.view(controller.db, found), None)
    runs.check_open(found)
    finishing.check(controller.db, found, request, controller.limits.runs)
    await _stop(
        controller, caller, [row for row in members.rows_of_run(controller.db, found["id"]) if row["node"]]
    )
    return await controller.end_run(
        found["id"], lambda tx: finishing.finish(tx, caller, found["id"], request)
    )


async def archive(controller: Controller, caller: Caller, request: NewArchive) -> Archive:
    _check_confirmed(request.confirm, "Archival removes the run from the hub.")
    db, output = controller.db, _absolute(request.output)
    record = archives.resumed(db, request.run, output)
    if not record:
        run = runs.find(db, caller, request.run)["id"]
        bundles.check_new(output)
        archives.check_room(db, run, controller.limits.node_archives)
        await _close_if_over(controller, caller, run)
        record = await controller.write(lambda tx: archives.begin(tx, caller, run, output))
    return await controller.oversee(
        record["run"], lambda errands: Archival(controller, record, errands).run()
    )


async def pull(controller: Controller, caller: Caller, node: str, output: str) -> Pulled:
    """Copy a node's archived spools here as tar files, verify each, and only then free it there."""
    folder, files = _absolute(output), list[str]()
    link = await (await controller.node(node)).ask(Borrow())
    for shelved in archives.on_node(controller.db, node):
        agent = shelved["agent"]
        if archives.get(controller.db, shelved["run"])["step"] != "done":
            continue
        copy, shelf = (
            folder / shelved["run"] / f"{agent}.tar",
            Shelf(shelved["instance"], shelved["run"], agent),
        )
        with bundles.explained(copy):
            if not copy.exists():
                await _download(controller, shelved, shelf, copy)
            await asyncio.to_thread(_check_copy, copy, shelved)
        await link.call(Discard(shelf), _HOUSEKEEPING_SECONDS)
        await controller.write(partial(archives.mark_pulled, caller=caller, agent=agent, copy=str(copy)))
        files.append(str(copy))
    return Pulled(files)


async def retire_history(controller: Controller, caller: Caller) -> RetiredHistory:
    retired, refused = list[str](), list[str]()
    for node in nodes.every(controller.db):
        linked = launches.unarchived_on(controller.db, node.name)
        if node.state == "lost":
            continue
        refused += [
            f"{row['name']} on {node.name}: first archive its run, {row['run']}, with `runbus bus-archive`."
            for row in linked
            if row["state"] in FINAL
        ]
        try:
            link = await (await controller.node(node.name)).ask(Borrow())
            retired += await link.call(RetireHistory([row["name"] for row in linked]), _HOUSEKEEPING_SECONDS)
        except Refusal as refusal:
            refused.append(f"All on {node.name}: {refusal.message}")
    await controller.write(
        lambda tx: audit.record(tx, caller, "history.archive", f"{len(retired)} terminals")
    )
    return RetiredHistory(retired, refused)


async def _close_if_over(controller: Controller, caller: Caller, run: str) -> None:
    """Agents that have exited are stopped on the way, but only if nothing else would be lost or ended."""
    present = [row for row in members.rows_of_run(controller.db, run) if row["state"] not in FINAL]
    if all(row["state"] == "exited" for row in present) and not any(
        obstacles.open_deliveries(controller.db, run)
    ):
        await _stop(controller, caller, present)
    await controller.close_run(caller, run)


async def _stop(controller: Controller, caller: Caller, launched: list[Row]) -> None:
    stops = [
        lifecycle.stop(controller, caller, row["name"], False)
        for row in launched
        if row["state"] not in FINAL
    ]
    held = [
        f"{agent.name}: {agent.waiting or agent.detail or f'the node {agent.node} has not answered'}"
        for agent in await asyncio.gather(*stops)
        if agent.state not in FINAL
    ]
    obstacles.refuse("run-busy", "Some agents are still stopping. Run this again once they have:", held)


async def _download(controller: Controller, shelved: Row, shelf: Shelf, copy: Path) -> None:
    for folder in (copy.parent.parent, copy.parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    staged = copy.with_name(f".{copy.name}.partial")
    try:
        with open(staged, "wb", opener=bundles.private) as file:
            if not await fetch_parcel(controller, shelved["node"], Pack(shelf), file):
                raise Refusal("no-spool", f"{shelved['node']} has no {shelved['location']}.", "Put it back.")
        await asyncio.to_thread(_check_copy, staged, shelved)
        await asyncio.to_thread(bundles.publish, staged, copy)
    finally:
        staged.unlink(missing_ok=True)


def _check_copy(copy: Path, shelved: Row) -> None:
    def files(tar: tarfile.TarFile) -> Iterator[tuple[str, str]]:
        for entry in tar:
            if not entry.isreg() or not (file := tar.extractfile(entry)):
                raise tarfile.TarError
            yield entry.name, hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]

    try:
        with tarfile.open(copy, "r:") as tar:
            if spool_digest(files(tar)) != shelved["digest"]:
                raise tarfile.TarError
    except tarfile.TarError:
        cause = f"The copy of {shelved['location']} does not match the hash in its run's archive."
        raise Refusal("spool-differs", cause, "It stays on the node; look at it there.") from None


def _absolute(path: str) -> Path:
    if not path.startswith("/") or len(path) > 1024:
        raise Refusal("invalid", f"{quote(path)} is not an absolute path on the controller.")
    with bundles.explained(Path(path)):
        return Path(path).resolve()


def _check_confirmed(confirmed: bool, what: str) -> None:
    if not confirmed:
        raise Refusal("unconfirmed", what, "Repeat it with --confirm.")
