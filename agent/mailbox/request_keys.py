"""Request keys for an agent, which repeats a write after a time-out and seldom passes a key.

A call's key is kept until the call is answered, so only the retry of one that was not finds it. The key
outlives this process as a symbolic link, named by the call's hash. A link appears whole with its target,
so one sync of the folder makes it durable.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Optional, TypeVar

from ...client.channel import Unreachable
from ...node.disk import entries, make_folder, publish, remove, sync
from ...rules.draft import check_key, new_key
from ...rules.refusal import Refusal
from .mailbox import Mailbox, is_passing

T = TypeVar("T")

# Under a day: the hub keeps a result that long, and the first release dated answered links back by as much.
_KEPT_SECONDS = 23 * 3600
_SWEEP_SECONDS = 600
# None of these is a verdict on the request.
_UNDECIDED = ("internal", "unauthenticated", "node-error")
_FORGETTING = threading.Lock()


def write_once(
    mailbox: Mailbox,
    content: bytes,
    key: Optional[str],
    cancelled: Callable[[], bool],
    write: Callable[[str], T],
    *,
    write_syncs: bool = False,
) -> tuple[T, bool]:
    """Call `write` with a request key. Return its result, and whether this repeats an earlier call.

    With the caller's own `key`, the link stays after the answer, to tell a repeat from a first call.
    With `write_syncs`, it is left to `write` to sync the scratch folder before anything leaves.
    """
    given = None if key is None else check_key(key)
    folder = mailbox.scratch()
    make_folder(folder)
    _sweep(folder)
    path = f"{folder}/{sha256(content).hexdigest()[:32]}"
    made, repeat = _key_at(path)
    if not write_syncs:
        sync(folder)
    try:
        result = write(given or made)
    except Refusal as refusal:
        if is_passing(refusal):
            remedy = "Repeat this call unchanged; it will not be done twice."
            kind = Unreachable if isinstance(refusal, Unreachable) else Refusal
            raise kind(refusal.code, "The hub could not answer just now.", remedy) from None
        # A send's key keeps its verdict even once the cause is gone, so the next call needs a new one.
        if refusal.code not in _UNDECIDED and not (repeat and refusal.code == "outbox-full"):
            remove(path)
        raise
    if not given and not cancelled():
        remove(path)
    return result, repeat


def _key_at(path: str) -> tuple[str, bool]:
    """Return the key that is kept there, or a new one, and whether it was there already."""
    _forget_if_old(path)
    while True:
        with suppress(FileExistsError):
            os.symlink(made := new_key(), path)
            return made, False
        with suppress(FileNotFoundError):  # that call was answered just now
            return os.readlink(path), True


def _forget_if_old(path: str) -> None:
    with _FORGETTING:
        if _age(path, 0) > _KEPT_SECONDS:
            remove(path)


def _sweep(folder: str) -> None:
    """Remove old keys. It does so seldom, so that a call's cost does not grow with the calls before it."""
    if _age(f"{folder}/.swept", float("inf")) > _SWEEP_SECONDS:
        publish(folder, f"{folder}/.swept", b"", durable=False)
        for name in entries(folder):
            _forget_if_old(f"{folder}/{name}")


def _age(path: str, if_missing: float) -> float:
    try:
        return time.time() - os.lstat(path).st_mtime
    except FileNotFoundError:
        return if_missing
