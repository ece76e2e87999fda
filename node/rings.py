"""Notifications between the helper and an agent in a job on another host, which share only files.

Each direction is one folder that its listener lists. A job leaves its agent's name in the node's `rings/`, so
one listing serves all jobs. The helper renames the one file in the launch's `rung/`, which only a job has.

A listing, since NFS answers a `stat` from its cache for up to a minute, but asks the server whenever a folder
is opened. That also ends what it has cached of the names in the folder.
"""

import os
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from .disk import entries, make_folder, remove
from .layout import LaunchFolder, Spool

# An answer tends to come soon after its question, so a job looks more often at first.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.01, 0.1


def folder_of(home: str) -> str:
    return f"{home}/rings"


def make_folders(launch: LaunchFolder) -> None:
    make_folder(folder_of(launch.spool.home))
    make_folder(launch.rung)


def is_used_by(spool: Spool) -> bool:
    return os.path.isdir(LaunchFolder(spool).rung)


@contextmanager
def opened(folder: str) -> Generator[int, None, None]:
    """Yield a folder's descriptor. A link that an agent has put in its place is not followed."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def ring_helper(spool: Spool) -> None:
    with suppress(OSError):
        if is_used_by(spool):
            _touch(f"{folder_of(spool.home)}/{spool.agent}")


def take(home: str) -> list[str]:
    """Return the agents that have rung the helper. A ring after this call is returned by the next."""
    agents = entries(folder := folder_of(home))
    for agent in agents:
        with suppress(OSError):
            remove(f"{folder}/{agent}")
    return agents


def ring_job(spool: Spool) -> bool:
    """Wake the listeners in the agent's job. Return False if it is not an agent that runs in jobs."""
    try:
        with opened(LaunchFolder(spool).rung) as rung, suppress(OSError):
            # If the rename fails because another came first, that one came after our change too.
            if names := os.listdir(rung):
                os.rename(names[0], os.urandom(8).hex(), src_dir_fd=rung, dst_dir_fd=rung)
            else:
                os.close(os.open("first", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=rung))
    except OSError:
        return False
    return True


def hearing(spool: Spool, wait: Callable[[float], object]) -> Callable[[float], object]:
    """Return a `wait` that also ends at `ring_job`. Outside a job, that is `wait` itself."""
    rung = LaunchFolder(spool).rung
    try:
        heard, active = os.listdir(rung), time.monotonic()
    except OSError:
        return wait
    refresh(spool)

    def wait_for_either(seconds: float) -> None:
        nonlocal heard, active
        deadline = time.monotonic() + seconds
        while True:
            now = time.monotonic()
            step = min(_LONGEST_SECONDS, _SHORTEST_SECONDS + (now - active) / 10)
            is_woken = wait(max(0, min(step, deadline - now)))
            with suppress(OSError):
                if (names := os.listdir(rung)) != heard:
                    heard, active = names, time.monotonic()
                    return refresh(spool)
            if is_woken or time.monotonic() >= deadline:
                return None

    return wait_for_either


def refresh(spool: Spool) -> None:
    """Have this host see what the other has just added to an agent's folders, or taken from them."""
    launch = LaunchFolder(spool)
    for folder in (spool.path, *spool.folders, launch.path, launch.attempts, launch.received):
        with suppress(OSError), opened(folder):
            pass


def _touch(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600))
