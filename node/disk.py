"""File operations for nodes. A written file appears whole or not at all, and by default is synced."""

import os
import stat
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from typing import Optional

from ..rules.platform.system import sync_files
from ..rules.shapes import T, load, parse

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MOST_RECORD_BYTES = 16 * 2**20


def is_swappable(folder: str) -> bool:
    """Return whether a container could put a link in this folder's place.

    That holds for the folders in its writable mounts. The helper uses none that lies deeper.
    """
    parts = folder.rsplit("/", 4)
    if len(parts) > 3 and parts[-3] == "spools":
        home, agent = "/".join(parts[:-3]), parts[-2]
    elif len(parts) > 4 and parts[1] == "launches" and parts[3] in ("attempts", "own"):
        home, agent = parts[0], parts[2]
    else:
        return False
    return os.access(f"{home}/launches/{agent}/own", os.F_OK)


class Entry:
    """Gives a path as a `name` and a `dir_fd`, with which no link that a container made is followed to it.

    A check beforehand could be outrun, so a swappable folder is opened. Any other path stays as it is.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._folder: Optional[int] = None

    def __enter__(self) -> tuple[str, Optional[int]]:
        folder, _, name = self._path.rpartition("/")
        if not is_swappable(folder):
            return self._path, None
        self._folder = os.open(folder, _FOLDER)
        return name, self._folder

    def __exit__(self, _kind: object, error: object, _trace: object) -> None:
        if self._folder is not None:
            os.close(self._folder)
            if isinstance(error, OSError) and error.filename == os.path.basename(self._path):
                error.filename = self._path


def status(path: str) -> os.stat_result:
    with Entry(path) as (name, folder):
        return os.lstat(name, dir_fd=folder)


def rename(source: str, target: str) -> None:
    with Entry(source) as (old, left), Entry(target) as (new, entered):
        os.rename(old, new, src_dir_fd=left, dst_dir_fd=entered)


def exists(path: str) -> bool:
    """Return whether the path exists. Unlike in `os.path.exists`, a disk error is raised."""
    try:
        status(path)
    except FileNotFoundError:
        return False
    return True


def is_listed(path: str) -> bool:
    """Like `exists`, for a file of another host. NFS may answer that from an old cache, but not a listing."""
    folder, name = os.path.split(path)
    return name in entries(folder, missing_ok=True)


def read(path: str, limit: int = -1) -> bytes:
    """Read a file, without following a link or blocking on a FIFO."""
    with open(path, "rb", opener=open_plainly) as file:
        return file.read(limit) or b""


def open_plainly(path: str, flags: int) -> int:
    """Open a file, without following a link or blocking on a FIFO. A new one is private."""
    with Entry(path) as (name, folder):
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)


def read_text(path: str) -> Optional[str]:
    """Return the file's text, or None if there is no such file."""
    return os.fsdecode(read(path, _MOST_RECORD_BYTES)) if exists(path) else None


def read_json(kind: type[T], path: str) -> T:
    return load(kind, parse(read(path, _MOST_RECORD_BYTES)))


def entries(folder: str, *, missing_ok: bool = False) -> list[str]:
    """List a folder, leaving out hidden names such as staged files."""
    try:
        return [name for name in _listed(folder) if name[0] != "."]
    except FileNotFoundError:
        if missing_ok:
            return []
        raise


def _listed(folder: str) -> list[str]:
    if not is_swappable(folder):
        return os.listdir(folder)
    opened = os.open(folder, _FOLDER)
    try:
        return os.listdir(opened)
    finally:
        os.close(opened)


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
    with suppress(FileNotFoundError), Entry(path) as (name, folder):
        os.unlink(name, dir_fd=folder)


def sync(path: str) -> None:
    descriptor = os.open(path, _FOLDER if is_swappable(path) else os.O_RDONLY)
    try:
        sync_files(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _syncing(folder: Optional[str]) -> Generator[None, None, None]:
    """Sync a folder, if one is given, while the block runs."""
    if folder is None:
        yield
        return
    from threading import Thread  # a command never needs it

    errors: list[Exception] = []

    def work() -> None:
        try:
            sync(folder)
        except Exception as error:
            errors.append(error)

    thread = Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if errors:
        raise errors[0]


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

    if is_swappable(path):
        with suppress(OSError):
            os.unlink(path)  # a link or a file in its place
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

    def put(
        self,
        files: Mapping[str, bytes],
        *,
        durable: bool = True,
        replace: bool = True,
        after: Optional[str] = None,
    ) -> None:
        """Write files. Without `replace`, one that exists raises `FileExistsError`, on NFS too.

        The folder `after` is synced beside them, so it is on disk before any of them appears.
        """
        staged: list[tuple[int, str, str]] = []
        try:
            for path, data in files.items():
                name = f"{self._staging}/.{os.urandom(8).hex()}"
                descriptor = open_plainly(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
                staged.append((descriptor, name, path))
                while data:
                    data = data[os.write(descriptor, data) :]
            # All are written before the first sync, so that one journal commit serves them all.
            with _syncing(after):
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
            rename(source, target)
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


def _link(source: str, target: str) -> None:
    """Make a hard link. A container may have swapped the source for a link, so that is not followed."""
    with Entry(source) as (old, left), Entry(target) as (new, entered):
        os.link(old, new, src_dir_fd=left, dst_dir_fd=entered, follow_symlinks=left is None)


def _place(name: str, path: str, replace: bool) -> None:
    try:
        (rename if replace else _link)(name, path)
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
