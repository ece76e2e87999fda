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
    folder = archival.absolute(output)
    return await controller.run_exclusive(
        f"The archive of {node}", lambda tasks: tasks.run(_pull_all(controller, caller, node, folder))
    )


async def _pull_all(controller: Controller, caller: Caller, node: str, folder: Path) -> Pulled:
    actor = await controller.node(node)
    files, damaged = list[str](), list[str]()
    for spool in archives.on_node(controller.db, node):
        run, agent = spool["run"], spool["agent"]
        if archives.get(controller.db, run)["step"] != "done":
            continue
        copy, location = folder / run / f"{agent}.tar", ArchiveLocation(spool["instance"], run, agent)
        try:
            with bundles.explained(copy):
                if copy.exists():  # from a pull that was interrupted
                    await asyncio.to_thread(_check_copy, copy, spool, str(copy))
                    await asyncio.to_thread(bundles.sync_all, copy)
                else:
                    await _download(controller, spool, location, copy)
        except Refusal as refusal:
            if refusal.code != "spool-differs":
                raise
            damaged.append(refusal.message)  # one bad spool must not keep the others on the node
            continue
        await actor.ask(CallNode(Discard(location), _DISCARD_SECONDS))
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
