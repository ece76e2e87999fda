"""A node's retained archive: `archive/<run id>/<agent>/` is a finished spool, moved there whole."""

import json
import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from hashlib import sha256
from typing import Any, Optional

from ..rules.draft import MAX_REQUEST_BYTES, Draft, as_written
from ..rules.link.archives import FETCH_BYTES, ArchiveLocation, Discard, Fetch, Pack, Retain, RetireHistory
from ..rules.link.inventory import key_hash, mail_hash, rejected_hash, sent_hash
from ..rules.names import check_name
from ..rules.platform.system import read_ahead
from ..rules.refusal import Refusal
from ..rules.shapes import load
from ..rules.work.attachments import Attachment
from .disk import FileBatch, entries, exists, make_folder, open_plainly, remove, remove_folder, sync
from .fence import Fence
from .git import checks
from .git.check_tree import remove_tree
from .launch import output
from .layout import LaunchFolder, Spool, launches_in
from .spool.outbox import item_at

_PIECE = 32 * 1024
_READ_AHEAD = 512  # files
_DRAFTED = [each.name for each in fields(Draft)]


class Archiver:
    """Serves the archival requests. A file to download is written in staging/, and is removed with it."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence

    def handlers(self) -> dict[str, Callable[[Any], object]]:
        return {
            "Retain": self.retain,
            "Pack": self.pack,
            "Fetch": self.fetch,
            "Discard": self.discard,
            "RetireHistory": self.retire_history,
        }

    def retain(self, op: Retain) -> str:
        """Move a sealed spool into the archive, and write its inventory for download.

        The files that its agent received are deleted: the run's export, which is published first, has them.
        So is a container's home, which may hold a login.
        """
        from shutil import rmtree

        self._fence.check()
        spool, folder = self._spool_and_archive(op.location)
        if not exists(folder):
            _check_quiet(spool)
            make_folder(os.path.dirname(folder))
            batch = FileBatch(self._fence.staging)
            batch.move(spool.path, folder)
            batch.sync()
        sync(os.path.dirname(folder))
        launch = LaunchFolder(spool)
        remove_tree(launch.container_home)  # it unlocks folders, but stops at a file of another user
        for left in (launch.container_home, launch.received):
            rmtree(left, ignore_errors=True)  # the agent may have locked a folder there
        _free_blobs(spool.home)
        remove_tree(checks.folder_of(spool.home, op.location.run))
        with open(self._download_path(op.location), "w", encoding="ascii", opener=_private) as inventory:
            inventory.writelines(_inventory_line(folder, *file, op.location.run) for file in _files(folder))
        return folder

    def pack(self, op: Pack) -> bool:
        """Write a spool as a tar file for download, or copy its log. Return False if it is not there."""
        import shutil
        import tarfile

        if op.log:
            if found := exists(log := self._log_path(op.location.agent)):
                shutil.copy(log, self._download_path(op.location))
            return found
        folder = self._spool_and_archive(op.location)[1]
        if not exists(folder):
            return False
        with (
            open(self._download_path(op.location), "wb", opener=_private) as download,
            tarfile.open(mode="w", fileobj=download) as tar,
        ):
            for path, source in _files(folder):
                with open(source, "rb") as file:
                    entry = tarfile.TarInfo(path)
                    entry.size, entry.mode = file.seek(0, os.SEEK_END), 0o600
                    file.seek(0)
                    tar.addfile(entry, file)
                tar.getmembers().clear()  # or memory would grow with each file
        return True

    def fetch(self, op: Fetch) -> str:
        """Return the next piece of the download, in base64. An empty piece ends it."""
        with open(self._download_path(op.location), "rb") as download:
            download.seek(op.offset)
            data = download.read(FETCH_BYTES)
        if not data:
            remove(self._download_path(op.location))
        return b64encode(data).decode()

    def discard(self, op: Discard) -> bool:
        self._fence.check()
        folder = self._spool_and_archive(op.location)[1]
        remove_folder(folder)
        if op.log and exists(log := self._log_path(op.location.agent)):
            remove(log)
        with suppress(OSError):
            os.rmdir(os.path.dirname(folder))
        return True

    def retire_history(self, op: RetireHistory) -> list[str]:
        """Compress each stopped launch's log into history/, and remove the rest of its folder."""
        import gzip
        import shutil

        home, keep, retired = self._fence.home, set(op.keep), list[str]()
        for launch in launches_in(home):
            agent = launch.spool.agent
            if agent in keep or not exists(launch.stopped):
                continue
            if parts := output.parts(launch):
                make_folder(f"{home}/history")
                staged, batch = f"{self._fence.staging}/{agent}.gz", FileBatch(self._fence.staging)
                with open(staged, "wb", opener=_private) as file, gzip.open(file, "wb") as packed:
                    for part in parts:
                        with open(part, "rb", opener=open_plainly) as log:
                            shutil.copyfileobj(log, packed)
                sync(staged)
                batch.move(staged, self._log_path(agent))
                batch.sync()
            removed = f"{self._fence.staging}/{agent}"
            os.rename(launch.path, removed)
            remove_folder(removed)
            retired.append(agent)
        _free_blobs(home)
        return retired

    def _spool_and_archive(self, location: ArchiveLocation) -> tuple[Spool, str]:
        """Return the spool and its place in the archive. A restored hub's may be under an earlier hub id."""
        hub_folder, node = os.path.split(self._fence.home)
        home = f"{os.path.dirname(hub_folder)}/{check_name(location.hub, 'a hub')}/{node}"
        spool = Spool.of(home, location.agent)
        return spool, f"{home}/archive/{check_name(location.run, 'a run')}/{spool.agent}"

    def _log_path(self, agent: str) -> str:
        return f"{self._fence.home}/history/{check_name(agent, 'an agent')}.log.gz"

    def _download_path(self, location: ArchiveLocation) -> str:
        return f"{self._fence.staging}/{check_name(location.agent, 'an agent')}.download"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _free_blobs(home: str) -> None:
    """Delete the node's blobs that no reader has a link to. One that is needed again is pushed again."""
    for name in entries(f"{home}/blobs", missing_ok=True):
        with suppress(FileNotFoundError):
            if os.lstat(path := f"{home}/blobs/{name}").st_nlink == 1:
                os.unlink(path)


