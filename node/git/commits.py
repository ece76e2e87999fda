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
from ..disk import make_folder, remove, remove_folder
from ..fence import Fence
from ..launch.attempts import record_of
from ..layout import LaunchFolder, Spool
from . import given, pruning
from .layout import Checkout
from .store_refs import set_store_refs


def repository_of(home: str, record: LaunchRecord, *, to_read: bool = False) -> Git:
    """Return the repository that an agent reads or gets commits in: a store, or else its workspace's."""
    if checkout := Checkout.of(home, record):
        if not (checkout.exists() or (to_read and os.path.isdir(checkout.store.folder))):
            raise _not_ready(record.agent)
        return checkout.store if to_read else checkout.given or checkout.store
    try:
        return Git.find(record.workspace)
    except Refusal:
        cause = f"The workspace of {record.agent}, {quote(record.workspace)}, is not in a git repository."
        raise Refusal("not-a-repository", cause, "Run `git init` there.") from None


def store_pack(git: Git, op: link.TakeCommits, packs: str) -> None:
    """Store a request's pack, if any, and see that the repository has its commits. No ref moves."""
    pack, tips = op.pack, list(op.refs.values())
    if pack:
        take_pack(git, _path(packs, pack.name) if pack.name else b64decode(pack.data), tips)
    else:
        require_commits(git, tips)


def pack_from(git: Git, op: link.PackCommits, packs: str) -> Optional[link.Packed]:
    present = held(git, [op.commit, *op.haves])
    if op.needs_have and present == [op.commit] and op.commit not in op.haves:
        return None
    pack = make_pack(git, [op.commit], op.haves, packs, op.most_bytes, present)
    if pack.size > link.INLINE_BYTES:
        return link.Packed(pack.size, pack.sha256, name=os.path.basename(pack.path))
    data = b64encode(pack.read()).decode()
    pack.remove()
    return link.Packed(pack.size, pack.sha256, data)


def _path(packs: str, name: str) -> str:
    return f"{packs}/{os.path.basename(name)}"


def _not_ready(agent: str) -> Refusal:
    return Refusal("not-ready", f"The node has no checkout or workspace of {agent} just now.")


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
        if record := self._contained_workspace(op.target):
            return self._in_its_image(record, op, list[str])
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
        try:
            if record := self._contained_workspace(op.target):
                return self._in_its_image(record, op, bool)
            store_pack(git := self._open(op.target), op, self._packs)
        finally:
            if op.pack and op.pack.name:
                remove(_path(self._packs, op.pack.name))
        self._fence.check()
        if git.work_tree is None and git.folder.startswith(f"{self._fence.home}/"):  # a store
            set_store_refs(git, op.refs)
            given.follow(self._fence.home, git, op.refs)
            combine_packs(git)
        else:
            set_refs(git, op.refs)
        return True

    def pack(self, op: link.PackCommits) -> Optional[link.Packed]:
        if (record := self._record(op.agent)).container is not None:
            return self._in_its_image(record, op, Optional[link.Packed])
        return pack_from(repository_of(self._fence.home, record, to_read=True), op, self._packs)

    def drop(self, op: link.DropPack) -> bool:
        remove(_path(self._packs, op.name))
        return True

    def _record(self, agent: str) -> LaunchRecord:
        try:
            return record_of(LaunchFolder(Spool.of(self._fence.home, agent)))
        except FileNotFoundError:
            raise _not_ready(agent) from None

    def _contained_workspace(self, target: link.Target) -> Optional[LaunchRecord]:
        """Return the record of the target's agent, if it works in a container and has no checkout."""
        record = None if target.store else self._record(target.agent or "")
        return record if record and record.container is not None and not record.repository else None

    def _in_its_image(self, record: LaunchRecord, op: object, kind: Any) -> Any:
        from .contained import ask  # most helpers have no container

        return ask(self._fence, record, op, kind)

    def _open(self, target: link.Target) -> Git:
        self._fence.check()
        if target.store is None:
            return repository_of(self._fence.home, self._record(target.agent or ""))
        folder = os.path.normpath(f"{self._fence.home}/{target.store}")
        if not os.path.isdir(folder):
            make_folder(folder)
        return Git(Git.create(folder).folder, foreign=True)
