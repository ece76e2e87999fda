"""Finds a checkout's commits. A store shares branches and stashes, so its reflog tells which are its own."""

import os
import re
from contextlib import suppress
from typing import Optional

from ...rules.git.refs import held, is_hash, resolve
from ...rules.git.under_way import REBASE_FOLDERS, under_way
from ...rules.refusal import Refusal
from ..disk import entries, read
from .layout import OWN_RUN_REF, Checkout

_LOG_BYTES = 64 * 2**20
_NEAR_SECONDS = 5
_AGENTS = "refs/heads/agents/"
_MOVED = r"checkout: moving from (\S+) to (\S+)"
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


def rebased_of(checkout: Checkout) -> Optional[str]:
    """Return the commit of the branch that is being rebased, if one is."""
    named = (_text(f"{checkout.git_folder}/{folder}/orig-head").strip() for folder in REBASE_FOLDERS)
    return next(iter(held(checkout.store, filter(is_hash, named))), None)


def others_of(checkout: Checkout, head: str, stashes: dict[str, str]) -> dict[str, str]:
    """Return the commits of its other branches, tags, stashes and detached heads, each with what it is."""
    found: dict[str, str] = {}
    visited = {head}
    for old, new, _, why in _reflog(f"{checkout.git_folder}/logs/HEAD"):
        visited.add(new)
        if moved := re.fullmatch(_MOVED, why):
            visited.add(old)
            if moved[1] == old:
                found[old] = "left on a detached HEAD"
    for name, what in _UNDER_WAY.items():
        found.update(dict.fromkeys(filter(is_hash, _text(f"{checkout.git_folder}/{name}").split()), what))
    listed = "--format=%(refname) %(objectname) %(*objectname)"
    for line in checkout.store("for-each-ref", listed, "refs/heads", "refs/tags").split("\n"):
        ref, _, commits = line.partition(" ")
        if ref == checkout.branch or (commits.strip()[-40:] in visited and not ref.startswith(_AGENTS)):
            found[commits.strip()[-40:]] = ref
    found.update(stashes)
    found.pop(head, None)
    return {commit: found[commit] for commit in held(checkout.store, list(found))}


def stashes_of(checkout: Checkout) -> tuple[dict[str, str], list[str]]:
    """Return its stashes, each with what it is, and those that an agent of another run may have made.

    A stash names only its branch. Unless that is the agent's own, `HEAD` must have been there at the time.
    """
    found: dict[str, str] = {}
    unclear: list[str] = []
    own, folder = checkout.branch.removeprefix("refs/heads/"), checkout.git_folder
    stashes = _reflog(f"{checkout.store.folder}/logs/refs/stash")
    branches: set[str] = set()
    for *_, why in _reflog(f"{folder}/logs/HEAD") if stashes else []:
        if named := re.fullmatch(_MOVED, why) or re.fullmatch(
            r"Branch: renamed \S+ to refs/heads/(\S+)", why
        ):
            branches.update(named.groups())
    for _, stash, when, why in stashes:
        on = re.match(r"(?:WIP on|On) ([^:( ]+):", why)
        if not (on and _names(on[1], {own})):
            if on and not _names(on[1], branches):
                continue
            if not _may_have_made(folder, parent := _parent(checkout, stash), int(when), why):
                continue
            if not on and any(_may_have_made(it, parent, int(when), why) for it in _of_other_runs(checkout)):
                unclear.append(stash)
                continue
        found[stash] = f"stash: {why[:200]}"
    return found, unclear


def _may_have_made(git_folder: str, parent: str, when: int, why: str) -> bool:
    """Tell whether a checkout's `HEAD` was where a stash was made, in that second."""
    log = _reflog(f"{git_folder}/logs/HEAD")
    if why == "autostash":  # git stores it as a rebase or a merge ends
        return any(old == parent for old, *_ in log) and any(
            abs(int(it[2]) - when) <= _NEAR_SECONDS for it in log
        )
    detached = bool(re.match(r"(WIP on|On) \(no branch\)", why))
    is_detached, until = is_hash(_text(f"{git_folder}/HEAD").strip()), when
    returns = under_way(git_folder) == "rebase"
    for old, new, since, step in reversed(log):
        if new == parent and int(since) <= when <= until and detached == is_detached:
            return True
        until = int(since)
        if moved := re.fullmatch(_MOVED, step):
            is_detached = moved[1] == old
        elif re.match(r"[^:]*(\(finish\)|\(abort\)|rebase finished): returning to refs/", step):
            is_detached = returns = True
        elif re.match(r"([^:]*\(start\)|rebase): checkout ", step):
            is_detached, returns = not returns, False
    return False


def _of_other_runs(checkout: Checkout) -> list[str]:
    """Return the git folders of the store's checkouts that belong to other runs."""
    top = os.path.dirname(checkout.git_folder)
    runs = {f"{top}/{name}": _text(f"{top}/{name}/{OWN_RUN_REF}") for name in entries(top, missing_ok=True)}
    return [folder for folder, run in runs.items() if run not in ("", runs.get(checkout.git_folder))]


def _names(branch: str, branches: set[str]) -> bool:
    """Tell whether a stash names one of the branches. Some versions of git give only its last part."""
    return any(branch in (each, each.rpartition("/")[2]) for each in branches)


def _parent(checkout: Checkout, commit: str) -> str:
    return checkout.store.run("rev-parse", "--verify", "--quiet", f"{commit}^", ok=None).text


def _reflog(path: str) -> list[tuple[str, str, str, str]]:
    """Return each entry's old commit, new commit, time and reason."""
    return re.findall(r"(?m)^([0-9a-f]{40}) ([0-9a-f]{40}) [^\t\n]*> (\d+) [-+]\d+\t?(.*)$", _text(path))


def _text(path: str) -> str:
    try:
        return os.fsdecode(read(path, _LOG_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return ""
