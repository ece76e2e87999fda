"""Checks that nodes can check a commit out. The client does so before an upload, and the controller after."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..refusal import Refusal, quote
from ..scratch import scratch_folder
from .packs import revisions
from .refs import check_hash
from .runner import LONG_SECONDS, Git

_SUBMODULE, _LINK = "160000", "120000"
_LISTING_BYTES = 2**28
_Tree = dict[str, tuple[str, str]]  # each path's mode and object


def check_tree(git: Git, commit: str, copied: Sequence[str] = ()) -> None:
    """Refuse a commit with submodules or Git LFS, or one that does not ignore each of the `copied` paths."""
    listing = git.run(
        "ls-tree", "-r", "-z", "--full-tree", check_hash(commit), most_bytes=_LISTING_BYTES
    ).text
    tree = {
        path: (facts[:6], facts[-40:])
        for facts, _, path in (each.partition("\t") for each in listing.split("\0"))
    }
    for path, (mode, blob) in tree.items():
        if mode == _SUBMODULE:
            cause = f"{quote(path)} is a submodule, and runbus does not carry submodules."
            raise Refusal("unsupported", cause, "Use a commit without them, or launch with --workspace.")
        check_no_lfs(git, path, blob)
    if copied:
        _check_ignored(git, tree, copied)


def check_no_lfs(git: Git, path: str, blob: str) -> None:
    """Refuse a file that puts others in Git LFS."""
    is_attributes = os.path.basename(path) == ".gitattributes"
    if is_attributes and re.search(rb"(?m)^[^\S\n]*[^#\s].*\sfilter=lfs(\s|$)", _content(git, blob)):
        cause = f"{quote(path)} puts files in Git LFS, which runbus does not carry."
        raise Refusal("unsupported", cause, "Use a commit without LFS, or work in a --workspace.")


def holds_copied(git: Git, commit: str, known: Sequence[str], copied: Sequence[str]) -> bool:
    """Tell whether any commit of a history, beyond those `known`, has one of the `copied` paths."""
    command = ("rev-list", "-1", "--full-history", "--ignore-missing", "--stdin", "--", *copied)
    return bool(copied and git(*command, input=revisions([commit], known), seconds=LONG_SECONDS))


def check_no_copied(git: Git, commit: str, known: Sequence[str], copied: Sequence[str]) -> None:
    """Refuse such a history. Every commit passes this before it enters a run's repository."""
    if holds_copied(git, commit, known, copied):
        cause = f"A commit holds one of the run's copied files ({', '.join(copied)[:200]}), which are secret."
        remedy = "Make them again without it, as after `git reset`. Deleting it later is not enough."
        raise Refusal("secret-committed", cause, remedy)


def _check_ignored(git: Git, tree: _Tree, copied: Sequence[str]) -> None:
    """Try the paths against the commit's own ignore files, since a checkout has no others."""
    with scratch_folder() as top, git.isolated() as apart:
        for path in copied:
            if any(f"{path}/".startswith(f"{each}/") or each.startswith(f"{path}/") for each in tree):
                cause = f"{quote(path)} cannot be copied in, since the commit has a file in its place."
                raise Refusal("invalid", cause, "--copy is for ignored files, such as .env.")
            Path(top, path).parent.mkdir(parents=True, exist_ok=True)
            Path(top, path).touch()
            for rules in (str(folder / ".gitignore") for folder in Path(path).parents):
                if rules in tree and tree[rules][0] != _LINK:
                    Path(top, rules).write_bytes(_content(git, tree[rules][1]))
        unignored = Git(apart.folder, top, apart.env)(
            "ls-files", "-z", "-o", "--exclude-per-directory=.gitignore"
        )
    for path in set(copied) & set(unignored.split("\0")):
        cause = f"No committed .gitignore covers {quote(path)}, so an agent could commit it."
        raise Refusal("invalid", cause, "Add it to .gitignore, and commit that.")


def _content(git: Git, blob: str) -> bytes:
    return git.run("cat-file", "blob", blob).out
