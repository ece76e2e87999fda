"""A runtime's own socket, which a cleaning of the temporary folder can remove and only a restart remakes."""

import os
import time
from typing import Optional

from .adapter import Unsupported

# A runtime that exits removes its socket, too.
_EXIT_SECONDS = 5


class HeldSocket:
    """Linux can reach a socket through a descriptor of its file, even when the file has no name left."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._held: Optional[str] = None
        self._missing_since: Optional[float] = None

    def address(self) -> str:
        """Where to connect. Raises `OSError` if there is nowhere, and `Unsupported` if that lasts."""
        if os.path.exists(self.path):
            if self._held is None and (flag := getattr(os, "O_PATH", None)):
                self._held = f"/proc/{os.getpid()}/fd/{os.open(self.path, flag)}"
            self._missing_since = None
            return self.path
        if self._held:
            return self._held
        self._missing_since = self._missing_since or time.monotonic()
        if time.monotonic() - self._missing_since > _EXIT_SECONDS:
            raise Unsupported(f"its socket {self.path} was removed. Exit the runtime and resume it")
        raise FileNotFoundError(self.path)
