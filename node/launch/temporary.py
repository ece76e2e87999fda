"""A launch's folder in /tmp, whose path is short enough for sockets.

Systems clear old files out of /tmp, so nothing there is the only copy, and the runner makes it all again.
"""

import os
import tempfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Optional

from ..disk import exists, is_private, make_folder, publish, read, remove, remove_folder
from ..layout import LaunchFolder
from .polling import repeating

# Not in TMPDIR, which can be too long for a socket.
PREFIX = "/tmp/runbus-"
_NAME = os.path.basename(PREFIX)


def make_again(folder: str) -> None:
    """Create the folder if it was removed. Refuse one that another account has put in its place."""
    os.makedirs(folder, 0o700, exist_ok=True)
    if not is_private(folder):
        raise PermissionError(f"{folder} is not a private folder of this account")


@contextmanager
def short_folder(launch: LaunchFolder) -> Generator[str, None, None]:
    """Yield the launch's folder in /tmp. It is kept unless empty, so a resume finds its tmux sessions."""
    folder = _recorded(launch.temporary)
    if folder is None:
        folder = tempfile.mkdtemp(prefix=_NAME, dir=os.path.dirname(PREFIX))
        publish(launch.own, launch.temporary, folder.encode(), durable=False)
    try:
        with repeating(lambda: make_again(folder)):
            yield folder
    finally:
        with suppress(OSError):
            os.rmdir(folder)


@contextmanager
def scratch_link(launch: LaunchFolder, folder: str) -> Generator[str, None, None]:
    """Yield a link in `folder` to the launch's emptied scratch folder. Sockets can be bound through it."""
    link = f"{folder}/start"

    def make_link() -> None:
        make_again(folder)
        if not exists(link):
            os.symlink(launch.scratch, link)

    remove_folder(launch.scratch)
    make_folder(launch.scratch)
    make_link()
    try:
        with repeating(make_link):
            yield link
    finally:
        remove(link)
        remove_folder(launch.scratch)


def program_folder(launch: LaunchFolder, parent: str) -> str:
    """Make a new private folder in `parent`, in place of the launch's last one. `clear` removes it."""
    if last := _recorded(launch.temporary_bin):
        remove_folder(last)
    folder = tempfile.mkdtemp(prefix=_NAME, dir=parent)
    publish(launch.own, launch.temporary_bin, os.fsencode(folder), durable=False)
    return folder


def clear(launch: LaunchFolder) -> None:
    """Remove what a runner left, once the agent's processes have ended."""
    remove_folder(launch.scratch)
    if launch.own != launch.path:  # a container's records name its own /tmp, or whatever its agent likes
        return
    for folder in filter(None, map(_recorded, (launch.temporary, launch.temporary_bin))):
        remove_folder(folder)


def _recorded(record: str) -> Optional[str]:
    with suppress(OSError):
        folder = os.fsdecode(read(record))
        if os.path.basename(folder).startswith(_NAME) and is_private(folder):
            return folder
    return None
