"""A command that is held up at its first write."""

import fcntl
import os
import subprocess
from pathlib import Path

from .waiting import until


def stalled(command, meanwhile, **options):
    """Run a command, and call `meanwhile` while it waits on a full pipe. Return its status and output."""
    reading, writing = os.pipe()
    filler = os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen(command, stdout=writing, **options) as process, open(reading, "rb") as output:
        os.close(writing)
        until(lambda: "pipe_w" in Path(f"/proc/{process.pid}/wchan").read_text())
        meanwhile()
        out = output.read()[filler:].decode()
    return process.returncode, out
