"""Reading and moving refs. A name is checked before git sees it, so none can be taken as an option."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Optional

from ..refusal import Refusal, quote
from .runner import Git, failure, sync_paths

ABSENT = "0" * 40  # as a ref's expected value: it must not exist

_BAD_IN_REF = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[/.]\Z"
_STALE_LOCK_SECONDS = 60


def is_hash(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None


def check_hash(text: str) -> str:
    if not is_hash(text):
        raise Refusal("invalid", f"{quote(text)} is not a commit's hash.", "Give 40 lower-case hex digits.")
    return text


def check_ref(name: str) -> str:
    """Return a full ref name, or refuse."""
    if not name.startswith("refs/") or len(name) > 1000 or re.search(_BAD_IN_REF, name):
        raise Refusal("invalid", f"{quote(name)} is not a ref's full name.")
    return name


def resolve(git: Git, revision: str) -> str:
    """Return the commit that a branch, tag, hash or other revision names, or refuse with `unknown-ref`."""
    if revision.isprintable() and 0 < len(revision) <= 1000 and not revision.startswith(("-", "^")):
        result = git.run("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}", ok=(0, 1))
        if is_hash(result.text):
            return result.text
        if not result.status:
            raise Refusal("unsupported", "This repository names its objects by SHA-256; runbus needs SHA-1.")
    cause = f"{quote(revision)} names no commit in {quote(git.work_tree or git.folder)}."
    raise Refusal("unknown-ref", cause, "Give a branch, a tag, a hash or HEAD.")


def read_refs(git: Git, *prefixes: str) -> dict[str, str]:
    """Return the refs that have one of these full names, or lie below one."""
    names = [check_ref(prefix.rstrip("/")) for prefix in prefixes]
    lines = git("for-each-ref", "--format=%(refname) %(objectname)", *names).split("\n")
    return {name: commit for name, _, commit in (line.partition(" ") for line in lines if line)}


def held(git: Git, commits: Iterable[str]) -> list[str]:
    """Return those of these commits that the repository has."""
    asked = "".join(f"{check_hash(each)}\n" for each in dict.fromkeys(commits))
    lines = git("cat-file", "--batch-check", input=asked.encode()).split("\n") if asked else []
    return [line[:40] for line in lines if line[40:].startswith(" commit ")]


def set_refs(
    git: Git, refs: Mapping[str, Optional[str]], expected: Optional[Mapping[str, str]] = None
) -> None:
    """Move refs, durably. None deletes one. If one is not as `expected`, none moves: `ref-moved`."""
    orders = ""
    for name, commit in refs.items():
        old = f" {check_hash(expected[name])}" if expected and name in expected else ""
        verb, new = ("update", f" {check_hash(commit)}") if commit else ("delete", "")
        orders += f"{verb} {check_ref(name)}{new}{old}\n"
    if not orders:
        return
    common = git.common
    for name in refs:
        _remove_if_stale(f"{common}/{name}.lock")
    command = ("update-ref", "--no-deref", "--stdin")
    if (result := git.run(*command, input=os.fsencode(orders), ok=None)).status:
        if expected and re.search("but expected|already exists|unable to resolve reference", result.error):
            raise Refusal("ref-moved", f"A ref has moved meanwhile: {result.error}.", "Try again.")
        raise failure(command[0], result)
    parts = [name.split("/") for name in refs]
    paths = {"/".join(each[:depth]) for each in parts for depth in range(1, len(each) + 1)}
    sync_paths(*(f"{common}/{path}" for path in sorted(paths, reverse=True)))


def _remove_if_stale(lock: str) -> None:
    """Remove a lock that a killed git has left. A living one holds it for milliseconds."""
    with suppress(OSError):
        if os.lstat(lock).st_mtime < time.time() - _STALE_LOCK_SECONDS:
            os.unlink(lock)
