"""The helper's side of outgoing mail. It passes on bytes, and only the controller validates them."""

import os
import re
import stat
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from typing import Optional

from ...rules.draft import MAX_REQUEST_BYTES
from ...rules.link.wire import ITEM_ID, Item, Verdict
from ...rules.mail import Rejection
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import Entry, FileBatch, entries_in_order, exists, open_plainly, read, read_json, status
from ..layout import Spool
from .attachments import remove_outgoing

_FITS = re.compile(ITEM_ID + r"\.json")
_MAX_HASHED_BYTES = 16 * 1024 * 1024


class OutboxListing:
    """An outbox's items in order. One listing serves many exchanges, so a long backlog drains quickly."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._names: list[str] = []  # the oldest is last

    def first_items(self, batch: FileBatch, most: int) -> tuple[list[Item], bool]:
        """Return the oldest items, and whether there are more."""
        spool, names, unlisted = self._spool, self._names, False
        while len(names) > most and not exists(f"{spool.outbox}/{names[-1]}"):
            names.pop()
        if len(names) <= most:
            listed, unlisted = entries_in_order(spool.outbox)
            names[:] = reversed(listed)
        if not names:
            return [], unlisted
        batch.rely_on(spool.item(""))
        chosen = [_item_id(spool, batch, name) for name in reversed(names[-most:])]
        names[-most:] = [f"{item}.json" for item in reversed(chosen)]
        return list(filter(None, (_item(spool, item) for item in chosen))), unlisted or len(names) > most


def settle(spool: Spool, batch: FileBatch, verdicts: list[Verdict]) -> None:
    """Move items to sent/ or rejected/, unless they have changed since the controller saw them."""
    results: dict[str, bytes] = {}
    moves: dict[str, str] = {}
    for verdict in verdicts:
        item = _item(spool, verdict.id) if _FITS.fullmatch(f"{verdict.id}.json") else None
        if item is None or item.digest != verdict.digest:
            continue
        if verdict.sent:
            results[spool.result(item.id)] = encode(verdict.sent)
            records = (f"{spool.sent}/{name}.json" for name in _numbered(item.id))
            moves[spool.item(item.id)] = next(path for path in records if not exists(path))
        elif verdict.rejection:
            moves[spool.item(item.id)] = _record_refusal(spool, batch, item, verdict.rejection)
    batch.put(results)
    if moves:  # first, so that none is left behind: an item that is offered again gets the same verdict
        remove_outgoing(spool, lambda item: spool.item(item) in moves)
    for source, target in moves.items():
        batch.move(source, target)


def _numbered(item: str) -> Iterator[str]:
    """Yield `item`, `item~2` and so on. A program may reuse a file name, and no record may be replaced."""
    return (f"{item}~{number}" if number > 1 else item for number in count(1))


def _record_refusal(spool: Spool, batch: FileBatch, item: Item, rejection: Rejection) -> str:
    """Write the refusal, and return where the item goes. A name refused with other bytes gets a number."""
    name = next(name for name in _numbered(item.id) if _is_free_for(spool.refusal(name), item.digest))
    if not exists(spool.refusal(name)):
        batch.put({spool.refusal(name): encode(rejection)})
        batch.sync()
    if item.problem and stat.S_ISDIR(status(spool.item(item.id)).st_mode):
        _make_writable(spool.item(item.id))  # only a writable folder can be moved
    return f"{spool.rejected}/rejected-{name}.json"


def _make_writable(path: str) -> None:
    """Open a folder to this account, unless a link has taken its place meanwhile."""
    try:
        with Entry(path) as (name, folder):
            os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # it is a link, or the C library is old
        opened = open_plainly(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fchmod(opened, 0o700)
        finally:
            os.close(opened)


def _is_free_for(refusal: str, digest: str) -> bool:
    try:
        return read_json(Rejection, refusal).digest == digest
    except FileNotFoundError:
        return True
    except Refusal:
        return False


def _item_id(spool: Spool, batch: FileBatch, name: str) -> str:
    if _FITS.fullmatch(name):
        return name.removesuffix(".json")
    plain = re.sub("[^A-Za-z0-9]+", "-", name.removesuffix(".json")).strip("-")[:60]
    item = f"{plain or 'item'}-{os.urandom(4).hex()}"
    batch.move(f"{spool.outbox}/{name}", spool.item(item))
    return item


def _item(spool: Spool, item: str) -> Optional[Item]:
    return item_at(spool.item(item), item)


def item_at(path: str, item: str) -> Optional[Item]:
    try:
        found = status(path)
        data = None
        if stat.S_ISREG(found.st_mode):
            with suppress(PermissionError):
                data = read(path, min(found.st_size, _MAX_HASHED_BYTES))
    except FileNotFoundError:
        return None
    if data is None or len(data) < found.st_size:
        # With no bytes to hash, the digest stands for the file's inode, size and time.
        digest = sha256(f"{found.st_ino} {found.st_size} {found.st_mtime_ns}".encode()).hexdigest()
        return Item(item, digest, "", "unreadable" if data is None else "too-large")
    digest = sha256(data).hexdigest()
    if len(data) > MAX_REQUEST_BYTES:
        return Item(item, digest, "", "too-large")
    return Item(item, digest, b64encode(data).decode())
