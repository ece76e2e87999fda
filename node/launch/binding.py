"""Which session of its runtime an agent is bound to, and what its bridge last saw there."""

from dataclasses import dataclass, replace
from typing import Optional

from ...rules.link.wire import ProcessState
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ...rules.text.wrapper import printable
from ...rules.wakes import Activity
from ..disk import exists, publish, read_json, read_text, remove
from ..layout import LaunchFolder
from ..notify_fifo import notify_helper, notify_tools


@dataclass(frozen=True)
class BridgeStatus:
    """What the bridge last saw. `inbox_only` is the reason why direct delivery is impossible, if it is."""

    session: Optional[str] = None
    presence: Optional[Activity] = None
    inbox_only: Optional[str] = None


class SessionBinding:
    """One attempt's status and suspension, and the bound session, which outlasts it for a resume."""

    def __init__(self, launch: LaunchFolder, attempt: int) -> None:
        self.attempt = attempt
        self._launch = launch
        self._status = f"{launch.attempts}/{attempt}.status"
        self._suspended = f"{launch.attempts}/{attempt}.suspended"

    def status(self) -> Optional[BridgeStatus]:
        return read_json(BridgeStatus, self._status) if exists(self._status) else None

    def report(self, status: BridgeStatus) -> None:
        publish(self._launch.attempts, self._status, encode(status), durable=False)
        notify_helper(self._launch.spool)

    def admits(self, session: str) -> bool:
        """Return whether mail may go to this session. The first is bound, and any other suspends delivery."""
        # A rebind writes the session and then clears the mark. Read in reverse, it is never undone.
        if exists(self._suspended):
            return False
        bound = read_text(self._launch.session)
        if bound is None:
            self._bind(session)
        elif bound != session:
            publish(self._launch.attempts, self._suspended, b"", durable=False)
            notify_helper(self._launch.spool)
        return bound in (None, session)

    def rebind(self) -> None:
        status = self.status()
        if status is None or status.session is None:
            remedy = f"See `runbus agent show {self._launch.spool.agent}`."
            raise Refusal("not-suspended", "Its runtime has no session to bind.", remedy)
        self._bind(status.session)
        remove(self._suspended)
        notify_tools(self._launch.spool)

    def describe(self, running: ProcessState) -> ProcessState:
        """Add the bridge's status to a running process, which is `starting` until a session is seen."""
        status = self.status()
        if status is None:
            return replace(running, state="starting")
        if status.inbox_only:
            return replace(running, detail=printable(status.inbox_only), inbox_only=True)
        if exists(self._suspended):
            rebind = f"runbus agent rebind {self._launch.spool.agent}"
            detail = f"Its runtime has changed to another session. Direct mail waits for `{rebind}`."
            return replace(running, state="suspended", detail=detail, presence=status.presence)
        return replace(running, detail=None, presence=status.presence)

    def _bind(self, session: str) -> None:
        publish(self._launch.own, self._launch.session, session.encode())
