"""Detects a spool that was replaced by an older copy, and brings it up to what the hub knows.

A spool's stamp is the name of a file in `stamp/`. It rises with each exchange that moves mail, and the hub
keeps the highest that it was told. The stamp stays low until a refill is complete, so one that is cut short
begins again.
"""

import os
import re
from contextlib import suppress

from ...rules.link.wire import Known, Refill
from ...rules.shapes import encode
from ..disk import FileBatch, entries, exists, open_plainly, remove, rename
from ..layout import OUTCOMES, LaunchFolder, Spool
from . import attachments


def stamp_of(spool: Spool) -> int:
    """Return the spool's stamp: the lowest, since an older copy may have been laid over the spool."""
    return min(_stamps(spool), default=0)


def raise_stamp(spool: Spool, stamp: int) -> int:
    """Add one to the stamp and return it. It is not synced, since one that lags only costs a refill."""
    with suppress(OSError):  # the disk is full, or the spool was replaced just now
        if stamp:
            rename(f"{spool.stamp}/{stamp}", f"{spool.stamp}/{stamp + 1}")
        else:
            _add_stamp(spool, 1)
        return stamp + 1
    return stamp


def refill(spool: Spool, batch: FileBatch, op: Refill) -> list[str]:
    """Restore these deliveries, but for those whose files the node lacks. Return their ids."""
    files: dict[str, bytes] = {}
    lacking = [known.message.id for known in op.mail if not _has_attachments(spool, batch, known)]
    for known in op.mail:
        if known.message.id not in lacking:
            files.update(_restore(spool, batch, known))
    batch.put(files)
    if op.stamp is not None:
        # What is unread here may have been submitted in the time that was lost.
        for message in entries(spool.direct):
            if exists(f"{spool.inbox}/{message}.json"):
                remove(spool.wake(message))
        batch.rely_on(spool.wake(""))
        remove(spool.wait_interrupt)
    batch.sync()
    if op.stamp is not None:
        _add_stamp(spool, op.stamp)
        for older in set(_stamps(spool)) - {op.stamp}:
            remove(f"{spool.stamp}/{older}")
    return lacking


def _has_attachments(spool: Spool, batch: FileBatch, known: Known) -> bool:
    message = known.message
    if not message.attachments:
        return True
    if known.held.state == "cancelled":
        attachments.withdraw(spool, message.id)
        return True
    return exists(LaunchFolder(spool).files_of(message.id)) or attachments.receive(spool, batch, message)


def _restore(spool: Spool, batch: FileBatch, known: Known) -> dict[str, bytes]:
    """Move one delivery to where the hub knows it to be, and return the files that it lacks."""
    message, state = known.message.id, known.held.state
    unread, files = spool.unread(message), dict[str, bytes]()
    content = encode(attachments.with_paths(spool, known.message))
    place = "uncertain" if state in OUTCOMES else state
    if spool.find_taken(message):
        remove(unread)
        batch.rely_on(unread)
    elif state == "node-stored":
        if not exists(unread):
            files[unread] = content
    elif not batch.move(unread, spool.history(message, place)):
        files[spool.history(message, place)] = b"" if state == "cancelled" else content
    if state in OUTCOMES and not exists(spool.receipt(message, state)):
        files[spool.history(message, state)] = (known.held.detail or "").encode()
    if state in ("uncertain", "adapter-submitted") and not exists(spool.wake(message)):
        files[spool.wake(message)] = b""  # so that the inbox lists it while it is unproved
    return files


def _stamps(spool: Spool) -> list[int]:
    names = entries(spool.stamp, missing_ok=True)
    return [int(name) for name in names if re.fullmatch("[1-9][0-9]{0,17}", name)]


def _add_stamp(spool: Spool, stamp: int) -> None:
    with suppress(FileExistsError):
        os.mkdir(spool.stamp, 0o700)
    os.close(open_plainly(f"{spool.stamp}/{stamp}", os.O_CREAT))
