"""Holds a Claude Code window's first prompt back until it has the bus's tools.

A window does not wait for its MCP servers, but it does wait for its SessionStart hooks. The two start
together, so the server writes down when it gave its tools, and the hook waits for a recent time.
"""

import os
import time
from contextlib import suppress

from ..disk import publish, read

_RECENT_SECONDS = 3
_TAKE_IN_SECONDS = 0.2


def release(folder: str) -> None:
    """Record that the MCP server has listed its tools."""
    if os.environ.get("CLAUDE_CODE_SESSION_ID"):
        with suppress(OSError):
            publish(folder, _file(folder), str(time.time()).encode(), durable=False)


def hold(folder: str, seconds: float) -> None:
    """Wait up to `seconds` for `release`."""
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "cli":  # with --print, it waits by itself
        return
    began, deadline = time.time(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            if float(read(_file(folder))) > began - _RECENT_SECONDS:
                time.sleep(_TAKE_IN_SECONDS)
                return
        time.sleep(0.02)


def _file(folder: str) -> str:
    return f"{folder}/.tools-listed"
