"""Small disks to fill, mounted where only a test with the `offline` fixture sees them."""

import os
import subprocess
from contextlib import suppress


def small_disk(folder, mib=40):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=700", "none", folder], check=True)
    return folder


def fill(disk, leaving=0):
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096 * 16))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leaving)
