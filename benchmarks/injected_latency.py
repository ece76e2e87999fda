"""A slow link and a slow disk, made by injection. runbus itself runs unchanged."""

import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from support.sshd import Relay

from .arrivals import Skipped

_SLOW_SYNC = """
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) { usleep(DELAY); return syscall(SYS_fsync, file); }
int fdatasync(int file) { usleep(DELAY); return syscall(SYS_fdatasync, file); }
"""


def slow_sync(folder: Path, seconds: float) -> dict[str, str]:
    """The environment of a process whose every sync first sleeps for so long."""
    if not shutil.which("cc"):
        raise Skipped("it needs a C compiler, `cc`")
    library = folder / "slow_sync.so"
    build = ["cc", "-shared", "-fPIC", f"-DDELAY={round(seconds * 1e6)}", "-o", library, "-xc", "-"]
    subprocess.run(build, input=_SLOW_SYNC, text=True, check=True)
    return {"LD_PRELOAD": str(library)}


class DelayingRelay(Relay):
    """Holds all bytes for half a round trip in each direction. It does not limit the bandwidth."""

    def __init__(self, port: int, round_trip: float) -> None:
        self._delay = round_trip / 2
        super().__init__(port)

    def _pump(self, source: socket.socket, sink: socket.socket, *_: object) -> None:
        held = queue.SimpleQueue[tuple[float, bytes]]()
        threading.Thread(target=_release, args=(held, sink), daemon=True).start()
        with suppress(OSError):
            while data := source.recv(65536):
                held.put((time.monotonic() + self._delay, data))
        held.put((0, b""))


def _release(held: queue.SimpleQueue[tuple[float, bytes]], sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, data in iter(held.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
