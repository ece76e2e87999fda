"""Finds a checkout's commits. A store shares branches and stashes, so its reflog tells which are its own."""

import os
import re
from contextlib import suppress

from ...rules.git.refs import held, is_hash, resolve
from ...rules.refusal import Refusal
from ..disk import read
from .layout import Checkout

_LOG_BYTES = 64 * 2**20
_AGENTS = "refs/heads/agents/"
# The files of a merge or rebase under way that name commits.
_UNDER_WAY = {
    "MERGE_HEAD": "being merged",
    "MERGE_AUTOSTASH": "stashed for a merge",
    **{f"rebase-{kind}/orig-head": "being rebased" for kind in ("merge", "apply")},
    **{f"rebase-{kind}/autostash": "stashed for a rebase" for kind in ("merge", "apply")},
}


def head_of(checkout: Checkout) -> str:
    """Return the commit of `HEAD`. On a branch with no commit yet, it is that of the agent's own branch."""
    with suppress(Refusal):
        return resolve(checkout.store, checkout.head)
    return resolve(checkout.store, checkout.branch)


def others_of(checkout: Checkout, head: str) -> dict[str, str]:
    """Return the commits of its other branches, tags, stashes and detached heads, each with what it is."""
    found: dict[str, str] = {}
    visited, branches = {head}, {checkout.branch.removeprefix("refs/heads/")}
    for old, new, why in _reflog(f"{checkout.git_folder}/logs/HEAD"):
        visited.add(new)
        if moved := re.fullmatch(r"checkout: moving from (\S+) to (\S+)", why):
            visited.add(old)
            branches.update(moved.groups())
            if moved[1] == old:
                found[old] = "left on a detached HEAD"
        elif renamed := re.fullmatch(r"Branch: renamed \S+ to refs/heads/(\S+)", why):
            branches.add(renamed[1])
    for name, what in _UNDER_WAY.items():
        found.update(dict.fromkeys(filter(is_hash, _text(f"{checkout.git_folder}/{name}").split()), what))
    listed = "--format=%(refname) %(objectname) %(*objectname)"
    for line in checkout.store("for-each-ref", listed, "refs/heads", "refs/tags").split("\n"):
        ref, _, commits = line.partition(" ")
        if ref == checkout.branch or (commits.strip()[-40:] in visited and not ref.startswith(_AGENTS)):
            found[commits.strip()[-40:]] = ref
    for _, stash, why in _reflog(f"{checkout.store.folder}/logs/refs/stash"):
        on = re.match(r"(?:WIP on|On) ([^:( ]+):", why)
        if _names(on[1], branches) if on else _parent(checkout, stash) in visited:
            found[stash] = f"stash: {why[:200]}"
    found.pop(head, None)
    return {commit: found[commit] for commit in held(checkout.store, list(found))}


def _names(branch: str, branches: set[str]) -> bool:
    """Tell whether a stash names one of the branches. Some versions of git give only its last part."""
    return any(branch in (each, each.rpartition("/")[2]) for each in branches)


def _parent(checkout: Checkout, commit: str) -> str:
    return checkout.store.run("rev-parse", "--verify", "--quiet", f"{commit}^", ok=None).text


def _reflog(path: str) -> list[tuple[str, str, str]]:
    """Return each entry's old commit, new commit and reason."""
    return re.findall(r"(?m)^([0-9a-f]{40}) ([0-9a-f]{40}) [^\t\n]*\t?(.*)$", _text(path))


def _text(path: str) -> str:
    try:
        return os.fsdecode(read(path, _LOG_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return ""
