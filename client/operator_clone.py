"""Reading an operator's clone for a run. Its working tree, index and branches are never changed."""

import base64
import os
import re
from pathlib import Path
from typing import Optional

from ..rules.git.refs import resolve
from ..rules.git.runner import Git, require_git
from ..rules.refusal import Refusal, quote
from ..rules.work.code import MAX_COPIED_BYTES, CopiedFile, too_much_to_copy
from .local_files import open_regular

_SPECIAL = r"^(extensions\.(objectformat|partialclone)|remote\..*\.promisor)$"


def open_clone(path: str) -> Git:
    """Return the repository that holds a folder, or refuse one whose history runbus cannot carry."""
    require_git()
    try:
        git = Git.find(path)
    except Refusal as refusal:
        raise Refusal(refusal.code, refusal.message, "Give the path of your clone with --repo.") from None
    where, special = (
        quote(git.work_tree or git.folder),
        git.run("config", "--get-regexp", _SPECIAL, ok=(0, 1)).text,
    )
    if "objectformat sha256" in special:
        raise Refusal("unsupported", f"{where} is a SHA-256 repository; runbus carries only SHA-1 ones.")
    if re.search(r"partialclone |promisor true", special):
        cause = f"{where} is a partial clone, which lacks part of its files' history."
        raise Refusal("unsupported", cause, "Use a clone that was made without --filter.")
    if os.path.exists(f"{git.common}/shallow"):
        cause = f"{where} is a shallow clone, which lacks part of its history."
        raise Refusal("unsupported", cause, "Run `git fetch --unshallow` there.")
    return git


def commit_of(git: Git, revision: str) -> str:
    try:
        return resolve(git, revision)
    except Refusal as refusal:
        if refusal.code != "unknown-ref" or git("for-each-ref", "--count=1"):
            raise
    cause = f"{quote(git.work_tree or git.folder)} is an empty repository: it has no commit."
    raise Refusal("empty-repository", cause, "Make a first commit there.")


def name_of(git: Git) -> str:
    return os.fsencode(os.path.basename(git.work_tree or git.folder)).decode(errors="replace") or "/"


def uncommitted(git: Git, besides: Optional[Path] = None) -> Optional[int]:
    """Count the changed and untracked paths, other than `besides`. Return None if git cannot tell."""
    if not git.work_tree:
        return 0
    try:
        with git.isolated(resolve(git, "HEAD")) as apart:
            indexed = apart.with_env(GIT_INDEX_FILE=f"{git.folder}/index")
            listed = indexed("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules")
    except Refusal:
        return None
    own = besides and os.path.relpath(copied_path(git, str(besides)), os.path.realpath(git.work_tree))
    return sum(entry[3:] != own for entry in listed.split("\0")[:-1])


def copied_path(git: Git, name: str) -> Path:
    """Return where a file to copy lies. `name` is absolute, or relative to the top of the clone."""
    folder, leaf = os.path.split(os.path.join(git.work_tree or git.folder, name))
    return Path(os.path.realpath(folder), leaf)  # the file itself may be a link to somewhere else


def read_copied(git: Git, name: str) -> CopiedFile:
    top, path = git.work_tree or git.folder, copied_path(git, name)
    if not path.is_relative_to(top):
        raise Refusal(
            "bad-path", f"{quote(name)} is outside {quote(top)}.", "Name an ignored file inside it."
        )
    if path.is_dir():
        raise Refusal("bad-path", f"{quote(name)} is a folder.", "Give --copy for each of its files.")
    with open_regular(str(path)) as file:
        content, mode = file.read(MAX_COPIED_BYTES + 1), os.fstat(file.fileno()).st_mode
    if len(content) > MAX_COPIED_BYTES:
        raise too_much_to_copy()
    return CopiedFile(str(path.relative_to(top)), base64.b64encode(content).decode(), bool(mode & 0o100))
