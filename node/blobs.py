"""A node's blobs, kept in `blobs/` so that each crosses the link once. Any of them may be deleted.

The first reader gets a hard link, which costs no time or space. It may edit that file, so the blob is renamed
to `<sha256>.lent`, and later readers get copies that are checked against the hash. The oldest blobs are
deleted once there are too many, or those that no reader has a link to take too much space.
"""

import os
import threading
import time
from contextlib import suppress

from ..rules.link.partial_file import PartialFile, is_full, no_room, pieces_of
from ..rules.link.wire import DropFiles, PlaceFile
from ..rules.refusal import Refusal
from ..rules.work.attachments import check_blob
from .disk import entries, exists, make_folder, remove, remove_folder, sync
from .exchange import require_spool
from .fence import Fence
from .layout import LaunchFolder, Spool, host_name

MOST_BLOBS = 256
MOST_UNLINKED_BYTES = 2**30
_FRESH_SECONDS = 3600  # for which a blob that no reader has been given yet is taken to be on its way to one
_lending = threading.Lock()


class Blobs:
    """Serves the requests for a reader's files. The controller sends one at a time for each blob."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._disk = f"The disk of {host_name()}"

    def place(self, op: PlaceFile) -> bool:
        self._fence.check()
        check_blob(op.sha256, op.size)
        require_spool(spool := Spool.of(self._fence.home, op.agent))
        folder = LaunchFolder(spool).arriving_for(op.message)
        target = f"{folder}/{op.name}"
        try:
            if not (exists(target) or self._give(op, target)):
                return False
            sync(folder)
        except OSError as error:
            raise (no_room(self._disk, op.size) if is_full(error) else error) from None
        with suppress(OSError), _lending:
            _trim(f"{self._fence.home}/blobs", op.sha256)
        return True

    def drop(self, op: DropFiles) -> bool:
        self._fence.check()
        remove_folder(LaunchFolder(Spool.of(self._fence.home, op.agent)).arriving_for(op.message))
        return True

    def _give(self, op: PlaceFile, target: str) -> bool:
        blob = f"{self._fence.home}/blobs/{op.sha256}"
        lent = f"{blob}.lent"
        if not (exists(blob) or exists(lent)):
            return False
        make_folder(os.path.dirname(target))
        with suppress(OSError), _lending:  # it was lent before, or the filesystem has no hard links
            os.rename(blob, lent)
            sync(os.path.dirname(lent))
            os.link(lent, target)
            return True
        try:
            self._copy(blob if exists(blob) else lent, op, target)
        except FileNotFoundError:
            return False
        except Refusal as refusal:
            if refusal.code == "storage":
                raise
            remove(blob)
            remove(lent)  # its reader has changed it
            return False
        return True

    def _copy(self, source: str, op: PlaceFile, target: str) -> None:
        staged = f"{self._fence.staging}/{op.sha256}.{os.urandom(4).hex()}"
        with open(source, "rb") as file:
            copy = PartialFile(staged, op.size, op.sha256, disk=self._disk, lock=False)
            try:
                for piece in pieces_of(file.fileno(), op.size):
                    copy.write(piece)
                copy.finish(target)
            finally:
                copy.discard()


def _trim(folder: str, in_use: str) -> None:
    """Delete the oldest blobs beyond the bounds. The one `in_use` stays, since more readers may await it."""
    found: dict[str, os.stat_result] = {}
    for name in entries(folder):
        with suppress(FileNotFoundError):
            found[name] = os.lstat(f"{folder}/{name}")
    count = size = 0
    for name, blob in sorted(found.items(), key=lambda each: -each[1].st_ctime_ns):
        cost = blob.st_size if blob.st_nlink == 1 else 0
        is_awaited = not name.endswith(".lent") and blob.st_ctime > time.time() - _FRESH_SECONDS
        fits = count < MOST_BLOBS and (not cost or size + cost <= MOST_UNLINKED_BYTES)
        if fits or is_awaited or name.startswith(in_use):
            count, size = count + 1, size + cost
        else:
            remove(f"{folder}/{name}")
