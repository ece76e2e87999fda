"""The bridge moves direct mail from a wake queue into a runtime: in order, one at a time, and never twice.

It also passes the runtime's reports to the queue.
"""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Optional, Protocol

from ...rules.link.report_limits import bounded
from ...rules.link.reports import Report
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.text.wrapper import wrap, wrap_as_first_released
from ...rules.wakes import Submitted
from .adapter import Runtime, RuntimeInput, RuntimeStatus

HOW_TO_ANSWER = "To answer, call the runbus tool `send` with `reply_to` set to that message's id."
PATIENCE_SECONDS = 30  # of idleness, after which an unproved submission stops blocking later mail
REPORTS_AT_ONCE = 64
_IDLE_SECONDS = 1
_QUICK_SECONDS = 0.1
# A message that starts a turn is proved within this time. If not, it is queued behind other work.
_QUEUED_SECONDS = 1
# An idle runtime takes a message in at once. If this passes with no proof, it has dropped or deferred it.
_MISSED_SECONDS = 3


class Claim(NamedTuple):
    """A message that was claimed for submission to a session."""

    message: Message
    session: str


class WakeQueue(Protocol):
    """Where due and claimed mail is kept durably: a spool, or the hub."""

    def bind(self, status: Optional[RuntimeStatus]) -> bool:
        """Report the runtime's status. Return whether its session is the bound one, and not suspended."""
        ...

    def due(self) -> Optional[Message]:
        """Return the oldest message that may be submitted now."""
        ...

    def unproved(self) -> list[Claim]: ...

    def record(self, message: Message, report: Submitted) -> bool:
        """Store a submission's state. `uncertain` is the claim, which returns True only once, durably."""
        ...

    def interrupt_wait(self, message: Optional[Message]) -> None:
        """End the agent's `wait`, which holds up this message. None withdraws the request."""
        ...

    def report(self, reports: list[Report]) -> None:
        """Store up to `REPORTS_AT_ONCE` reports durably, in order. If it raises, they are given again.

        After a failed turn, `due` returns nothing until the hub has that report, and so holds the wakes.
        """
        ...


def submission(claim: Claim, wrapper: Callable[[Message], str] = wrap) -> RuntimeInput:
    message = claim.message
    key = uuid.uuid5(uuid.NAMESPACE_URL, f"runbus:{message.run_id}/{message.id}/{message.delivery}")
    advice = "" if message.sender_kind == "hub" else f"\n{HOW_TO_ANSWER}"  # the hub takes no replies
    return RuntimeInput(claim.session, str(key), wrapper(message) + advice)


class _Pending:
    """An unproved submission. `active` is when the runtime was last seen not to be idle."""

    def __init__(self, now: float) -> None:
        self.began = self.active = self.next_look = now
        self.blocks = True
        self.missed = False


def _from_last_end(reports: list[Report]) -> int:
    """Count the reports from the end of the last turn on. It is 0 if another turn has started since."""
    for count, report in enumerate(reversed(reports), 1):
        if report.turn:
            return 0 if report.turn.state == "started" else count
    return 0


class Bridge:
    def __init__(self, runtime: Runtime, queue: WakeQueue) -> None:
        self._runtime = runtime
        self._queue = queue
        self._pending: dict[str, _Pending] = {}
        self._interrupting: Optional[Message] = None
        self._inherited: Optional[set[str]] = None
        self._unstored: list[Report] = []

    def step(self) -> float:
        """Do what can be done now, and return the seconds until the next step, unless mail comes first.

        Raises `Unsupported` if the runtime turns out to lack what is needed.
        """
        try:
            status = self._runtime.look()
        except OSError:
            status = None
        bound = self._queue.bind(status)
        # The hub judges a turn by the mail that it took in, so the last turn's proofs go before its end.
        self._take_reports()
        self._store_reports(keep=_from_last_end(self._unstored))
        now = time.monotonic()
        claims = self._claims(now) if status else []
        proved = status and [claim for claim in claims if self._prove(claim, status, now)]
        self._store_reports()
        if status is None:
            return 2 * _QUICK_SECONDS
        if proved:
            return 0
        submitted = (claim.message for claim in claims if claim.session == status.session)
        ahead = [message for message in submitted if self._pending[message.id].blocks]
        due = self._queue.due() if bound and not self._unstored else None
        if due and status.accepting and not ahead:
            self._submit(Claim(due, status.session))
            return 0
        # Only a runtime that takes mail while it is busy has a queue for it to wait in.
        queued = (m for m in ahead if status.accepting and now - self._pending[m.id].began > _QUEUED_SECONDS)
        waiting = next(queued, due) if status.presence == "busy" else None
        if waiting != self._interrupting:
            self._queue.interrupt_wait(waiting)
            self._interrupting = waiting
        looks = (pending.next_look - now for pending in self._pending.values())
        return min([_QUICK_SECONDS if due else _IDLE_SECONDS, *looks])

    def finish(self) -> None:
        """Store the runtime's last reports, when it has ended or is about to."""
        self._store_reports()
        self._take_reports()
        self._store_reports()

    def _take_reports(self) -> None:
        if not self._unstored:
            with suppress(OSError):
                self._unstored = list(filter(None, map(bounded, self._runtime.reports())))

    def _store_reports(self, keep: int = 0) -> None:
        """Store all but the last `keep` reports. Those for which there is no room wait for a later step."""
        with suppress(OSError):
            while count := min(REPORTS_AT_ONCE, len(self._unstored) - keep):
                self._queue.report(self._unstored[:count])
                del self._unstored[:count]

    def _claims(self, now: float) -> list[Claim]:
        claims = self._queue.unproved()
        if self._inherited is None:
            self._inherited = {claim.message.id for claim in claims}
        self._pending = {c.message.id: self._pending.get(c.message.id) or _Pending(now) for c in claims}
        return claims

    def _prove(self, claim: Claim, status: RuntimeStatus, now: float) -> bool:
        """Look for the submission in the runtime if that is due, and return whether it is now proved."""
        pending = self._pending[claim.message.id]
        if status.presence != "idle":
            pending.active = now
        elif now - pending.active > PATIENCE_SECONDS:
            pending.blocks = False
        last_chance = status.drained and pending.blocks
        if now < pending.next_look and not (self._unstored or last_chance):
            return False
        pause = min(_IDLE_SECONDS / 2, 0.02 + (now - pending.began) / 10)
        pending.next_look = now + (pause if pending.blocks else 5 * _IDLE_SECONDS)
        texts = {submission(claim)}
        if claim.message.id in (self._inherited or ()):  # the first release may have submitted it
            texts.add(submission(claim, wrap_as_first_released))
        try:
            proved = any(self._runtime.proves(each) for each in texts)
        except OSError:
            return False
        pending.blocks &= not status.drained
        dropped = status.drained or claim.session != status.session or now - pending.active > _MISSED_SECONDS
        if dropped and not (proved or pending.missed):
            pending.missed = self._queue.record(claim.message, Submitted(claim.session, "missed"))
        return proved and self._queue.record(claim.message, Submitted(claim.session, "session-included"))

    def _submit(self, claim: Claim) -> None:
        if not self._queue.record(claim.message, Submitted(claim.session, "uncertain")):
            return
        try:
            self._runtime.submit(submission(claim))
        except Refusal as refusal:
            self._queue.record(claim.message, Submitted(claim.session, "failed", refusal.message[:500]))
        except OSError:
            pass  # it may have arrived, so only proof can move it on
        else:
            self._queue.record(claim.message, Submitted(claim.session, "adapter-submitted"))
