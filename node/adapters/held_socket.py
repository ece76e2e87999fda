"""Keeps a runtime's socket reachable after a cleaning of /tmp removes it. Only a restart would remake it."""

import os
import time
from typing import Optional

from ...rules.platform.system import lasting_path
from .adapter import Unsupported

# A runtime that exits removes its socket, too.
_EXIT_SECONDS = 5


class HeldSocket:
    """Holds a descriptor of the socket's file, through which Linux can connect even when it has no name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._held: Optional[str] = None
        self._missing_since: Optional[float] = None

    def address(self) -> str:
        """Return where to connect. Raise `OSError` if there is nowhere, and `Unsupported` if that lasts."""
        if os.path.exists(self.path):
            self._held = self._held or lasting_path(self.path)
            self._missing_since = None
            return self.path
        if self._held:
            return self._held
        self._missing_since = self._missing_since or time.monotonic()
        if time.monotonic() - self._missing_since > _EXIT_SECONDS:
            raise Unsupported(f"its socket {self.path} was removed. Exit the runtime and resume it")
        raise FileNotFoundError(self.path)
