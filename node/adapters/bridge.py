"""Carries direct mail from a desk into a runtime: in order, one at a time, and never twice."""

import time
import uuid
from collections.abc import Callable
from typing import NamedTuple, Optional, Protocol

from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.text.wrapper import wrap, wrap_as_first_released
from ...rules.wakes import Submitted
from .adapter import Runtime, RuntimeInput, RuntimeStatus

HOW_TO_ANSWER = "To answer, call the runbus tool `send` with `reply_to` set to that message's id."
PATIENCE_SECONDS = 30  # of idleness, after which an unproved submission holds nothing back
_IDLE_SECONDS = 1
_QUICK_SECONDS = 0.1
# A message that starts a turn is proved within this time. If not, it is queued behind other work.
_QUEUED_SECONDS = 1
# An idle runtime takes a message in at once. If this passes with no proof, it has dropped or shelved it.
_MISSED_SECONDS = 3


class Claim(NamedTuple):
    message: Message
    session: str


class WakeQueue(Protocol):
    """Where due and claimed mail is kept durably: a spool, or the hub."""

    def bind(self, sight: Optional[RuntimeStatus]) -> bool:
        """Report what the runtime shows. Whether its session is the bound one, and not suspended."""
        ...

    def due(self) -> Optional[Message]:
        """The oldest mail that may be submitted now."""
        ...

    def unproved(self) -> list[Claim]: ...

    def record(self, message: Message, report: Submitted) -> bool:
        """`uncertain` is the claim. It is durable if this returns True, which it does only once."""
        ...

    def knock(self, message: Optional[Message]) -> None:
        """This mail waits for the turn to move on, so the agent's `wait` should end. None: none does."""
        ...


def submission(claim: Claim, wrapper: Callable[[Message], str] = wrap) -> RuntimeInput:
    message = claim.message
    key = uuid.uuid5(uuid.NAMESPACE_URL, f"runbus:{message.run_id}/{message.id}/{message.delivery}")
    return RuntimeInput(claim.session, str(key), f"{wrapper(message)}\n{HOW_TO_ANSWER}")


class _Flight:
    """An unproved submission. `active` is when the runtime was last seen not to be idle."""

    def __init__(self, now: float) -> None:
        self.began = self.active = self.next_look = now
        self.holds_back = True
        self.missed = False


class Bridge:
    def __init__(self, runtime: Runtime, desk: WakeQueue) -> None:
        self._runtime = runtime
        self._desk = desk
        self._flights: dict[str, _Flight] = {}
        self._knocked: Optional[Message] = None
        self._inherited: Optional[set[str]] = None

    def step(self) -> float:
        """Does what can be done now. Returns the seconds until the next step, unless mail comes first.

        Raises `Unsupported` if the runtime turns out to lack what is needed.
        """
        try:
            sight = self._runtime.look()
        except OSError:
            sight = None
        bound = self._desk.bind(sight)
        if sight is None:
            return 2 * _QUICK_SECONDS
        now = time.monotonic()
        claims = self._desk.unproved()
        if self._inherited is None:
            self._inherited = {claim.message.id for claim in claims}
        self._flights = {c.message.id: self._flights.get(c.message.id) or _Flight(now) for c in claims}
        if [claim for claim in claims if self._prove(claim, sight, now)]:
            return 0
        ahead = [c.message for c in claims if c.session == sight.session and self._flight(c).holds_back]
        due = self._desk.due() if bound else None
        if due and sight.accepting and not ahead:
            self._submit(Claim(due, sight.session))
            return 0
        # Only a runtime that takes mail while it is busy has a queue for it to wait in.
        queued = (m for m in ahead if sight.accepting and now - self._flights[m.id].began > _QUEUED_SECONDS)
        waiting = next(queued, due) if sight.presence == "busy" else None
        if waiting != self._knocked:
            self._desk.knock(waiting)
            self._knocked = waiting
        looks = (flight.next_look - now for flight in self._flights.values())
        return min([_QUICK_SECONDS if due else _IDLE_SECONDS, *looks])

    def _flight(self, claim: Claim) -> _Flight:
        return self._flights[claim.message.id]

    def _prove(self, claim: Claim, sight: RuntimeStatus, now: float) -> bool:
        flight = self._flight(claim)
        if sight.presence != "idle":
            flight.active = now
        elif now - flight.active > PATIENCE_SECONDS:
            flight.holds_back = False
        if now < flight.next_look:
            return False
        pause = min(_IDLE_SECONDS / 2, 0.02 + (now - flight.began) / 10)
        flight.next_look = now + (pause if flight.holds_back else 5 * _IDLE_SECONDS)
        texts = {submission(claim)}
        if claim.message.id in (self._inherited or ()):  # an upgrade may lie in between
            texts.add(submission(claim, wrap_as_first_released))
        try:
            proved = any(self._runtime.proves(each) for each in texts)
        except OSError:
            return False
        dropped = claim.session != sight.session or now - flight.active > _MISSED_SECONDS
        if dropped and not (proved or flight.missed):
            flight.missed = self._desk.record(claim.message, Submitted(claim.session, "missed"))
        return proved and self._desk.record(claim.message, Submitted(claim.session, "session-included"))

    def _submit(self, claim: Claim) -> None:
        if not self._desk.record(claim.message, Submitted(claim.session, "uncertain")):
            return
        try:
            self._runtime.submit(submission(claim))
        except Refusal as refusal:
            self._desk.record(claim.message, Submitted(claim.session, "failed", refusal.message[:500]))
        except OSError:
            pass  # it may have arrived, so only proof can move it on
        else:
            self._desk.record(claim.message, Submitted(claim.session, "adapter-submitted"))
