"""Makes commits of a checkout's uncommitted work, without touching its index, its branch or its files.

The changes are found with an index of our own, which follows `HEAD`. So a merge under way, a locked index and
a file marked `assume-unchanged` make no difference, and an unchanged checkout costs one `git status`.
"""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Optional

from ...rules.git.packs import revisions
from ...rules.git.refs import ABSENT, read_refs
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.git.trees import check_no_copied, holds_copied
from ...rules.git.under_way import under_way
from ...rules.link.checkouts import run_ref
from ...rules.link.saves import MAX_OTHERS, SaveCheckout, Work
from ...rules.refusal import Refusal, quote
from ...rules.shapes import encode
from ...rules.text.wrapper import printable
from ...rules.work.attachments import in_units
from ...rules.work.code import UnderWay
from ..disk import entries, read_json, read_text, remove, remove_folder
from .layout import Checkout
from .own_commits import head_of, others_of, rebased_of, stashes_of

MAX_FILE_BYTES, MAX_BYTES = 100 * 2**20, 2**30

_SHOWN = 5
_SETTLED_SECONDS = 2  # a file that changed since may change again and keep its times
_CONFIG = "[core]\n\tsafecrlf = false\n\tfsyncMethod = batch\n"
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")


@dataclass(frozen=True)
class _Last:
    """The last save, and a hash of all that it was made from."""

    source: str
    work: Work


def folder_of(checkout: Checkout) -> str:
    """Return the folder of our index and of the last save, which no sandbox can write."""
    return "{}/.{}.saving".format(*os.path.split(checkout.path))


