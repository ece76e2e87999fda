"""An agent's refs in the controller's copy: moving them without dropping a commit, and what they change."""

from itertools import islice
from pathlib import Path

from ...rules.git.refs import held, set_refs
from ...rules.git.runner import Git
from ...rules.link.saves import Work
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from ...rules.work.code import RUN_BRANCH, agent_ref, other_ref, saved_ref
from ...store.runs.repositories import read_ref

_LONGEST_PATH = 300


def lacking(git: Git, agent: str, work: Work) -> list[str]:
    """Return the commits to fetch. Saved work brings its parent."""
    top = work.saved or work.head
    is_there = top in (_tip(git, agent_ref(agent)), _tip(git, saved_ref(agent)), _tip(git, RUN_BRANCH))
    rest = {*work.others, *filter(None, [work.rebased])}
    return [top] * (not is_there) + sorted(rest.difference(held(git, rest)))


def move(git: Git, agent: str, work: Work) -> None:
    """Point the agent's refs at its work. Its other commits are first joined to its `other_ref`."""
    if work.saved and git("rev-parse", f"{work.saved}^@") != work.head:
        raise Refusal("bad-node", "The node's saved work is not a commit on top of its HEAD.")
    others, branch = dict(work.others), work.rebased or work.head
    if work.rebased:
        others.setdefault(work.head, "part of a rebase")
    if (before := _tip(git, agent_ref(agent))) and before != branch:
        others.setdefault(before, "left behind by a reset, an amend, a rebase or a switch")
    if work.commits_only and not work.left_out and (saved := _tip(git, saved_ref(agent))):
        others.setdefault(saved, "uncommitted in a checkout that was deleted")
    chain = _tip(git, other_ref(agent))
    for commit, what in others.items():
        kept = filter(None, (branch, chain, _tip(git, RUN_BRANCH)))
        if git("rev-list", "-1", commit, "--not", *kept):
            parents = ("-p", chain or branch, "-p", commit)
            message = f"Keep {commit[:12]}: {printable(what)[:300]}\n".encode(errors="replace")
            chain = git("commit-tree", *parents, f"{commit}^{{tree}}", input=message)
            set_refs(git, {other_ref(agent): chain})
    saved = {} if work.commits_only else {saved_ref(agent): work.saved}
    set_refs(git, {agent_ref(agent): branch, **saved})


def top_of(git: Git, agent: str) -> str | None:
    """Return the commit with all of an agent's changes. This runs no git."""
    return _tip(git, saved_ref(agent)) or _tip(git, agent_ref(agent))


def unlanded_files(git: Git, top: str, onto: str) -> list[list[str]]:
    """Return the files that a commit has changed since its merge base with `onto`.

    Each is its path, followed by its old path if it was renamed.
    """
    base = git.run("merge-base", onto, top, ok=(0, 1)).text or onto
    if base == top:
        return []
    listed = git.run("diff-tree", "-r", "-M", "-z", "--name-status", base, top, most_bytes=2**27).out
    fields = (each[:_LONGEST_PATH].decode(errors="replace") for each in listed.split(b"\0")[:-1])
    return [[*islice(fields, 2 if status[0] == "R" else 1)][::-1] for status in fields]


def _tip(git: Git, ref: str) -> str | None:
    return read_ref(Path(git.folder), ref)
