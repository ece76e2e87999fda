"""The helper's side of incoming mail.

A delivery is one file that moves from inbox/ to receipts/ to kept/. Reading, cancelling and submitting each
rename it out of inbox/, so the filesystem lets exactly one of them win. What follows a submission is in
further files, which move from receipts/ to kept/ in the same way.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Optional, cast

from ...rules.link.inventory import mail_hash
from ...rules.link.wire import DeliveryReport
from ...rules.mail import Message
from ...rules.names import split_id
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.wrapper import printable
from ..disk import FileBatch, entries, exists, read, remove
from ..layout import OUTCOMES, LaunchFolder, Spool
from . import attachments

_DETAIL_BYTES = 1000
_MESSAGE_BYTES = 1024 * 1024


def report_on(spool: Spool, batch: FileBatch, message: str) -> DeliveryReport:
    found = spool.find(message)
    if found is None:
        return DeliveryReport(message, "absent")
    batch.rely_on(found[1])
    if found[0] == "uncertain" and (outcome := spool.outcome(message)):
        batch.rely_on(outcome[1])
        return DeliveryReport(message, outcome[0], _detail(*outcome))
    return DeliveryReport(message, found[0])


def _detail(state: str, path: str) -> Optional[str]:
    return printable(read(path, _DETAIL_BYTES).decode(errors="replace")) if state == "failed" else None


def check_same(spool: Spool, message: str, expected_hash: str) -> None:
    """Refuse if the spool has other mail under this id. A damaged or empty file is let pass."""
    while found := spool.find(message):
        try:
            data = read(found[1], _MESSAGE_BYTES)
        except FileNotFoundError:
            continue  # it moved on just now
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            if mail_hash(json.loads(data)) != expected_hash:
                raise Refusal("diverged", f"{spool.agent} already has another message with the id {message}.")
        return


def store(spool: Spool, batch: FileBatch, messages: list[Message]) -> list[DeliveryReport]:
    """Store the mail that is new. One whose files have not all come stays `absent`."""
    reports = [report_on(spool, batch, message.id) for message in messages]
    files: dict[str, bytes] = {}
    for at, message in enumerate(messages):
        if reports[at].state != "absent":
            check_same(spool, message.id, mail_hash(vars(message)))
        elif not message.attachments or attachments.receive(spool, batch, message):
            files[spool.unread(message.id)] = encode(attachments.with_paths(spool, message))
            reports[at] = DeliveryReport(message.id, "node-stored")
    batch.put(files)
    return reports


def cancel(spool: Spool, batch: FileBatch, message: str) -> DeliveryReport:
    cancelled = spool.history(message, "cancelled")
    if not batch.move(spool.unread(message), cancelled):
        report = report_on(spool, batch, message)
        if report.state == "absent":
            batch.put({cancelled: b""})
        elif report.state != "cancelled":
            return report
    if exists(LaunchFolder(spool).files_of(message)):
        batch.sync()  # or a power loss could bring the message back without its files
    attachments.withdraw(spool, message)
    return DeliveryReport(message, "cancelled")


def wake(spool: Spool, batch: FileBatch, messages: list[str]) -> None:
    """List these messages for direct delivery, if they are still unread."""
    unread = (each for each in messages if exists(spool.unread(each)))
    batch.put({spool.wake(each): b"" for each in unread if not exists(spool.wake(each))})


def pause(spool: Spool, batch: FileBatch, paused: bool) -> bool:
    """Create or remove the spool's `paused` file, and return whether that was a change."""
    if paused == exists(spool.paused):
        return False
    if paused:
        batch.put({spool.paused: b""})
    else:
        remove(spool.paused)
    return True


def acknowledge(spool: Spool, batch: FileBatch, receipts: Iterable[DeliveryReport]) -> None:
    """Move the receipts that the hub has recorded into kept/."""
    for each in receipts:
        if split_id(each.message):
            batch.move(spool.receipt(each.message, each.state), spool.history(each.message, each.state))


def receipts(spool: Spool, most: int, among: Optional[set[str]] = None) -> list[DeliveryReport]:
    """Return receipts that the hub has yet to record. `among` limits them to files with these names."""
    found: list[DeliveryReport] = []
    for name in entries(spool.receipts):
        message, _, state = name.rpartition(".")
        if (
            state in ("tool-read", "uncertain", *OUTCOMES)
            and split_id(message)
            and (among is None or name in among)
        ):
            detail = _detail(state, f"{spool.receipts}/{name}")
            found.append(DeliveryReport(message, cast(Any, state), detail))
            if len(found) == most:
                break
    return found
