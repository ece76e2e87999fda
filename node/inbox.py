"""The helper's side of incoming mail.

A delivery is one file that moves from inbox/ to receipts/ to kept/. Reading and cancelling each rename it
out of inbox/, so the filesystem lets exactly one of them win.
"""

from collections.abc import Iterable

from ..rules.mail import Message
from ..rules.names import split_id
from ..rules.shapes import encode
from ..rules.wire import Held
from .disk import Batch, entries
from .layout import Spool


def holds(spool: Spool, batch: Batch, message: str) -> Held:
    found = spool.find(message)
    if found is None:
        return Held(message, "absent")
    batch.rely_on(found[1])
    return Held(message, found[0])


def store(spool: Spool, batch: Batch, messages: list[Message]) -> list[Held]:
    before = [holds(spool, batch, message.id) for message in messages]
    batch.put({spool.unread(m.id): encode(m) for m, held in zip(messages, before) if held.state == "absent"})
    return [Held(held.message, "node-stored") if held.state == "absent" else held for held in before]


def cancel(spool: Spool, batch: Batch, message: str) -> Held:
    cancelled = spool.history(message, "cancelled")
    if not batch.move(spool.unread(message), cancelled):
        held = holds(spool, batch, message)
        if held.state != "absent":
            return held
        batch.put({cancelled: b""})
    return Held(message, "cancelled")


def acknowledge(spool: Spool, batch: Batch, receipts: Iterable[Held]) -> None:
    for held in receipts:
        if split_id(held.message):
            batch.move(spool.receipt(held.message, held.state), spool.history(held.message, held.state))


def receipts(spool: Spool, most: int) -> list[Held]:
    found: list[Held] = []
    for name in entries(spool.receipts):
        message, _, state = name.rpartition(".")
        if state == "tool-read" and split_id(message):
            found.append(Held(message, state))
            if len(found) == most:
                break
    return found
