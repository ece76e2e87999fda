"""One line of progress on a terminal's standard error. A node has no library to draw it with."""

import os
import time
from contextlib import suppress

from ...rules.text.wrapper import one_line
from ...rules.work.attachments import in_units

_REDRAW_SECONDS = 0.2
_TITLE_WIDTH = 50


class Progress:
    """Draws nothing for work that ends at once, and erases its line at the end."""

    def __init__(self, is_tool: bool) -> None:
        self.is_tool = is_tool
        self.at_terminal = not is_tool and os.isatty(2)
        self._began = self._drawn = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn != self._began:
            _draw("")

    def show(self, title: str, done: int = 0, total: int = 0) -> None:
        """Show how far the work is. With no `total`, show the time that it has taken."""
        if self.at_terminal and (now := time.monotonic()) - self._drawn >= _REDRAW_SECONDS:
            self._drawn = now
            amount = f"{done / total:.0%} of {in_units(total)}" if total else f"{now - self._began:.0f} s"
            _draw(f"{one_line(title)[1:-1][:_TITLE_WIDTH]}: {amount}")


def _draw(line: str) -> None:
    with suppress(OSError):
        os.write(2, f"\r\x1b[K{line}".encode())
