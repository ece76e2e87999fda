"""Moves a store's refs without following a link, since sandboxed agents can write its `refs/` and `logs/`.

git would follow one, and a check before running it could be outrun. So each folder is opened by itself, and
the files are written here, under git's own locks.
"""

import os
import re
import stat
import time
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Optional

from ...rules.git.refs import check_hash, check_ref
from ...rules.git.runner import Git
from ...rules.platform.system import sync_files

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_LOCK_SECONDS = 2  # a living git holds a lock for milliseconds
_PACKED = "packed-refs"


def set_store_refs(store: Git, refs: Mapping[str, Optional[str]]) -> None:
    """Point refs at commits that the store has, durably. None deletes one. A link in the way is replaced."""
    if gone := [check_ref(name) for name, commit in refs.items() if not commit]:
        _unpack(store.folder, gone)
    for name, commit in refs.items():
        *parents, leaf = check_ref(name).split("/")
        if commit:
            with _opened(store.folder, parents, make=True) as folder, _locked(folder, leaf) as lock:
                _replace(folder, leaf, lock, f"{check_hash(commit)}\n".encode())
        else:
            for path in (parents, ["logs", *parents]):
                with suppress(FileNotFoundError), _opened(store.folder, path) as folder:
                    os.unlink(leaf, dir_fd=folder)
                    sync_files(folder)


def _unpack(store: str, names: list[str]) -> None:
    """Take refs out of the file in which `git gc` gathers them. The store's own link leads into `logs/`."""
    unwanted = {os.fsencode(name) for name in names}
    with (
        suppress(FileNotFoundError),
        _opened(store, ["logs"] * os.path.islink(f"{store}/{_PACKED}")) as folder,
    ):
        if not stat.S_ISREG(os.lstat(_PACKED, dir_fd=folder).st_mode):
            return
        with _locked(folder, _PACKED) as lock:
            with open(
                os.open(_PACKED, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb"
            ) as file:
                entries = re.findall(rb"(.*)\n(\^.*\n)?", file.read())  # a tag has a second line
            kept = [line + b"\n" + more for line, more in entries if line[41:] not in unwanted]
            _replace(folder, _PACKED, lock, b"".join(kept))


@contextmanager
def _opened(store: str, parts: list[str], *, make: bool = False) -> Generator[int, None, None]:
    with ExitStack() as opened:
        opened.callback(os.close, folder := os.open(store, os.O_RDONLY | os.O_DIRECTORY))
        for part in parts:
            with suppress(FileNotFoundError):
                if stat.S_ISLNK(os.lstat(part, dir_fd=folder).st_mode):
                    os.unlink(part, dir_fd=folder)
            if make:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                    sync_files(folder)
            opened.callback(os.close, folder := os.open(part, _FOLDER, dir_fd=folder))
        yield folder


@contextmanager
def _locked(folder: int, name: str) -> Generator[int, None, None]:
    """Yield a file's new lock file. One that a killed process has left is removed."""
    lock, deadline = f"{name}.lock", time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            break
        except FileExistsError:
            time.sleep(0.01)
        with suppress(FileNotFoundError):
            age = time.time() - os.lstat(lock, dir_fd=folder).st_mtime
            if age > _LOCK_SECONDS or time.monotonic() > deadline + _LOCK_SECONDS:
                os.unlink(lock, dir_fd=folder)
    try:
        yield descriptor
    except BaseException:
        with suppress(OSError):
            os.unlink(lock, dir_fd=folder)
        raise
    finally:
        os.close(descriptor)


def _replace(folder: int, name: str, lock: int, content: bytes) -> None:
    with open(lock, "wb", closefd=False) as file:
        file.write(content)
    sync_files(lock)
    os.rename(f"{name}.lock", name, src_dir_fd=folder, dst_dir_fd=folder)
    sync_files(folder)
