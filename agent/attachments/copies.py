"""Copies a launched agent's files into its spool, so that it can go on editing them."""

import fcntl
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from ...client.local_files import NOTHING_SENT, changed, if_interrupted
from ...node.disk import exists, publish, remove, sync
from ...node.layout import Spool
from ...rules.draft import Draft, new_key
from ...rules.link.partial_file import PartialFile, pieces_of
from ...rules.shapes import encode
from ...rules.work.attachments import Attachment
from .progress import Progress
from .sources import Source

_PREFIX = ".copy-"
_UNLOCKED_SECONDS = 10  # a copy is locked just after it is created


def publish_with_files(
    spool: Spool,
    next_item: Callable[[], str],
    draft: Draft,
    key: str,
    sources: Sequence[Source],
    progress: Progress,
) -> str:
    """Put durable copies and then their item in the outbox, and return the item. A failure leaves nothing."""
    os.stat(spool.tmp)  # a sealed spool fails now, and not after the copying
    _sweep(spool)
    with ExitStack() as undo:
        copies = [_empty_copy(spool, each, undo) for each in sources]
        with if_interrupted(NOTHING_SENT):
            files = [_fill(copy, each, progress) for copy, each in zip(copies, sources)]
        item = next_item()
        try:
            for copy, each in zip(copies, files):
                os.rename(copy.path, spool.blob(item, each.sha256))
            sync(spool.outgoing)
            content = encode({"key": key, **vars(replace(draft, attachments=files))})
            publish(spool.tmp, spool.item(item), content)
        except BaseException:
            for each in () if exists(spool.item(item)) else files:
                remove(spool.blob(item, each.sha256))
            raise
    return item


def _empty_copy(spool: Spool, source: Source, undo: ExitStack) -> PartialFile:
    copy = PartialFile(f"{spool.outgoing}/{_PREFIX}{new_key()}", source.size, None, disk="Your node's disk")
    undo.callback(copy.discard)
    return copy


def _fill(copy: PartialFile, source: Source, progress: Progress) -> Attachment:
    for piece in pieces_of(source.descriptor, source.size):
        copy.write(piece)
        progress.show(f"Copying {source.name}", copy.held, source.size)
    if copy.held < source.size:
        raise changed(source.name)
    return Attachment(source.name, source.size, copy.verify())


def _sweep(spool: Spool) -> None:
    """Delete the copies of senders that were killed. A living one holds a lock on each of its own."""
    with suppress(FileNotFoundError):
        for entry in list(os.scandir(spool.outgoing)):
            if entry.name.startswith(_PREFIX) and entry.is_file(follow_symlinks=False):
                with suppress(OSError), open(entry.path, "rb+") as file:
                    if time.time() - entry.stat().st_mtime > _UNLOCKED_SECONDS:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        remove(entry.path)
