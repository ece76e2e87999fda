"""Pulling a node's archived spools to the controller, to free its disk."""

import asyncio
import hashlib
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

from ..actors.node import CallNode
from ..rules.authority import Caller
from ..rules.link.archives import ArchiveLocation, Discard, Pack
from ..rules.link.inventory import spool_digest
from ..rules.refusal import Refusal
from ..rules.retention import Pulled
from ..store.db.files import make_folder, private
from ..store.db.sql import Row
from ..store.retention import archives, bundles
from ..store.runs import blockers
from . import archival
from .controller import Controller
from .download import download

_DISCARD_SECONDS = 600


async def pull(controller: Controller, caller: Caller, node: str, output: str) -> Pulled:
    """Copy a node's archived spools here as tar files, verify each, and only then free it there."""
    return await pull_spools(controller, caller, node, archival.absolute(output), None)


def waiting_on(controller: Controller, node: str) -> list[Row]:
    """Return the node's spools whose runs are wholly archived."""
    spools = archives.on_node(controller.db, node)
    return [each for each in spools if archives.get(controller.db, each["run"])["step"] == "done"]


async def pull_spools(
    controller: Controller, caller: Caller, node: str, folder: Path, retired: list[Row] | None
) -> Pulled:
    """Pull every spool that waits. Or pull only those that are `retired`, each with its agent's log."""
    return await controller.run_exclusive(
        f"The archive of {node}",
        lambda tasks: tasks.run(_pull_all(controller, caller, node, folder, retired)),
    )


async def _pull_all(
    controller: Controller, caller: Caller, node: str, folder: Path, retired: list[Row] | None
) -> Pulled:
    actor = await controller.node(node)
    files, damaged = list[str](), list[str]()
    with_log = {each["agent"] for each in retired or ()}
    for spool in waiting_on(controller, node):
        run, agent = spool["run"], spool["agent"]
        if retired is not None and agent not in with_log:
            continue
        copy, location = folder / run / f"{agent}.tar", ArchiveLocation(spool["instance"], run, agent)
        try:
            with bundles.explained(copy):
                if copy.exists():  # from a pull that was interrupted
                    await asyncio.to_thread(_check_copy, copy, spool, str(copy))
                    await asyncio.to_thread(bundles.sync_all, copy)
                else:
                    await _download(controller, spool, location, copy)
                if with_log:
                    await _download_log(controller, node, location, copy.with_name(f"{agent}.log.gz"))
        except Refusal as refusal:
            if refusal.code != "spool-differs":
                raise
            damaged.append(refusal.message)  # one bad spool must not keep the others on the node
            continue
        await actor.ask(CallNode(Discard(location, log=bool(with_log)), _DISCARD_SECONDS))
        await controller.write(partial(archives.mark_pulled, caller=caller, agent=agent, copy=str(copy)))
        files.append(str(copy))
    heading = f"Pulled {len(files):,} into {folder}. These were not freed. Mend them and pull again, "
    heading += f"or give them up with `runbus node archives write-off {node} --reason TEXT`:"
    blockers.refuse("spool-differs", heading, damaged)
    return Pulled(files)


async def _download(controller: Controller, spool: Row, location: ArchiveLocation, copy: Path) -> None:
    make_folder(copy.parent)
    staged = copy.with_name(f".{copy.name}.partial")
    try:
        with open(staged, "wb", opener=private) as file:
            if not await download(controller, spool["node"], Pack(location), file):
                raise Refusal("spool-differs", f"{spool['location']} is missing.")
        await asyncio.to_thread(_check_copy, staged, spool, spool["location"])
        await asyncio.to_thread(bundles.publish, staged, copy)
    finally:
        staged.unlink(missing_ok=True)


async def _download_log(controller: Controller, node: str, location: ArchiveLocation, copy: Path) -> None:
    staged = copy.with_name(f".{copy.name}.partial")
    try:
        with open(staged, "wb", opener=private) as file:
            found = await download(controller, node, Pack(location, log=True), file)
        if found:
            await asyncio.to_thread(bundles.place, staged, copy)
    finally:
        staged.unlink(missing_ok=True)


def _check_copy(copy: Path, spool: Row, what: str) -> None:
    def files(tar: tarfile.TarFile) -> Iterator[tuple[str, str]]:
        while entry := tar.next():
            cast(Any, tar).members.clear()  # or memory would grow with each file
            if not entry.isreg() or not (file := tar.extractfile(entry)):
                raise tarfile.TarError
            yield entry.name, hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]

    try:
        with tarfile.open(copy, "r:") as tar:
            if spool_digest(files(tar)) != spool["digest"]:
                raise tarfile.TarError
    except tarfile.TarError:
        raise Refusal("spool-differs", f"{what} does not match the hash in its run's archive.") from None
