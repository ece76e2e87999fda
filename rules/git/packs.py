"""Packs: making one of the objects that another repository lacks, and taking one in after checking it.

A pack enters only if every object that it links to is present. So a repository that has a commit has all of
its history, and the check costs as much as the change, whatever the repository's size.
"""

import hashlib
import os
import re
import shutil
import struct
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from typing import Optional, Union

from ..frozen import frozen
from ..link.partial_file import is_full, no_room
from ..refusal import Refusal
from ..work.attachments import in_units
from .refs import check_hash, held
from .runner import LONG_SECONDS, Git, Result, failure, sync_paths

MAX_PACK_BYTES = 4 * 2**30
# The refusals of a pack that would be refused again.
BAD_PACK = ("damaged-pack", "incomplete-pack", "oversized-pack")

_MOST_PACKS = 32
_ABANDONED_SECONDS = 86_400
_QUARANTINE = "tmp_objdir-runbus-"  # a prefix that `git gc` also sweeps
# Oddities of old, real histories, which harm no checkout.
_TOLERATED = (
    *("zeroPaddedFilemode", "badTimezone", "badDate", "zeroPaddedDate", "badEmail", "missingEmail"),
    *("badName", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail"),
)
_STRICT = "--strict=" + ",".join(f"{each}=ignore" for each in _TOLERATED)


@frozen
class Pack:
    path: str
    size: int
    sha256: str

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)


def make_pack(
    git: Git,
    tips: Sequence[str],
    haves: Iterable[str],
    folder: str,
    most_bytes: int = MAX_PACK_BYTES,
    present: Optional[list[str]] = None,
) -> Pack:
    """Write what `tips` need beyond `haves` to a new file in `folder`, which the caller removes.

    Haves that this repository lacks are ignored. The same request gives the same bytes, so a transfer can
    resume. Refusals: `unknown-ref` for a missing tip, and `oversized-pack`.
    `present` is what `held` says of tips and haves, if the caller has asked already.
    """
    haves = sorted(set(haves))
    found = set(held(git, [*tips, *haves]) if present is None else present)
    for tip in set(tips) - found:
        raise Refusal("unknown-ref", f"The repository has no commit {tip}.", "Name one that it has.")
    wanted = revisions(tips, (each for each in haves if each in found))
    os.makedirs(folder, 0o700, exist_ok=True)
    remove_abandoned(folder)
    path, digest = f"{folder}/{os.urandom(12).hex()}.pack", hashlib.sha256()
    command = ("pack-objects", "--revs", "--thin", "--delta-base-offset", "--threads=1", "--stdout", "-q")
    try:
        with _refusing_when_full(0), open(path, "xb") as file:

            def write(piece: bytes) -> None:
                digest.update(piece)
                file.write(piece)

            git.run(*command, input=wanted, output=write, seconds=LONG_SECONDS, most_bytes=most_bytes)
            return Pack(path, file.tell(), digest.hexdigest())
    except BaseException as error:
        Pack(path, 0, "").remove()
        if isinstance(error, Refusal) and error.code == "too-large":
            raise oversized(most_bytes) from None
        raise


def take_pack(
    git: Git,
    pack: Union[str, bytes],
    tips: Sequence[str],
    known: Optional[Iterable[str]] = None,
    most_bytes: int = MAX_PACK_BYTES,
    vet: Callable[[Git], None] = lambda _: None,
) -> None:
    """Check a pack, given as a path or as bytes, and store its objects durably. No ref moves.

    Afterwards the repository has the commits `tips`. With `known`, their history beyond those commits must be
    in the pack itself, so that a sender gains nothing by naming a hash. `vet` sees the objects before they
    are stored, and may refuse them. A refusal changes nothing.
    """
    size = len(pack) if isinstance(pack, bytes) else os.stat(pack).st_size
    if size > most_bytes:
        raise oversized(most_bytes)
    objects = git.objects
    remove_abandoned(objects, _QUARANTINE)
    quarantine = f"{objects}/{_QUARANTINE}{os.urandom(8).hex()}"
    try:
        with _refusing_when_full(size):
            os.mkdir(quarantine, 0o700)
            os.mkdir(f"{quarantine}/pack")
            escaped = os.path.abspath(objects).replace("\\", "\\\\").replace('"', '\\"')
            apart = git.with_env(
                GIT_OBJECT_DIRECTORY=os.path.abspath(quarantine),
                GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{escaped}"',
            )
            name = f"pack/pack-{_index(apart, pack)}"
            names = _names_in(f"{quarantine}/{name}.idx")
            _check_tips(apart, tips, known, names)
            vet(apart)
            if names:
                move_in(f"{quarantine}/{name}", f"{objects}/pack")
    finally:
        shutil.rmtree(quarantine, ignore_errors=True)
    if not git.foreign:
        combine_packs(git)


