"""A pseudo-terminal for a headless agent, so that its runtime runs just as it does in tmux."""

import fcntl
import os
import re
import struct
import termios
import threading
from contextlib import suppress

_KEPT_BYTES = 64 * 1024
_CONTROLS = re.compile(
    rb"\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])|[\x00-\t\x0b-\x1f]"
)


class HeadlessTerminal:
    """Collects what a program prints to `end`. Leaving the `with` block closes that, and reads the rest."""

    def __init__(self) -> None:
        self._first = self._last = b""
        self._master, self.end = os.openpty()
        fcntl.ioctl(self.end, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> "HeadlessTerminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.end)
        self._reader.join(1)

    def latest(self) -> bytes:
        words = _words(self._last)
        return words and words + b"\n"

    def opening(self) -> bytes:
        """Return the first output. A dialog is drawn once, and an animation may push it out of `latest`."""
        return _words(self._first)

    def _read(self) -> None:
        with suppress(OSError):
            while more := os.read(self._master, _KEPT_BYTES):
                self._first += more[: _KEPT_BYTES - len(self._first)]
                self._last = (self._last + more)[-_KEPT_BYTES:]


def _words(output: bytes) -> bytes:
    lines = (b" ".join(line.split()) for line in _CONTROLS.sub(b" ", output).splitlines())
    return b"\n".join(filter(None, lines))
