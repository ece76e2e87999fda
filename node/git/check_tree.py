"""The scratch checkout in which a check runs: the files of one commit, and nothing else.

It is reused, so only files that differ are written. Whatever an earlier check left is deleted, ignored files
too, since a stale build product could change the verdict.
"""

import os
import shutil
from contextlib import suppress

from ...rules.git.runner import LONG_SECONDS, Git
from ..disk import exists, read, remove

_LISTING_BYTES = 2**30


def prepare(objects: str, folder: str, commit: str) -> str:
    """Make `folder`/tree hold exactly the commit, from the object folder `objects`, and return its path."""
    tree, index, attributes = f"{folder}/tree", f"{folder}/index", f"{folder}/attributes"
    if os.path.islink(tree) or not os.path.isdir(tree):
        remove(tree)
        os.mkdir(tree, 0o700)
    own = Git.create(f"{folder}/git").folder
    git = Git(own, tree).with_env(GIT_OBJECT_DIRECTORY=objects, GIT_INDEX_FILE=index)
    listing = git.run("ls-tree", "-r", "-t", "-z", commit, seconds=LONG_SECONDS, most_bytes=_LISTING_BYTES)
    entries = listing.out.split(b"\0")[:-1]
    # Attributes change how a file is written, and git would not write an unchanged file again.
    rules = b"\0".join(each for each in entries if each.endswith(b".gitattributes"))
    reusable = exists(index) and exists(attributes) and read(attributes) == rules
    # It is written last, so that a checkout that was cut short is not built on.
    for stale in (attributes, f"{index}.lock", *[index] * (not reusable)):
        remove(stale)
    kept = {os.fsdecode(each.partition(b"\t")[2]): each[7:11] != b"blob" for each in entries}
    _sweep(tree, "", kept if reusable else {})
    git("read-tree", "--reset", "-u", commit, seconds=LONG_SECONDS)
    with open(attributes, "wb") as file:
        file.write(rules)
    _add_git_folder(tree, objects, index, commit)
    return tree


def remove_tree(folder: str) -> None:
    """Delete a run's scratch folder, even if a check has made parts of it read-only."""
    with suppress(OSError):
        _sweep(folder, "", {})
        os.rmdir(folder)


def _sweep(folder: str, prefix: str, kept: dict[str, bool]) -> None:
    """Delete all that is not `kept`, which says of each path whether it is a folder. No link is followed."""
    if os.lstat(folder).st_mode & 0o700 != 0o700:
        os.chmod(folder, 0o700)
    with os.scandir(folder) as found:
        entries = list(found)
    for entry in entries:
        is_folder, name = entry.is_dir(follow_symlinks=False), prefix + entry.name
        if is_folder:
            _sweep(entry.path, f"{name}/", kept)
        if kept.get(name) != is_folder:
            (os.rmdir if is_folder else os.unlink)(entry.path)


def _add_git_folder(tree: str, objects: str, index: str, commit: str) -> None:
    """Let the check use git. The folder is new each time, and runbus never reads it."""
    os.makedirs(f"{tree}/.git/objects/info")
    os.mkdir(f"{tree}/.git/refs")
    for name, line in (("HEAD", commit), ("objects/info/alternates", objects)):
        with open(f"{tree}/.git/{name}", "wb") as file:
            file.write(os.fsencode(f"{line}\n"))
    shutil.copy2(index, f"{tree}/.git/index")