def oversized(most_bytes: int) -> Refusal:
    cause = f"The commits need a pack of over {in_units(most_bytes)}, which is the limit."
    return Refusal("oversized-pack", cause, "Take large files out of their history.")


def remove_abandoned(folder: str, prefix: str = "") -> None:
    """Delete what killed processes left in a folder over a day ago."""
    with suppress(FileNotFoundError):
        for path in [f"{folder}/{name}" for name in os.listdir(folder) if name.startswith(prefix)]:
            with suppress(OSError):
                if os.lstat(path).st_mtime < time.time() - _ABANDONED_SECONDS:
                    (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


def require_commits(git: Git, commits: Sequence[str]) -> None:
    for commit in set(commits) - set(held(git, commits)):
        raise _incomplete(f"it has no commit {commit}")


def revisions(tips: Iterable[str], without: Iterable[str] = ()) -> bytes:
    """Write a range of history, for a command's standard input."""
    lines = [*map(check_hash, tips), *(f"^{check_hash(each)}" for each in without)]
    return "".join(f"{line}\n" for line in lines).encode()


def _index(git: Git, pack: Union[str, bytes]) -> str:
    """Check every object and link of a pack, write it with its index, and return its name."""
    command = ("index-pack", "--stdin", "--fix-thin", "--index-version=2", _STRICT)
    if isinstance(pack, bytes):
        result = git.run(*command, input=pack, ok=None, seconds=LONG_SECONDS)
    else:
        with open(pack, "rb") as file:
            result = git.run(*command, input=file, ok=None, seconds=LONG_SECONDS)
    if result.status:
        raise _why_refused(result)
    return check_hash(result.text[5:45])


def move_in(pack: str, folder: str) -> None:
    """Move a pack's files into a folder, but not through a link, which a sandboxed agent could have made."""
    os.makedirs(folder, exist_ok=True)
    opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for path in (f"{pack}.pack", f"{pack}.idx"):  # git sees a pack once it has an index
            sync_paths(path)
            os.rename(path, os.path.basename(path), dst_dir_fd=opened)
    finally:
        os.close(opened)
    sync_paths(folder)


def _why_refused(result: Result) -> Refusal:
    refusal = failure("index-pack", result)
    is_local = result.status < 0 or re.search("not a git repository|[Uu]nable to create|config", result.error)
    if refusal.code != "git-failed" or is_local:
        return refusal
    if re.search("did not receive expected object|unresolved delta", result.error):
        return _incomplete(result.error)
    return Refusal(
        "damaged-pack", f"The pack is damaged: {result.error}.", "Run `git fsck` where it was made."
    )


def _incomplete(why: str) -> Refusal:
    remedy = "Send from a repository that has their whole history."
    return Refusal("incomplete-pack", f"The pack lacks objects that its commits need: {why}.", remedy)


def _names_in(index: str) -> set[bytes]:
    """Return the names of a pack's objects, which in its index follow a header and 256 running counts."""
    with open(index, "rb") as file:
        (count,) = struct.unpack(">I", file.read(1032)[-4:])
        return {file.read(20) for _ in range(count)}


def _check_tips(git: Git, tips: Sequence[str], known: Optional[Iterable[str]], names: set[bytes]) -> None:
    require_commits(git, tips)
    if known is not None:
        wanted = revisions(tips, known)
        history = git.run("rev-list", "--ignore-missing", "--stdin", input=wanted, most_bytes=2**28)
        for commit in history.text.split():
            if bytes.fromhex(commit) not in names:
                raise _incomplete(f"it has no commit {commit}")


def combine_packs(git: Git) -> None:
    """Merge the small packs of a store, since each slows every command. No object is dropped.

    A git before 2.33 cannot, and is only slower.
    """
    objects = git.objects
    if os.path.exists(f"{objects}/info/alternates"):
        return
    with suppress(Refusal, OSError):
        if sum(name.endswith(".idx") for name in os.listdir(f"{objects}/pack")) > _MOST_PACKS:
            with git.isolated() as apart:
                apart("repack", "--geometric=2", "-d", "-n", "-q", seconds=LONG_SECONDS)
            sync_paths(f"{objects}/pack")


@contextmanager
def _refusing_when_full(size: int) -> Generator[None, None, None]:
    try:
        yield
    except OSError as error:
        raise (no_room(f"The disk of {os.uname().nodename}", size) if is_full(error) else error) from None
