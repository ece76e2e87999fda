"""Request keys for a model, which repeats a send after a time-out and seldom passes a key.

The key that a message got is kept in a file named by the message's hash, so it outlives this process.
"""

import os
import threading
import time
from contextlib import suppress
from hashlib import sha256
from typing import Optional

from ...node.disk import entries, make_folder, publish, read, remove
from ...rules.draft import Draft, as_written, check_key, new_key
from ...rules.names import check_name
from ...rules.refusal import Refusal
from .mailbox import Mailbox, Posted, is_passing

REPEAT_SECONDS = 600
# A send that got no answer may be repeated much later, when the hub is back.
_UNANSWERED_SECONDS = 24 * 3600
_FORGETTING = threading.Lock()


def send_once(mailbox: Mailbox, draft: Draft, key: Optional[str]) -> tuple[Posted, bool]:
    """The result, and whether this repeats an earlier call."""
    me = mailbox.whoami()
    folder = f"{mailbox.scratch()}/recent-sends/{check_name(me.name, 'a name')}"
    make_folder(folder)
    _sweep(folder)
    path = f"{folder}/{sha256(as_written(repr(key), draft)).hexdigest()[:32]}"
    _forget_if_old(path)
    key, repeat = new_key() if key is None else check_key(key), False
    try:
        publish(folder, path, key.encode(), replace=False)
    except FileExistsError:
        key, repeat = read(path).decode(), True
    try:
        posted = mailbox.send(draft, key)
    except Refusal as refusal:
        # A key keeps its verdict even once the cause is gone. A bad token is no verdict on the message.
        if not is_passing(refusal) and refusal.code not in ("internal", "unauthenticated"):
            remove(path)
        raise
    if posted.sent:
        with suppress(OSError):
            publish(folder, f"{path}.answered", b"", durable=False, replace=False)
    return posted, repeat


def _forget_if_old(path: str) -> None:
    with _FORGETTING:
        for stamp, kept in ((f"{path}.answered", REPEAT_SECONDS), (path, _UNANSWERED_SECONDS)):
            if _age(stamp, 0) > kept:
                remove(path)
                remove(f"{path}.answered")


def _sweep(folder: str) -> None:
    """Seldom, so that a send's cost does not grow with the sends before it."""
    if _age(f"{folder}/.swept", float("inf")) > REPEAT_SECONDS:
        publish(folder, f"{folder}/.swept", b"", durable=False)
        for name in {name.removesuffix(".answered") for name in entries(folder)}:
            _forget_if_old(f"{folder}/{name}")


def _age(path: str, if_missing: float) -> float:
    try:
        return time.time() - os.stat(path).st_mtime
    except FileNotFoundError:
        return if_missing
