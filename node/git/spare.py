"""A large repository's spare working tree, which the node's next checkout takes.

Writing the files is most of a checkout's cost, so it is done ahead. Until a spare is taken, its `.git` is its
index, and so one rename claims both.
"""

import fcntl
import os
import struct
from contextlib import suppress

from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.refusal import Refusal
from ..disk import exists, read, remove_folder, sync
from .layout import Checkout

FEWEST_FILES = 2000
_FEWEST_FREE_BYTES = 5 * 2**30


def take(checkout: Checkout) -> bool:
    """Make the spare the checkout's unfinished tree and index, if there is one. It may be at any commit."""
    try:
        os.rename(checkout.spare, checkout.unfinished)
    except FileNotFoundError:
        return False
    os.rename(f"{checkout.unfinished}/.git", checkout.index)
    return True


def replenish(checkout: Checkout, commit: str, env: dict[str, str]) -> None:
    """Make a spare if this checkout is large, the disk has room, and there is none. A failure is harmless."""
    staging = f"{checkout.spare}.new"
    with suppress(OSError, Refusal, struct.error):
        (files,), disk = struct.unpack(">8xI", read(checkout.index, 12)), os.statvfs(checkout.path)
        if checkout.given or files < FEWEST_FILES or disk.f_bavail * disk.f_frsize < _FEWEST_FREE_BYTES:
            return
        with open(f"{checkout.spare}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not exists(checkout.spare):
                remove_folder(staging)
                try:
                    # A name of its own, since the git of a runner that was killed may still be writing.
                    _write(checkout, f"{staging}/{os.urandom(8).hex()}", commit, env)
                finally:
                    remove_folder(staging)


def _write(checkout: Checkout, folder: str, commit: str, env: dict[str, str]) -> None:
    os.makedirs(tree := f"{folder}/tree", 0o700)
    with Git(checkout.store.folder, tree, env, foreign=True).isolated(commit, folder) as git:
        git.with_env(GIT_INDEX_FILE=f"{folder}/index")(
            "read-tree", "--reset", "-u", commit, seconds=LONG_SECONDS
        )
    sync(f"{folder}/index")  # a file that a crash loses then differs from the index, and is written again
    os.rename(f"{folder}/index", f"{tree}/.git")
    os.rename(tree, checkout.spare)
