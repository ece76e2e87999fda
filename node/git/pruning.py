"""Drops from a store the objects that no ref needs, such as the unlanded work of archived runs.

It happens only while the store has no working tree, so no agent's git runs in it. The helper's own requests
never wait for it: one that comes meanwhile cancels it.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Generator
from contextlib import contextmanager, suppress

from ...rules.git.packs import move_in
from ...rules.git.runner import LONG_SECONDS, Git, sync_paths
from ...rules.refusal import Refusal
from ..disk import entries, exists, publish, read, read_text, remove, remove_folder
from ..fence import Fence, Fenced
from ..launch.attempts import record_of
from ..layout import launches_in
from .layout import Checkout

_GROWTH = 1.25  # since the last pruning, so that the cost follows what was added and not the store's size
_PROMISES = 256


class _Store:
    """The helper's use of one store. `promised` are the commits that it lately said the store has."""

    def __init__(self) -> None:
        self.lock, self.pruning = threading.Lock(), threading.Lock()
        self.begun = self.ended = 0
        self.promised = deque[str](maxlen=_PROMISES)


_stores: dict[str, _Store] = {}


def _use_of(store: Git) -> _Store:
    return _stores.setdefault(os.path.normpath(store.folder), _Store())


@contextmanager
def using(store: Git, commits: list[str]) -> Generator[None, None, None]:
    """Keep objects from being dropped during the block, and these commits for the requests that follow."""
    state = _use_of(store)
    with state.lock:
        _finish(store)
        state.begun += 1
        state.promised.extend(commits)
    try:
        yield
    finally:
        with state.lock:
            state.ended += 1


def note_archival(store: Git) -> None:
    """Begin to watch the store's growth. Until a run is archived, it has little to drop."""
    if not exists(path := f"{store.folder}/pruned-size"):
        with suppress(OSError):
            publish(store.folder, path, b"%d" % _size(store), durable=False)


def prune_later(fence: Fence, store: Git) -> None:
    if exists(f"{store.folder}/pruned-size"):
        threading.Thread(target=prune, args=[fence, store], daemon=True).start()


def prune(fence: Fence, store: Git) -> None:
    """Replace a grown, idle store's objects with one pack of those that it needs. A failure is harmless."""
    state, staged = _use_of(store), f"{store.folder}/pruning"
    with state.pruning, suppress(OSError, Refusal, Fenced):
        with state.lock:
            _finish(store)
            uses, promised = state.ended, list(state.promised)
        if state.begun != uses or not (_has_grown(store) and _is_idle(fence.home, store)):
            return
        remove_folder(staged)
        os.mkdir(staged, 0o700)
        try:
            command = ("pack-objects", "--revs", "--delta-base-offset", "--threads=1", "-q", f"{staged}/pack")
            pack = "pack-" + store(*command, input=_tips(store, promised), seconds=LONG_SECONDS)
            with state.lock:
                fence.check()
                if state.begun == uses and _is_idle(fence.home, store):
                    move_in(f"{staged}/{pack}", f"{store.objects}/pack")
                    publish(store.folder, f"{store.folder}/pruned-to", pack.encode())
                    _finish(store)
        finally:
            remove_folder(staged)


def has_worktree(store: Git) -> bool:
    """Tell whether a working tree still needs the store, such as one that an agent added elsewhere."""
    for name in entries(f"{store.folder}/worktrees", missing_ok=True):
        with suppress(FileNotFoundError), open(f"{store.folder}/worktrees/{name}/gitdir", "rb") as file:
            if os.path.exists(file.readline(4096).rstrip(b"\n")):
                return True
    return False


def _finish(store: Git) -> None:
    """Delete all objects but the new pack's. Half done, that could leave a commit without its files."""
    if not (pack := read_text(mark := f"{store.folder}/pruned-to")):
        return
    for name in os.listdir(store.objects):
        if name != "pack":
            _delete(f"{store.objects}/{name}")
    for name in os.listdir(f"{store.objects}/pack"):
        if name not in (f"{pack}.pack", f"{pack}.idx"):
            _delete(f"{store.objects}/pack/{name}")
    os.mkdir(f"{store.objects}/info", 0o700)
    sync_paths(f"{store.objects}/pack", store.objects)
    with suppress(OSError):
        publish(store.folder, f"{store.folder}/pruned-size", b"%d" % _size(store), durable=False)
    remove(mark)
    sync_paths(store.folder)


def _delete(path: str) -> None:
    (remove_folder if os.path.isdir(path) and not os.path.islink(path) else remove)(path)


def _is_idle(home: str, store: Git) -> bool:
    """Tell whether no working tree uses the store, and no launch is about to make one."""
    if entries(os.path.dirname(store.folder)) or exists(f"{store.objects}/info/alternates"):
        return False
    live = (each for each in launches_in(home) if exists(each.record) and not exists(each.stopped))
    checkouts = filter(None, (Checkout.of(home, record_of(each)) for each in live))
    return not has_worktree(store) and all(each.store.folder != store.folder for each in checkouts)


def _has_grown(store: Git) -> bool:
    last = read_text(f"{store.folder}/pruned-size") or ""
    return _size(store) >= _GROWTH * (int(last) if last.isdecimal() else 0)


def _size(store: Git) -> int:
    return sum(os.lstat(path).st_size for path in _files(store.objects))


def _files(folder: str) -> list[str]:
    return [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]


def _tips(store: Git, promised: list[str]) -> bytes:
    """List what must stay: each ref, each promise, and what the reflogs name, since stashes are there."""
    refs = store.with_env(GIT_REF_PARANOIA="1")("for-each-ref", "--format=%(objectname)")
    logs = (read(path) for path in _files(f"{store.folder}/logs") if os.path.isfile(path))
    logged = {name for log in logs for name in re.findall(rb"(?m)^[0-9a-f]{40} ([0-9a-f]{40}) ", log)}
    maybe = b"".join(name + b"\n" for name in logged | {each.encode() for each in promised})
    found = store("cat-file", "--batch-check=%(objectname)", input=maybe).split("\n")
    return "".join(f"{name}\n" for name in [*refs.split(), *found] if len(name) == 40).encode()
