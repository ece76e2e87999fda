"""Merging in the controller's copy, which has no working tree, and moving the run's branch. It all blocks."""

import os
import time
from typing import NamedTuple

from ...rules.git.refs import check_hash, resolve, set_refs
from ...rules.git.runner import LONG_SECONDS, Git, sync_paths
from ...rules.git.trees import check_no_lfs
from ...rules.refusal import Refusal, quote
from ...rules.work.code import RUN_BRANCH

CANDIDATE = "refs/landing"  # keeps the latest merge while it is checked

_MOST_FILES, _LONGEST_NAME = 50, 200


class Merge(NamedTuple):
    """What the branch would become from `onto`. With no `commit`, `conflicts` files conflict."""

    onto: str
    commit: str | None
    conflicts: int = 0
    files: tuple[str, ...] = ()


def merge(git: Git, tip: str, message: str) -> Merge:
    """Merge `tip` with the run's branch, which stays where it is. The result is durable."""
    made = _merge(git, tip, message)
    if made.commit and made.commit != made.onto:
        _check_additions(git, made.onto, made.commit)
    return made


def _check_additions(git: Git, onto: str, merged: str) -> None:
    """Refuse a submodule and Git LFS, whose content would not travel."""
    command = ("diff-tree", "-r", "-z", "--no-renames", "--diff-filter=AMT", onto, merged)
    fields = git.run(*command, seconds=LONG_SECONDS, most_bytes=2**28).text.split("\0")
    for change, path in zip(fields[::2], fields[1::2], strict=False):
        if change[8:14] == "160000":
            cause = f"{quote(path)} is a submodule or a nested repository, which runbus does not carry."
            raise Refusal("unsupported", cause, "Commit its files instead, or ignore it.")
        check_no_lfs(git, path, change.split()[3])


def _merge(git: Git, tip: str, message: str) -> Merge:
    onto, began = resolve(git, RUN_BRANCH), time.time()
    base = git.run("merge-base", onto, check_hash(tip), ok=(0, 1)).text
    if base in (onto, tip):
        return Merge(onto, tip if base == onto else onto)
    if not base:
        cause = f"{tip[:12]} shares no history with the run's branch."
        raise Refusal("unrelated", cause, "Make your commits on top of that branch.")
    command = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, tip)
    result = git.run(*command, ok=(0, 1), seconds=LONG_SECONDS)
    tree, *files = result.out.decode(errors="replace").rstrip("\0").split("\0")
    check_hash(tree)  # git also exits with 1 when it cannot merge at all
    if result.status:
        return Merge(onto, None, len(files), tuple(name[-_LONGEST_NAME:] for name in files[:_MOST_FILES]))
    commit = git("commit-tree", "-p", onto, "-p", tip, tree, input=f"{message}\n".encode())
    _sync_object_folders(git, began)
    set_refs(git, {CANDIDATE: commit})
    return Merge(onto, commit)


def move(git: Git, onto: str, merged: str) -> bool:
    """Move the branch from `onto` to `merged`, durably. Return False if it is elsewhere. Safe to repeat."""
    try:
        set_refs(git, {RUN_BRANCH: merged}, {RUN_BRANCH: onto})
    except Refusal as refusal:
        if not git.run("merge-base", "--is-ancestor", merged, RUN_BRANCH, ok=(0, 1)).status:
            # Whoever moved it may have died before syncing it.
            sync_paths(f"{git.folder}/{RUN_BRANCH}", os.path.dirname(f"{git.folder}/{RUN_BRANCH}"))
        elif refusal.code == "ref-moved":
            return False
        else:
            raise
    return True


def _sync_object_folders(git: Git, since: float) -> None:
    """Sync the folders that gained loose objects. git syncs only the files."""
    with os.scandir(git.objects) as entries:
        changed = [it.path for it in entries if len(it.name) == 2 and it.stat().st_mtime > since - 2]
    sync_paths(*changed, git.objects)
