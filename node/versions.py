"""Removes the installed versions of the helper that nothing needs any more.

Hubs and nodes on several machines may share `<node dir>/helper/`, so need is read from files. Each node's
folder names the version that last served it, and each launch's `runbus-agent` the version that it runs.
"""

import os
import re
import time
from contextlib import suppress

from .disk import entries, exists, publish, read_text, remove_folder
from .fence import Fence
from .layout import RUNNING, VERSION, LaunchFolder, launches_in, staging_root

_NAME = "[0-9a-f]{32}"
_LEFTOVER_SECONDS = 24 * 3600


def use_and_tidy(fence: Fence) -> None:
    """Record that this version serves the node, and remove the unneeded ones."""
    home = fence.home
    node_dir = os.path.dirname(os.path.dirname(home))
    if os.path.dirname(RUNNING) != f"{node_dir}/helper":
        return
    # Tidying is no reason to fail a connection, as on a full disk. Whatever cannot be read ends it.
    with suppress(OSError):
        if read_text(f"{home}/helper") != VERSION:
            publish(fence.staging, f"{home}/helper", VERSION.encode())
        # A removal takes the folder and then looks for users. We wrote first, so one sees the other.
        if not exists(RUNNING):
            os._exit(0)  # The next connection installs it again.
        _tidy(node_dir)


def _tidy(node_dir: str) -> None:
    for name in os.listdir(f"{node_dir}/helper"):
        path = f"{node_dir}/helper/{name}"
        if name.startswith((".install-", ".remove-")):
            if os.lstat(path).st_ctime < time.time() - _LEFTOVER_SECONDS:
                remove_folder(path)
        elif re.fullmatch(_NAME, name) and not _is_needed(node_dir, name, path):
            # Whole or absent, since a connection takes any folder of this name for a full copy.
            removed = f"{node_dir}/helper/.remove-{os.urandom(8).hex()}"
            os.rename(path, removed)
            if _is_needed(node_dir, name, removed):
                os.rename(removed, path)
            else:
                remove_folder(removed)


def _is_needed(node_dir: str, version: str, folder: str) -> bool:
    for home in (home for hub in _folders(node_dir) for home in _folders(hub) if exists(staging_root(home))):
        last = read_text(f"{home}/helper")
        # A node with no record is served by the first release, which keeps none.
        if last == version or (last is None and not exists(f"{folder}/runbus/node/versions.py")):
            return True
        if any(os.path.isdir(launch.path) and _may_run(launch, version) for launch in launches_in(home)):
            return True
    return False


def _may_run(launch: LaunchFolder, version: str) -> bool:
    """Return whether the launch may still use this version. One that is starting names no version yet."""
    if exists(launch.stopped) and launch.spool.is_sealed():
        return False
    if exists(launch.jobs):
        from .engines.jobs import awaits_runner  # most nodes have no jobs

        if awaits_runner(launch):  # its tool is still that of the attempt before
            return True
    tool = f"{launch.bin}/runbus-agent"
    return (script := read_text(tool)) is None or version in script or _is_queued(launch)


def _is_queued(launch: LaunchFolder) -> bool:
    """Return whether a job has yet to start. The tool is then still that of the job before."""
    asked = (name for name in entries(launch.jobs, missing_ok=True) if name.endswith(".asked"))
    return any(not exists(f"{launch.attempts}/{name.removesuffix('.asked')}.json") for name in asked)


def _folders(parent: str) -> list[str]:
    return list(filter(os.path.isdir, (f"{parent}/{name}" for name in entries(parent, missing_ok=True))))
