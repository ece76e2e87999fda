"""Request keys for a model, which repeats a send after a time-out and seldom passes a key.

A call's key is kept until the call is answered, so only the retry of one that was not finds it. The key
outlives this process as a symbolic link, named by the message's hash. A link appears whole with its target,
so one sync of the folder makes it durable. Format 1 kept the key in a plain file of that name, and marked
the answer with a second file.
"""

import os
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from typing import Optional

from ...node.disk import entries, exists, make_folder, publish, read, remove, sync
from ...rules.draft import Draft, as_written, check_key, new_key
from ...rules.refusal import Refusal
from .mailbox import Mailbox, Posted, is_passing

# A retry may come much later, when the hub is back. Format 2 dated an answered link back by more than this.
_KEPT_SECONDS = 23 * 3600
_SWEEP_SECONDS = 600
# None of these is a verdict on the message.
_UNDECIDED = ("internal", "unauthenticated", "node-error")
_FORGETTING = threading.Lock()


def send_once(
    mailbox: Mailbox, draft: Draft, key: Optional[str], abandoned: Callable[[], bool]
) -> tuple[Posted, bool]:
    """The result, and whether this repeats an earlier call. `abandoned` says that no answer will arrive.

    With the caller's own `key`, the link stays after the answer, to tell a repeat from a first call.
    """
    given = None if key is None else check_key(key)
    folder = mailbox.scratch()
    make_folder(folder)
    _sweep(folder)
    path = f"{folder}/{sha256(as_written(repr(given), draft)).hexdigest()[:32]}"
    made, repeat = _key_at(path)
    sync(folder)
    try:
        posted = mailbox.send(draft, given or made)
    except Refusal as refusal:
        # A key keeps its verdict even once the cause is gone.
        undecided = is_passing(refusal) or refusal.code in _UNDECIDED
        if not undecided and not (repeat and refusal.code == "outbox-full"):
            remove(path)
        raise
    if not given and not abandoned():
        remove(path)
    return posted, repeat


def _key_at(path: str) -> tuple[str, bool]:
    """The key that is kept there, and whether it was there already."""
    _forget_if_over(path)
    while True:
        try:
            os.symlink(made := new_key(), path)
            return made, False
        except FileExistsError:
            try:
                return os.readlink(path) if os.path.islink(path) else read(path).decode(), True
            except FileNotFoundError:
                continue  # that call was answered just now


def _forget_if_over(path: str) -> None:
    with _FORGETTING:
        if _age(path, 0) > _KEPT_SECONDS or exists(f"{path}.answered"):
            remove(path)
            remove(f"{path}.answered")


def _sweep(folder: str) -> None:
    """Seldom, so that a send's cost does not grow with the sends before it."""
    if _age(f"{folder}/.swept", float("inf")) > _SWEEP_SECONDS:
        publish(folder, f"{folder}/.swept", b"", durable=False)
        for name in entries(folder):
            _forget_if_over(f"{folder}/{name}")


def _age(path: str, if_missing: float) -> float:
    try:
        return time.time() - os.lstat(path).st_mtime
    except FileNotFoundError:
        return if_missing
