"""When a disk counts as short of space, on the controller and on nodes alike."""

import os
from typing import Optional

_LOW_BYTES = 2**30


def free_bytes(folder: str) -> int:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def low_space(folder: str) -> Optional[int]:
    """Return the MiB free if that is known to be under both 1 GiB and a fifth of the disk, else None."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    free = disk.f_bavail * disk.f_frsize
    return free // 2**20 if free < min(_LOW_BYTES, disk.f_blocks * disk.f_frsize / 5) else None
