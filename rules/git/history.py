"""Reading a history: a sample by which two repositories find what they share, and a message's commits."""

from collections.abc import Sequence

from ..text.wrapper import printable
from ..work.commits import MOST_NAMED, Commit
from .packs import revisions
from .runner import Git

_SAMPLE = 1024
_MAX_SUBJECT = 100


def sample_history(git: Git, tips: Sequence[str], depth: int) -> list[str]:
    """Return the tips, their latest ancestors, and some of the rest of the first `depth`."""
    history = git(
        "rev-list", "--ignore-missing", f"--max-count={depth}", "--stdin", input=revisions(tips)
    ).split()
    older = history[_SAMPLE:]
    return list(dict.fromkeys([*tips, *history[:_SAMPLE], *older[:: len(older) // _SAMPLE + 1], *older[-1:]]))


def describe(git: Git, commit: str, branch: str) -> list[Commit]:
    """Return a commit, and the newest of its ancestors that the ref `branch` lacks."""
    command = ("rev-list", "--topo-order", f"--format=%H %<({_MAX_SUBJECT},trunc)%s", "--stdin")
    text = git(*command, f"--max-count={MOST_NAMED}", f"^{branch}", input=revisions([commit]))
    text = text or git(*command, "--no-walk", input=revisions([commit]))
    lines = (line.encode(errors="replace").decode() for line in text.split("\n")[1::2])
    return [Commit(line[:40], printable(line[41:].rstrip())[: 2 * _MAX_SUBJECT]) for line in lines]
