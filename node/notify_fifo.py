"""Notifications between a node's processes, by FIFOs, which have no path limit and show if anyone listens.

A notification only saves time. It cannot leave some sandboxes, so every listener also rescans. A FIFO cannot
cross hosts, so a job and its helper use `rings.py`. A container has a FIFO to the helper in its spool.
"""

import errno
import os
import select
import stat
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Callable, Optional

from . import rings
from .disk import entries, read, remove
from .layout import Spool, host_name, staging_root

# A helper touches its marker several times in this span. It leaves room for clocks that differ.
_MARKER_SECONDS = 120
_LONGEST_PAUSE_SECONDS = 2


class NotifyFifo:
    def __init__(self, path: str) -> None:
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        # Open for writing too, or the FIFO would read as ended after each writer.
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> bytes:
        """Return what was written to the FIFO, or nothing after `seconds`."""
        if select.select([self._descriptor], [], [], max(0, seconds))[0]:
            return os.read(self._descriptor, 65536)
        return b""

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._descriptor, b"\n")

    def close(self) -> None:
        os.close(self._descriptor)


def notify(path: str, data: bytes = b"", folder: Optional[int] = None) -> Optional[bool]:
    """Write to a FIFO. Return whether a process on this host reads it, or None if it cannot be opened."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    except OSError as error:
        return False if error.errno in (errno.ENXIO, errno.ENOENT) else None
    with suppress(OSError):  # a full FIFO wakes its reader anyway
        if data and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.write(descriptor, data)
    os.close(descriptor)
    return True


def notify_helper(spool: Spool, *, changed: bool = True) -> bool:
    """Tell the helper that the spool changed. Return whether the link is up, as far as can be told."""
    root, word, is_up = staging_root(spool.home), f"{spool.agent}\n".encode() if changed else b"", False
    with suppress(OSError):
        for helper in entries(root):
            if has_reader := notify(f"{root}/{helper}/bell", word):
                return True
            is_up = is_up or _is_marked_up(f"{root}/{helper}/link", has_reader is None)
    if changed:
        rings.ring_helper(spool)
    return notify(spool.doorbell, word) or is_up


def _is_marked_up(marker: str, out_of_reach: bool) -> bool:
    try:
        cannot_notify = out_of_reach or read(marker) != os.fsencode(host_name())
        return cannot_notify and time.time() - os.stat(marker).st_mtime < _MARKER_SECONDS
    except FileNotFoundError:
        return False


def notify_tools(spool: Spool) -> None:
    """From the helper, wake each process that is `listening` to this spool, on whichever host."""
    if not rings.ring_job(spool):  # from here, a job's FIFOs would all seem dead
        notify_nearby(spool)


def notify_nearby(spool: Spool) -> None:
    """On the agent's own host, wake each process that is `listening`, and remove the FIFOs of dead ones."""
    with suppress(OSError), rings.opened(spool.bells) as bells:
        for name in os.listdir(bells):
            if name[0] != "." and notify(name, b"\n", bells) is False:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=bells)


@contextmanager
def listening(spool: Spool) -> Generator[Callable[[float], object], None, None]:
    """Yield a sleep function that returns early at a notification, or when it is time to rescan."""
    with _bell(spool) as on_this_host:
        wait = rings.hearing(spool, on_this_host)
        yield lambda seconds: wait(max(0, min(seconds, _LONGEST_PAUSE_SECONDS)))


@contextmanager
def _bell(spool: Spool) -> Generator[Callable[[float], object], None, None]:
    name = os.urandom(8).hex()
    hidden, path = f"{spool.bells}/.{name}", f"{spool.bells}/{name}"
    try:
        fifo = NotifyFifo(hidden)  # hidden until it is open, because the helper removes FIFOs with no reader
    except OSError:
        fifo = None
    if fifo is None:
        yield time.sleep
        return
    try:
        os.rename(hidden, path)
        yield fifo.wait
    finally:
        fifo.close()
        remove(path)