@contextmanager
def locked(checkout: Checkout) -> Generator[None, None, None]:
    """Keep out other saves, also those of a helper that is being replaced."""
    os.makedirs(folder := folder_of(checkout), 0o700, exist_ok=True)
    with open(f"{folder}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove(f"{folder}/index.lock")
        remove_folder(f"{folder}/tmp")
        os.mkdir(f"{folder}/tmp")
        yield


def save(checkout: Checkout, op: SaveCheckout) -> Work:
    """Return the checkout's work. The caller holds its lock."""
    head = head_of(checkout)
    source = checkout.git if checkout.exists() else checkout.store
    with source.isolated(head, f"{folder_of(checkout)}/tmp") as git:
        with open(f"{git.folder}/config", "w") as config:
            config.write(_CONFIG)
        return _Save(checkout, op, git, head).run()


class _Save:
    def __init__(self, checkout: Checkout, op: SaveCheckout, git: Git, head: str) -> None:
        self._checkout, self._op, self._git, self._head = checkout, op, git, head
        self._folder = folder_of(checkout)
        self._under_way: Optional[UnderWay] = under_way(checkout.git_folder)
        self._rebased = rebased_of(checkout)
        self._left_out: list[str] = []
        self._files: dict[str, os.stat_result] = {}
        self._deleted: list[str] = []
        self._staged: dict[str, str] = {}  # each path's mode and blob

    def run(self) -> Work:
        stashes, unclear = stashes_of(self._checkout)
        others = others_of(self._checkout, self._head, stashes)
        for stash in unclear:
            why = "made on a detached HEAD, perhaps in another run: pop it or drop it"
            self._left_out.append(f"the stash {stash[:12]} ({why})")
        if not self._git.work_tree:  # its folder was deleted, and only its commits are left
            return self._work(None, others, commits_only=True)
        try:
            self._find_changes()
            last, source = f"{self._folder}/last", self._source(others)
            with suppress(OSError, Refusal, ValueError):
                if not self._op.final and (known := read_json(_Last, last)).source == source:
                    return known.work
            saved = self._commit_changes()
            if self._op.final and (staged := self._commit_staged(saved)):
                others[staged] = "staged, and then changed again"
            self._find_repositories()
        except Refusal as refusal:
            self._left_out.append(f"its uncommitted changes ({refusal.message})")
            return self._work(None, others, commits_only=True)
        work = self._work(saved, others)
        if self._latest_change() < time.time() - _SETTLED_SECONDS and not work.left_out:
            with suppress(OSError), open(last, "wb") as file:
                file.write(encode(_Last(source, work)))
        return work

    def _work(self, saved: Optional[str], others: dict[str, str], *, commits_only: bool = False) -> Work:
        landed, copied = (
            list(read_refs(self._checkout.store, run_ref(self._op.run)).values()),
            self._op.copied,
        )
        for tip in filter(None, (self._head, self._rebased)):
            check_no_copied(self._git, tip, landed, copied)
        if others:
            outside = set(
                self._git("rev-list", "--stdin", input=revisions(others, [self._head, *landed])).split()
            )
            others = {commit: printable(what) for commit, what in others.items() if commit in outside}
        for number, commit in enumerate(list(others)):
            if number >= MAX_OTHERS:
                self._left_out.append(f"{quote(others.pop(commit))} (over {MAX_OTHERS} branches and stashes)")
            elif holds_copied(self._git, commit, landed, copied):
                self._left_out.append(f"{quote(others.pop(commit))} (it holds one of the run's copied files)")
        left_out = list(dict.fromkeys(self._left_out))
        more = f", and {len(left_out) - _SHOWN:,} more" if len(left_out) > _SHOWN else ""
        named = ", ".join(left_out[:_SHOWN]) + more or None
        return Work(self._head, saved, others, named, commits_only, self._under_way, self._rebased)

    def _find_changes(self) -> None:
        try:
            changes = self._status()
        except Refusal:  # a crash may have damaged our index
            remove(f"{self._folder}/index")
            changes = self._status()
        self._read_staged()
        for path in self._staged:  # `git add --force` takes a file that is ignored
            if os.path.lexists(f"{self._checkout.path}/{path}"):
                changes.setdefault(path, "A")
        room = MAX_BYTES
        for path in sorted(changes.keys() - set(self._op.copied)):
            if changes[path] == "D":
                self._deleted.append(path)
            elif why := self._admit(path, room):
                self._left_out.append(f"{quote(path)} ({why})")
            elif path in self._files:
                room -= self._files[path].st_size

    def _status(self) -> dict[str, str]:
        """Return each path that differs from `HEAD`, with git's letter for it."""
        index, marker = f"{self._folder}/index", f"{self._folder}/head"
        git = self._git.with_env(GIT_INDEX_FILE=index, GIT_OPTIONAL_LOCKS="1")
        if read_text(marker) != self._head or not os.path.exists(index):
            remove(marker)
            git("read-tree", "--reset", "-i", self._head, seconds=LONG_SECONDS)
            with open(marker, "w") as file:
                file.write(self._head)
        result = git.run(*_STATUS, seconds=LONG_SECONDS)
        if result.error:  # git only warns of a folder that it cannot read
            self._left_out.append(f"what git could not read ({result.error[:300]})")
        return {entry[3:]: entry[1] for entry in _split(result.out)}

    def _read_staged(self) -> None:
        for name in entries(self._checkout.git_folder):
            if name.startswith("sharedindex."):  # the rest of a split index
                shutil.copyfile(f"{self._checkout.git_folder}/{name}", f"{self._git.folder}/{name}")
        command = ("diff-index", "--cached", "-z", "--diff-filter=AMT", "--ignore-submodules=all", self._head)
        result = self._git.with_env(GIT_INDEX_FILE=self._checkout.index).run(*command, ok=None)
        if result.status:
            self._left_out.append(f"its staged changes ({result.error[:300]})")
        for mode, blob, path in re.findall(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0", os.fsdecode(result.out)):
            if path not in self._op.copied:
                self._staged[path] = f"{mode} {blob}"

    def _admit(self, path: str, room: int) -> Optional[str]:
        """Note a changed file, or return why it cannot be saved."""
        try:
            found = os.lstat(file := f"{self._checkout.path}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            self._deleted.append(path.rstrip("/"))
            return None
        except OSError:
            return "unreadable"
        if stat.S_ISDIR(found.st_mode):
            return "a repository of its own" if os.path.lexists(f"{file}/.git") else None
        if not stat.S_ISLNK(found.st_mode) and not (stat.S_ISREG(found.st_mode) and os.access(file, os.R_OK)):
            return "unreadable"
        if found.st_size > MAX_FILE_BYTES:
            return f"over {in_units(MAX_FILE_BYTES)}"
        if found.st_size > room:
            return f"the changes are over {in_units(MAX_BYTES)} in all"
        self._files[path] = found
        return None

    def _find_repositories(self) -> None:
        """Note the repositories in tracked folders and behind committed links, which `status` hides."""
        listed = self._git.run("ls-tree", "-r", "-d", "-z", "--name-only", self._head, most_bytes=2**28)
        for folder in _split(listed.out):
            if os.path.lexists(f"{self._checkout.path}/{folder}/.git"):
                self._left_out.append(f"{quote(folder + '/')} (a repository of its own)")

    def _source(self, others: dict[str, str]) -> str:
        files = [(path, it.st_ino, it.st_size, it.st_ctime_ns) for path, it in self._files.items()]
        facts = self._head, others, files, self._deleted, self._left_out, self._under_way, self._rebased
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _latest_change(self) -> float:
        return max((it.st_ctime for it in self._files.values()), default=0)

    def _commit_changes(self) -> Optional[str]:
        if not (self._files or self._deleted):
            return None
        git = self._with_new_index(f"0 {ABSENT}\t{path}" for path in self._deleted)
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        if error := git.run(*command, input=_joined(self._files), seconds=LONG_SECONDS).error:
            self._left_out.append(f"what git would not take ({error[:300]})")
        return self._commit(git("write-tree"), "Uncommitted work")

    def _commit_staged(self, saved: Optional[str]) -> Optional[str]:
        if not self._staged:
            return None
        tree = self._with_new_index(f"{entry}\t{path}" for path, entry in self._staged.items())("write-tree")
        differing = _split(
            self._git.run("diff-tree", "-r", "-z", "--name-only", tree, saved or self._head).out
        )
        return self._commit(tree, "Staged work") if self._staged.keys() & differing else None

    def _with_new_index(self, changes: Iterable[str]) -> Git:
        """Return git with a copy of our index, in which these entries are set."""
        index = shutil.copy2(f"{self._folder}/index", f"{self._git.folder}/index")
        git = self._git.with_env(GIT_INDEX_FILE=index)
        if listed := _joined(changes):
            git("update-index", "--add", "--replace", "-z", "--index-info", input=listed)
        return git

    def _commit(self, tree: str, what: str) -> Optional[str]:
        """Commit a tree unless it is `HEAD`'s. The date is the files', so a repeat gives the same commit."""
        if tree == self._git("rev-parse", f"{self._head}^{{tree}}"):
            return None
        changed = self._latest_change() or os.lstat(f"{self._checkout.git_folder}/HEAD").st_mtime
        date = f"@{int(changed)} +0000"
        git = self._git.with_env(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        return git("commit-tree", "-p", self._head, tree, input=f"{what} of {self._op.agent}\n".encode())


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _joined(entries: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(entry) + b"\0" for entry in entries)
