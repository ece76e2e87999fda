"""`runbus-agent mcp --wake`: the MCP server runs a bridge for the Claude Code window that started it."""

import signal
import sys
import threading
from contextlib import closing

from ...node.adapters.adapter import Unsupported
from ...node.adapters.bridge import Bridge
from ...rules.backoff import Backoff
from ...rules.refusal import Refusal
from ...rules.roster import OWN_RUN
from ...rules.text.wrapper import printable
from ..caller import LocalCaller
from ..identity.adapter_files import AdapterFiles
from ..identity.identity import SavedIdentity, load_identity
from .hub_queue import RETRY_SECONDS, HubQueue
from .own_window import OwnWindow

_JOIN_SECONDS = 0.5
_CLOSE_SECONDS = 3
_END_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Waker:
    """Runs the bridge on a thread, so a slow hub delays no tool. Make and close it on the main thread."""

    def __init__(self, caller: LocalCaller) -> None:
        self._caller = caller
        self._wakeup, self._ended = threading.Event(), threading.Event()
        self._warned = ""
        self._thread = threading.Thread(target=self._run, daemon=True)
        for each in _END_SIGNALS:
            signal.signal(each, self._signalled)
        self._thread.start()

    def close(self) -> None:
        self._ended.set()
        self._wakeup.set()
        self._thread.join(_CLOSE_SECONDS)

    def _signalled(self, number: int, _: object) -> None:
        """Close, then die of the signal. Claude Code sends several in a row, so the others are ignored."""
        for each in _END_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        self.close()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _run(self) -> None:
        window = OwnWindow()
        while not self._ended.is_set():
            try:
                if (identity := self._identity()).run:
                    with AdapterFiles(identity).locked():
                        self._serve(window, identity)
            except Unsupported as lack:
                self._warn(lack)
                return
            except (Refusal, OSError) as error:
                self._warn(error)
            self._ended.wait(_JOIN_SECONDS)

    def _serve(self, window: OwnWindow, identity: SavedIdentity) -> None:
        """Run the bridge until the window closes, leaves the bus, or takes another identity."""
        with closing(HubQueue(identity, self._wakeup, self._ended)) as queue:
            bridge, backoff = Bridge(window, queue), Backoff(0.25, RETRY_SECONDS)
            while not self._ended.is_set() and self._identity() == identity:
                try:
                    queue.pause(bridge.step())
                    backoff.reset()
                except Unsupported:
                    raise
                except Refusal as refusal:
                    self._warn(refusal)
                    self._ended.wait(backoff.next())

    def _identity(self) -> SavedIdentity:
        """Return the identity less its run and label, so that a move does not restart the bridge."""
        found = load_identity(self._caller.file())
        return found._replace(run=found.run and OWN_RUN, label=None, pending=None)

    def _warn(self, error: Exception) -> None:
        """Print a new error once. Claude Code keeps a server's standard error in its logs."""
        text = error.message if isinstance(error, Refusal) else str(error)
        if text != self._warned:
            print(printable(f"runbus-agent: this window cannot be woken now. {text}"), file=sys.stderr)
            self._warned = text
