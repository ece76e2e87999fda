"""A launched agent's wake queue, kept in its spool, and the process that runs its bridge."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Optional

from ...rules.link.reports import Report
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.wakes import Submitted
from .. import reports as report_files
from ..controls import Controls
from ..disk import FileBatch, entries, exists, read, read_json, remove
from ..launch import output
from ..launch.binding import BridgeStatus, SessionBinding
from ..layout import LaunchFolder, Spool
from ..notify_fifo import listening, notify_helper, notify_nearby
from ..spool.refill import stamp_of
from ..spool.wait_interrupt import WaitInterrupt
from .adapter import Runtime, RuntimeStatus, StartContext, Unsupported, make_adapter
from .bridge import Bridge, Claim

_RETRY_SECONDS = 0.5


def main(spool_path: str, attempt: int, context_path: str) -> int:
    """Run the bridge until the runner ends. Exit with status 0 only if a restart would be useless."""
    context, spool = read_json(StartContext, context_path), Spool(spool_path)
    runner, signals = os.getppid(), list[int]()

    def end(number: int, _frame: object) -> None:
        signals.append(number)
        notify_nearby(spool)

    signal.signal(signal.SIGTERM, end)
    runtime = make_adapter(context, dict(os.environ))
    run_bridge(LaunchFolder(spool), attempt, runtime, lambda: os.getppid() == runner != 1 and not signals)
    return 1 if signals else 0


def run_bridge(launch: LaunchFolder, attempt: int, runtime: Runtime, goes_on: Callable[[], bool]) -> None:
    """Pass on mail, reports and controls while `goes_on`, and then store the runtime's last reports."""
    binding, controls = SessionBinding(launch, attempt), Controls(launch, attempt)
    queue = SpoolQueue(launch.spool, binding)
    bridge, logged = Bridge(runtime, queue), None
    try:
        with listening(launch.spool) as pause:
            while goes_on():
                try:
                    seconds = bridge.step()
                    if not controls.serve(runtime):
                        pause(seconds)
                    logged = None
                except OSError as error:  # to end here would lose the reports that are not stored yet
                    if error.strerror != logged:
                        output.append(
                            launch, f"runbus: The bridge will try again: {error}.\n".encode(errors="replace")
                        )
                    logged = error.strerror
                    time.sleep(_RETRY_SECONDS)
        bridge.finish()
    except Unsupported as lack:
        for claim in queue.unproved():
            queue.record(claim.message, Submitted(claim.session, "missed"))
        binding.report(BridgeStatus(inbox_only=lack.message))


class SpoolQueue:
    """A `WakeQueue` in files. `direct/<message>` is empty while due, and names the session once claimed."""

    def __init__(self, spool: Spool, binding: SessionBinding) -> None:
        self._spool = spool
        self._launch = LaunchFolder(spool)
        self._binding = binding
        self._reported = binding.status()
        self._messages: dict[str, Message] = {}
        # An older copy of the spool may be put in its place, where submitted mail is due again.
        self._stamp = 0
        self._claimed: set[str] = set()

    def bind(self, status: Optional[RuntimeStatus]) -> bool:
        self._is_rolled_back()  # notes the stamp at every step, even one that submits nothing
        bound = status is not None and self._binding.admits(status.session)
        last = self._reported
        now = BridgeStatus(status.session, status.presence) if status else last and BridgeStatus(last.session)
        if now and now != last:
            self._binding.report(now)
            self._reported = now
        return bound

    def due(self) -> Optional[Message]:
        if self._is_rolled_back() or exists(self._spool.paused):
            return None
        due = (message for message in self._listed("node-stored") if message.id not in self._claimed)
        oldest = min(due, key=lambda message: message.position, default=None)
        # The helper pauses the spool and then deletes the failure. Read in reverse, one of them is seen.
        held = oldest and (report_files.has_failure(self._launch) or exists(self._spool.paused))
        return None if held else oldest

    def unproved(self) -> list[Claim]:
        return [Claim(each, read(self._spool.wake(each.id)).decode()) for each in self._listed("uncertain")]

    def record(self, message: Message, report: Submitted) -> bool:
        spool, batch = self._spool, FileBatch(self._spool.tmp)
        if report.state == "missed":
            batch.put({spool.missed(message.id): b""}, durable=False)  # a new bridge would say it again
            notify_nearby(spool)
            return True
        receipt = spool.receipt(message.id, report.state)
        if report.state == "uncertain":
            batch.put({spool.wake(message.id): report.session.encode()})
            batch.sync()
            recorded = batch.move(spool.unread(message.id), receipt)  # against a read or a cancel
            self._claimed.add(message.id)
        else:
            batch.put({receipt: (report.detail or "").encode()})
            recorded = True
        batch.sync()
        if report.state in ("session-included", "failed"):
            remove(spool.wake(message.id))
        notify_helper(spool)
        return recorded

    def interrupt_wait(self, message: Optional[Message]) -> None:
        WaitInterrupt(self._spool.tmp, self._spool.wait_interrupt).leave(message)
        if message:
            notify_nearby(self._spool)

    def report(self, reports: list[Report]) -> None:
        report_files.store(self._launch, self._binding.attempt, reports)
        notify_helper(self._spool)

    def _is_rolled_back(self) -> bool:
        stamp = stamp_of(self._spool)
        self._stamp = max(stamp, self._stamp)
        return stamp < self._stamp

    def _listed(self, place: str) -> list[Message]:
        """Return the direct mail that is in this place, and remove the entries of mail that is settled."""
        spool, names = self._spool, entries(self._spool.direct)
        self._messages = {name: self._messages[name] for name in names if name in self._messages}
        listed: list[Message] = []
        for name in names:
            # One that is moving just now, or is damaged, must not hold up the others.
            with suppress(FileNotFoundError, Refusal):
                found = spool.find(name)
                if not found or found[0] in ("tool-read", "cancelled") or self._is_settled(name, found[0]):
                    remove(spool.wake(name))
                elif found[0] == place:
                    if name not in self._messages:
                        self._messages[name] = read_json(Message, found[1])
                    listed.append(self._messages[name])
        return listed

    def _is_settled(self, message: str, place: str) -> bool:
        outcome = self._spool.outcome(message) if place == "uncertain" else None
        return outcome is not None and outcome[0] != "adapter-submitted"
