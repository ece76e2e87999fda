"""An agent's own side of `--commit`: it names the commit, and keeps it until the controller has it."""

import os
import re
from contextlib import suppress
from typing import NamedTuple, Optional

from ..rules.git.refs import resolve, set_refs
from ..rules.git.runner import Git
from ..rules.git.under_way import under_way
from ..rules.refusal import Refusal, quote
from .caller import Context, HttpCaller, LocalCaller

_STATUS_SECONDS = 2


class Carried(NamedTuple):
    """A commit to send, and the repository that has it."""

    git: Git
    commit: str

    def keep(self) -> None:
        """Keep it from garbage collection. A sandbox that forbids this forbids the collection too."""
        with suppress(Refusal):
            set_refs(self.git, {self._ref: self.commit})

    def release(self) -> None:
        with suppress(Refusal):
            set_refs(self.git, {self._ref: None})

    def caution(self) -> str:
        """Return a sentence on the uncommitted changes, unless there are known to be none."""
        if note := half_done(self.git):
            return f" {note} What it has done so far is not sent."
        if (paths := uncommitted(self.git)) is None:
            return " Uncommitted changes are not sent."
        return " You have uncommitted changes, which are not sent." * bool(paths)

    @property
    def _ref(self) -> str:
        return f"refs/runbus/outbox/{self.commit}"


def uncommitted(git: Git, seconds: float = _STATUS_SECONDS) -> Optional[list[str]]:
    """Return the paths with changes that are in no commit, or None if that cannot be found out quickly."""
    if not git.work_tree:
        return []
    flags = "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"
    own = git.with_env(GIT_INDEX_FILE=f"{git.folder}/index")
    with suppress(Refusal, OSError), own.isolated(resolve(git, "HEAD")) as apart:
        return [line[3:] for line in apart("status", *flags, seconds=seconds).split("\0") if line]
    return None


def half_done(git: Git) -> str:
    """Return a sentence on a rebase, a merge or the like that is in progress, if one is."""
    return f"A {what} is in progress in your working tree." if (what := under_way(git.folder)) else ""


def finished_commit(git: Git, revision: str) -> str:
    """Resolve a revision. One that counts from `HEAD` is refused while a rebase or the like is half done."""
    if re.match(r"(HEAD|@)($|[~^])", revision) and (what := under_way(git.folder)):
        remedy = f"Resolve any conflicts and run `git {what} --continue`, or `git {what} --abort`."
        raise Refusal(
            "in-progress", f"{half_done(git)} Until it ends, HEAD is not your finished work.", remedy
        )
    return resolve(git, revision)


def carried(context: Context, revision: str) -> Carried:
    """Resolve a branch, tag or hash in the caller's repository, or refuse."""
    if isinstance(context, HttpCaller):
        cause = "The hub cannot reach your repository over this connection, so nothing was sent."
        raise Refusal("unsupported", cause, "Use `runbus-agent send --commit` on your machine.")
    git = repository_of(context)
    return Carried(git, finished_commit(git, revision))


def repository_of(caller: LocalCaller) -> Git:
    """Return a tool's workspace's repository, or the one that a command is run in."""
    workspace = caller.workspace or caller.in_workspace().workspace
    here = None
    if not caller.is_tool:
        with suppress(Refusal, OSError):
            here = Git.find(os.getcwd())
    if here and not caller.spool:
        return here
    try:
        own = Git.find(workspace or os.getcwd())
    except Refusal:
        cause = f"Your workspace, {quote(workspace)}, is not in a git repository, so you have no commits."
        raise Refusal("not-a-repository", cause, "Attach the files instead.") from None
    # The node reads a launched agent's commits from its workspace. A linked worktree has the same ones.
    if here and os.path.realpath(here.common) != os.path.realpath(own.common):
        cause = f"{quote(here.work_tree or here.folder)} is another repository than your workspace's."
        raise Refusal("usage", cause, f"Fetch the commits into {quote(workspace)}, and send from there.")
    return here or own
