"""The files that a joined agent's processes share: its adapter's lock, and the interrupt for a `wait`."""

import fcntl
from binascii import crc32
from collections.abc import Generator
from contextlib import contextmanager

from ...node.disk import exists
from ...node.spool.wait_interrupt import WaitInterrupt
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from .identity import SavedIdentity, folder, own_folder


class AdapterFiles:
    def __init__(self, identity: SavedIdentity) -> None:
        stem = f"{folder()}/.adapter-{crc32(encode([identity.hub, identity.name])):08x}"
        self._lock, self.interrupt = f"{stem}.lock", WaitInterrupt(folder(), f"{stem}.knock")

    @contextmanager
    def locked(self) -> Generator[None, None, None]:
        """Hold the adapter's lock. Two windows with one identity would otherwise suspend each other."""
        own_folder()
        with open(self._lock, "ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refusal("name-taken", "Another window is woken for this identity.") from None
            self.interrupt.leave(None)
            try:
                yield
            finally:
                self.interrupt.leave(None)

    def may_interrupt(self) -> bool:
        """Return whether an adapter has ever run for this identity."""
        return exists(self._lock)
