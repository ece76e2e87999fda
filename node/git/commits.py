"""The node's side of moving commits: it says what a repository has, and makes and takes packs."""

import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Optional

from ...rules.git.packs import combine_packs, make_pack, remove_abandoned, require_commits, take_pack
from ...rules.git.refs import held, set_refs
from ...rules.git.runner import Git
from ...rules.link import commits as link
from ...rules.link.launches import LaunchRecord
from ...rules.refusal import Refusal, quote
from ...rules.shapes import load, parse
from ..disk import make_folder, read, remove, remove_folder
from ..fence import Fence
from ..layout import LaunchFolder, Spool
from . import pruning
from .layout import Checkout
from .store_refs import set_store_refs


def _repository_of(spool: Spool, *, to_read: bool = False) -> Git:
    """Return the repository that an agent works in: its checkout's store, or else its workspace's."""
    not_ready = Refusal("not-ready", f"The node has no checkout or workspace of {spool.agent} just now.")
    try:
        record = load(LaunchRecord, parse(read(LaunchFolder(spool).record)))
    except FileNotFoundError:
        raise not_ready from None
    if checkout := Checkout.of(spool.home, record):
        if not (checkout.exists() or (to_read and os.path.isdir(checkout.store.folder))):
            raise not_ready
        return checkout.store
    try:
        return Git.find(record.workspace)
    except Refusal:
        cause = f"The workspace of {spool.agent}, {quote(record.workspace)}, is not in a git repository."
        raise Refusal("not-a-repository", cause, "Run `git init` there.") from None


class Commits:
    """Serves the requests for commits. Each is safe to cut short and repeat."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._packs = f"{fence.home}/{link.PACKS}"
        with suppress(OSError):  # no request names a pack of an earlier link
            remove_folder(self._packs)

    def handlers(self) -> dict[str, Callable[[Any], object]]:
        return {
            "FindCommits": self.find,
            "TakeCommits": self.take,
            "PackCommits": self.pack,
            "DropPack": self.drop,
        }

    def find(self, op: link.FindCommits) -> list[str]:
        remove_abandoned(self._packs)
        git = self._open(op.target)
        with self._using(op.target, op.commits):
            return held(git, op.commits)

    def take(self, op: link.TakeCommits) -> bool:
        with self._using(op.target, []):
            return self._take(op)

    def _using(self, target: link.Target, commits: list[str]) -> AbstractContextManager[None]:
        if target.store is None:  # a store that an agent works in is not pruned
            return nullcontext()
        return pruning.using(Git(f"{self._fence.home}/{target.store}", foreign=True), commits)

    def _take(self, op: link.TakeCommits) -> bool:
        pack, tips = op.pack, list(op.refs.values())
        try:
            git = self._open(op.target)
            if pack:
                take_pack(git, self._path(pack.name) if pack.name else b64decode(pack.data), tips)
            else:
                require_commits(git, tips)
        finally:
            if pack and pack.name:
                remove(self._path(pack.name))
        self._fence.check()
        if git.work_tree is None and git.folder.startswith(f"{self._fence.home}/"):  # a store
            set_store_refs(git, op.refs)
            combine_packs(git)
        else:
            set_refs(git, op.refs)
        return True

    def pack(self, op: link.PackCommits) -> Optional[link.Packed]:
        git = _repository_of(Spool.of(self._fence.home, op.agent), to_read=True)
        present = held(git, [op.commit, *op.haves])
        if op.needs_have and present == [op.commit] and op.commit not in op.haves:
            return None
        pack = make_pack(git, [op.commit], op.haves, self._packs, op.most_bytes, present)
        if pack.size > link.INLINE_BYTES:
            return link.Packed(pack.size, pack.sha256, name=os.path.basename(pack.path))
        data = b64encode(pack.read()).decode()
        pack.remove()
        return link.Packed(pack.size, pack.sha256, data)

    def drop(self, op: link.DropPack) -> bool:
        remove(self._path(op.name))
        return True

    def _path(self, name: str) -> str:
        return f"{self._packs}/{os.path.basename(name)}"

    def _open(self, target: link.Target) -> Git:
        self._fence.check()
        if target.store is None:
            return _repository_of(Spool.of(self._fence.home, target.agent or ""))
        folder = os.path.normpath(f"{self._fence.home}/{target.store}")
        if not os.path.isdir(folder):
            make_folder(folder)
        return Git(Git.create(folder).folder, foreign=True)
