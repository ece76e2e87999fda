"""Request keys for a model, which repeats a send after a time-out and seldom passes a key.

The key that a message got outlives this process as a symbolic link, named by the message's hash. A link
appears whole with its target, so one sync of the folder makes it durable. Format 1 kept the key in a plain
file of that name, and the time of the answer in a second file.
"""

import os
import threading
import time
from contextlib import suppress
from hashlib import sha256
from typing import Optional

from ...node.disk import entries, make_folder, publish, read, remove, sync
from ...rules.draft import Draft, as_written, check_key, new_key
from ...rules.refusal import Refusal
from .mailbox import Mailbox, Posted, is_passing

REPEAT_SECONDS = 600
# A send that got no answer may be repeated much later, when the hub is back.
_KEPT_SECONDS = 24 * 3600
_FORGETTING = threading.Lock()


def send_once(mailbox: Mailbox, draft: Draft, key: Optional[str]) -> tuple[Posted, bool]:
    """The result, and whether this repeats an earlier call."""
    given = None if key is None else check_key(key)
    folder = mailbox.scratch()
    make_folder(folder)
    _sweep(folder)
    path = f"{folder}/{sha256(as_written(repr(given), draft)).hexdigest()[:32]}"
    _forget_if_old(path)
    made, repeat = new_key(), False
    try:
        os.symlink(made, path)
    except FileExistsError:
        made, repeat = os.readlink(path) if os.path.islink(path) else read(path).decode(), True
    sync(folder)
    try:
        posted = mailbox.send(draft, given or made)
    except Refusal as refusal:
        # A key keeps its verdict even once the cause is gone. A bad token is no verdict on the message.
        if not is_passing(refusal) and refusal.code not in ("internal", "unauthenticated"):
            remove(path)
        raise
    if posted.sent:
        _expire_soon(path)
    return posted, repeat


def _expire_soon(path: str) -> None:
    """The link is dated back, so that it is old `REPEAT_SECONDS` after the first answer."""
    with suppress(OSError):
        dated = min(os.lstat(path).st_mtime, time.time() - _KEPT_SECONDS + REPEAT_SECONDS)
        os.utime(path, (dated, dated), follow_symlinks=False)


def _forget_if_old(path: str) -> None:
    with _FORGETTING:
        if _age(path, 0) > _KEPT_SECONDS or _age(f"{path}.answered", 0) > REPEAT_SECONDS:
            remove(path)
            remove(f"{path}.answered")


def _sweep(folder: str) -> None:
    """Seldom, so that a send's cost does not grow with the sends before it."""
    if _age(f"{folder}/.swept", float("inf")) > REPEAT_SECONDS:
        publish(folder, f"{folder}/.swept", b"", durable=False)
        for name in entries(folder):
            _forget_if_old(f"{folder}/{name}")


def _age(path: str, if_missing: float) -> float:
    try:
        return time.time() - os.lstat(path).st_mtime
    except FileNotFoundError:
        return if_missing
