"""The hook that Claude Code runs for a permission prompt or a question, and the one for the end of a turn.

A prompt is three files in one folder. The hook writes `ID.request`, and holds the FIFO `ID.fifo` open while
it waits. The bridge writes `ID.answer`, which the hook prints, or removes the request, which ends the hook.
A hook that gives up removes its FIFO. This module is outside the adapter's package so that it starts quickly.
"""

import os
import sys
import time
from contextlib import suppress
from typing import Optional

from ..disk import exists, publish, read, remove
from ..layout import Spool
from ..notify_fifo import NotifyFifo, notify_nearby

MOST_REQUEST_BYTES = 16 * 1024 * 1024
_RESCAN_SECONDS = 5
_KEY_SECONDS = 0.5
# The transcript is written about 0.1 s after the hook runs.
_LAG_SECONDS = (0.12, 0.1, 0.3)


def main(spool: str, folder: Optional[str] = None, terminal: Optional[str] = None) -> None:
    """Pass on a prompt through `folder`, or else only wake the bridge. A failure leaves the dialog to ask."""
    with suppress(OSError):
        if folder:
            _ask(Spool(spool), folder, terminal)
            return
        for seconds in _LAG_SECONDS:
            time.sleep(seconds)
            notify_nearby(Spool(spool))


def _ask(spool: Spool, folder: str, terminal: Optional[str]) -> None:
    path, parent = f"{folder}/{time.time_ns()}-{os.urandom(4).hex()}", os.getppid()
    request = sys.stdin.buffer.read(MOST_REQUEST_BYTES)
    # A background sub-agent's dialog opens only once this hook has ended, so a key at the terminal ends it.
    terminal = terminal if b'"agent_id":' in request.partition(b'"tool_input":')[0] else None
    if terminal:  # the time of a terminal's last input is renewed only if it is 8 s old
        os.utime(terminal, (0, os.stat(terminal).st_mtime))
    fifo = NotifyFifo(f"{path}.fifo")
    publish(folder, f"{path}.request", request, durable=False)
    notify_nearby(spool)
    while exists(f"{path}.request") and os.getppid() == parent:
        if exists(f"{path}.answer"):
            sys.stdout.buffer.write(read(f"{path}.answer"))
            return
        if terminal and os.stat(terminal).st_atime:
            break
        fifo.wait(_KEY_SECONDS if terminal else _RESCAN_SECONDS)
    remove(f"{path}.fifo")
