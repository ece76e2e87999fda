"""Fencing, which lets only the newest helper write in a node's folder.

A helper writes each file in a staging folder of its own, and renames it from there. A new helper deletes
every other such folder, so a write that was stuck in a dead connection cannot land, even from another host.
"""

import errno
import os
from contextlib import suppress

from .disk import entries, exists, make_folder, publish, remove, remove_folder
from .layout import host_name, staging_root

# A notification that starts with this asks a helper to prove that its controller still answers.
CHALLENGE = "?"


class Fenced(Exception):
    """A newer helper has taken over."""


class Fence:
    def __init__(self, home: str) -> None:
        root = staging_root(home)
        self.home = home
        self.staging = f"{root}/{os.urandom(8).hex()}"
        self.fifo = f"{self.staging}/bell"
        self._marker = f"{self.staging}/link"
        # Made first, so that of two helpers that start at once, at least one sees the other.
        try:
            make_folder(self.staging)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not exists(root):
                raise
            self._remove_others(root)  # on a full disk, this frees the space for our folder
            make_folder(self.staging)
        self._remove_others(root)
        # On a full disk the helper must still read, drain and stop. Only tools that miss the FIFO need it.
        with suppress(OSError):
            publish(self.staging, self._marker, os.fsencode(host_name()), durable=False)

    def check(self) -> None:
        if not exists(self.staging):
            raise Fenced

    def mark_up(self) -> None:
        with suppress(OSError):
            os.utime(self._marker)

    def mark_down(self) -> None:
        remove(self._marker)
        remove(self.fifo)

    def _remove_others(self, root: str) -> None:
        for name in entries(root):
            if f"{root}/{name}" != self.staging:
                remove_folder(f"{root}/{name}")