def _check_quiet(spool: Spool) -> None:
    if not exists(spool.path):
        raise Refusal("no-spool", f"There is no spool at {spool.path}.")
    if not spool.is_sealed():
        raise Refusal("spool-differs", f"The spool at {spool.path} is no longer sealed.")
    if waiting := entries(spool.outbox):
        raise Refusal("spool-differs", f"The outbox at {spool.outbox} holds {len(waiting)} item(s).")


def _files(folder: str) -> Iterator[tuple[str, str]]:
    """Yield each file's relative path and where to read it. A link or a pipe is read as empty.

    A large spool has left the page cache, and one read at a time would wait for the disk at each file.
    """

    def walk(inside: str) -> Iterator[tuple[str, str]]:
        with os.scandir(f"{folder}/{inside}") as found:
            for entry in found:
                if entry.is_dir(follow_symlinks=False):
                    yield from walk(f"{inside}{entry.name}/")
                else:
                    source = entry.path if entry.is_file(follow_symlinks=False) else os.devnull
                    yield inside + entry.name, source

    files = sorted(walk(""))
    for start in range(0, len(files), _READ_AHEAD):
        some = files[start : start + _READ_AHEAD]
        for _, source in some:
            read_ahead(source, _PIECE)
        yield from some


def _inventory_line(folder: str, path: str, source: str, run: str) -> str:
    digest, whole = sha256(), list[bytes]()
    descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while piece := os.read(descriptor, _PIECE):
            digest.update(piece)
            if len(whole) * _PIECE <= MAX_REQUEST_BYTES:
                whole.append(piece)
    finally:
        os.close(descriptor)
    try:
        content_hash = _content_hash(folder, path, b"".join(whole), run)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, Refusal):
        content_hash = None  # damaged, so the controller will miss it
    return json.dumps([path, digest.hexdigest(), content_hash]) + "\n"


def _content_hash(folder: str, path: str, data: bytes, run: str) -> Optional[str]:
    place, _, name = path.partition("/")
    if place == "rejected" and name.startswith("refusal-"):
        original = item_at(f"{folder}/rejected/rejected-{name.removeprefix('refusal-')}", name)
        return rejected_hash(original.digest) if original else None
    if place == "sent" and name.endswith(".json"):
        item: Any = json.loads(data)
        item["attachments"] = load(list[Attachment], item.get("attachments", []))
        draft = Draft(**{name: item[name] for name in _DRAFTED if name in item})  # the hub has judged it
        return sent_hash(key_hash(item["key"]), sha256(as_written(run, draft)).digest())
    return None if place in ("sent", "rejected", "requests", "answers") else mail_hash(json.loads(data))
