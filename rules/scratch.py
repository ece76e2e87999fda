"""Temporary folders that a killed process does not leave behind for good.

A process holds a lock on each of its folders, which the system drops when it dies. So a sweep can tell a dead
process's folder from a live one's, whatever its age.
"""

import fcntl
import os
import shutil
import tempfile
import zlib
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from typing import Optional


@contextmanager
def scratch_folder(parent: Optional[str] = None) -> Generator[str, None, None]:
    """Yield a new private folder in `parent`, or else in the system's temporary folder. It sweeps first."""
    sweep(parent)
    while True:
        with ExitStack() as held:
            folder = tempfile.mkdtemp(prefix=_prefix(), dir=parent)
            held.callback(shutil.rmtree, folder, ignore_errors=True)
            with suppress(OSError):  # where there are no locks, no sweep gets one either
                fcntl.flock(_open(folder, held), fcntl.LOCK_EX)
            if os.path.isdir(folder):  # else a sweep came before the lock
                yield folder
                return


def sweep(parent: Optional[str] = None) -> None:
    """Remove the scratch folders of this account's dead processes. What cannot be removed stays."""
    with suppress(OSError):
        parent, prefix = parent or tempfile.gettempdir(), _prefix()
        for folder in [f"{parent}/{name}" for name in os.listdir(parent) if name.startswith(prefix)]:
            with suppress(OSError, RecursionError), ExitStack() as held:
                if os.fstat(descriptor := _open(folder, held)).st_uid == os.getuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)


def _prefix() -> str:
    """Name this machine, since one that shares the folder over a network may not see its locks."""
    return f"runbus-scratch-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


def _open(folder: str, held: ExitStack) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    held.callback(os.close, descriptor)
    return descriptor
