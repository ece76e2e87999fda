"""File operations for nodes. A written file appears whole or not at all, and by default is synced."""

import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Optional

from ..rules.platform.system import sync_files
from ..rules.shapes import T, load, parse


def exists(path: str) -> bool:
    """Return whether the path exists. Unlike in `os.path.exists`, a disk error is raised."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    return True


def is_listed(path: str) -> bool:
    """Like `exists`, for a file of another host. NFS may answer that from an old cache, but not a listing."""
    folder, name = os.path.split(path)
    return name in entries(folder, missing_ok=True)


def read(path: str, limit: int = -1) -> bytes:
    """Read a file, without following a link or blocking on a FIFO."""
    with open(path, "rb", opener=_open_plainly) as file:
        return file.read(limit) or b""


def _open_plainly(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def read_text(path: str) -> Optional[str]:
    """Return the file's text, or None if there is no such file."""
    return os.fsdecode(read(path)) if exists(path) else None


def read_json(kind: type[T], path: str) -> T:
    return load(kind, parse(read(path)))


def entries(folder: str, *, missing_ok: bool = False) -> list[str]:
    """List a folder, leaving out hidden names such as staged files."""
    try:
        return [name for name in os.listdir(folder) if name[0] != "."]
    except FileNotFoundError:
        if missing_ok:
            return []
        raise


def entries_in_order(folder: str, *, missing_ok: bool = False) -> tuple[list[str], bool]:
    """List a folder that gains files in the order of their names, with no gap. Say if any are left out.

    One listing can show a file but miss an older, so it takes two.
    """
    newest = max(entries(folder, missing_ok=missing_ok), default=None)
    if newest is None:
        return [], False
    names = entries(folder, missing_ok=missing_ok)
    sure = sorted(name for name in names if name <= newest)
    return sure, len(names) > len(sure)


def is_private(folder: str) -> bool:
    found = os.lstat(folder)
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_files(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: str) -> None:
    """Create a private folder and any missing parents, durably."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        sync(parent)


def remove_folder(path: str) -> None:
    """Remove a folder, trying again while another process is still writing into it."""
    from shutil import rmtree  # slow to import, and the agent's tool never needs it

    for _ in range(200):
        rmtree(path, ignore_errors=True)
        if not exists(path):
            return
        time.sleep(0.01)
    rmtree(path)


class FileBatch:
    """Changes that share one sync of each folder. New files are written in `staging` and renamed."""

    def __init__(self, staging: str) -> None:
        self._staging = staging
        self._folders: dict[str, None] = {}

    def put(self, files: Mapping[str, bytes], *, durable: bool = True, replace: bool = True) -> None:
        """Write files. Without `replace`, one that exists raises `FileExistsError`, on NFS too."""
        staged: list[tuple[int, str, str]] = []
        try:
            for path, data in files.items():
                name = f"{self._staging}/.{os.urandom(8).hex()}"
                descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                staged.append((descriptor, name, path))
                while data:
                    data = data[os.write(descriptor, data) :]
            # All are written before the first sync, so that one journal commit serves them all.
            if durable:
                sync_files(*(descriptor for descriptor, _, _ in staged))
            while staged:
                descriptor, name, path = staged.pop(0)
                os.close(descriptor)
                _place(name, path, replace)
                if durable:
                    self.rely_on(path)
        finally:
            for descriptor, name, _ in staged:
                os.close(descriptor)
                remove(name)

    def move(self, source: str, target: str) -> bool:
        """Rename a file. Return False if `source` is gone because someone else moved it first."""
        try:
            os.rename(source, target)
        except FileNotFoundError:
            if exists(source):
                raise
            return False
        self.rely_on(target)
        self.rely_on(source)
        return True

    def rely_on(self, path: str) -> None:
        """Have `sync` cover this entry too, since whoever made it may have died before syncing it."""
        self._folders[path.rpartition("/")[0]] = None

    def sync(self) -> None:
        for folder in self._folders:
            sync(folder)
        self._folders.clear()


def _place(name: str, path: str, replace: bool) -> None:
    try:
        (os.rename if replace else os.link)(name, path)
    except OSError:
        remove(name)
        raise
    if not replace:
        remove(name)


def publish(staging: str, path: str, data: bytes, *, durable: bool = True, replace: bool = True) -> None:
    """Write one file atomically, by way of the folder `staging`."""
    batch = FileBatch(staging)
    batch.put({path: data}, durable=durable, replace=replace)
    batch.sync()
