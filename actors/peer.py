"""The peer actor: one per peer hub. It owns that peer's retry schedule.

The queue itself is in the store, so a restart loses nothing. Each recipient has a backoff of its own, so
one whose inbox is full holds up nobody else.
"""

import asyncio
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

from ..rules.federation import Outgoing, PeerAttempt
from ..rules.refusal import Refusal
from ..store.db import topics
from ..store.db.sql import Transaction
from ..store.federation import outbound
from .base import Actor, ActorMessage, Address, LoopTasks
from .context import LONGEST_PAUSE, ActorContext

_FIRST_PAUSE = 0.5
_AT_ONCE = 4  # requests to one peer


class _Rest(NamedTuple):
    until: float
    pause: float


class PeerClient(Protocol):
    async def deliver(self, outgoing: Outgoing) -> PeerAttempt:
        """One attempt, bounded in time, with requests to the peer's origin only. It does not raise."""
        ...


@dataclass(frozen=True)
class Flush(ActorMessage[None]):
    """There may be mail to send. With `now`, a pause is cut short."""

    now: bool = False


class PeerActor(Actor):
    def __init__(
        self,
        address: Address,
        died: Callable[[], None],
        origin: str,
        client: PeerClient,
        context: ActorContext,
        tasks: LoopTasks,
    ) -> None:
        super().__init__(address, died)
        self._origin, self._client, self._context, self._tasks = origin, client, context, tasks
        self._due = self._at_once = self._busy = False
        self._rests: dict[str, _Rest] = {}
        self._alarm = math.inf
        # Set when a commit may have withdrawn the right to send what is already claimed.
        self._doubtful = threading.Event()
        self._listeners = [
            (topics.peer(origin), partial(address.tell, Flush())),
            (topics.FEDERATION, partial(address.tell, Flush(now=True))),
            (topics.FEDERATION, self._doubtful.set),
            (topics.CREDENTIALS, self._doubtful.set),
        ]
        for topic, listener in self._listeners:
            context.signals.listen(topic, listener)

    async def handle(self, message: ActorMessage[Any]) -> None:
        assert isinstance(message, Flush)
        self._due = True
        self._at_once |= message.now
        if self._busy:
            return
        self._busy = True
        try:
            await self._drain()
            alarm = min((rest.until for rest in self._rests.values()), default=None)
        except Refusal:  # the store cannot write just now
            alarm = time.monotonic() + LONGEST_PAUSE / 10
        self._busy = False
        if alarm is not None and alarm < self._alarm:
            self._alarm = alarm
            await self._tasks.sleep(alarm - time.monotonic())
            if self._alarm == alarm:
                self._alarm = math.inf
                self.address.tell(Flush())

    def release(self) -> None:
        for topic, listener in self._listeners:
            self._context.signals.forget(topic, listener)
        self._tasks.cancel_all()

    async def _drain(self) -> None:
        """Until all that is left in the queue is for recipients who rest."""
        attempts: dict[int, PeerAttempt | None] = {}
        while True:
            if self._at_once:
                self._rests.clear()
            self._due = self._at_once = False
            self._doubtful.clear()
            resting = [name for name, rest in self._rests.items() if rest.until > time.monotonic()]
            claimed = await self._context.write(partial(self._turn, attempts, resting))
            if not claimed:
                self._rests = {name: self._rests[name] for name in resting}
                if not self._due:
                    return
            attempts = await self._tasks.run(self._attempt(claimed))
            self._schedule(claimed, attempts)

    def _turn(
        self, attempts: dict[int, PeerAttempt | None], resting: list[str], tx: Transaction
    ) -> list[Outgoing]:
        """One commit records the last attempts and claims the next."""
        outbound.settle(tx, self._origin, attempts, resting)
        return outbound.claim(tx, self._origin, resting)

    def _schedule(self, claimed: list[Outgoing], attempts: dict[int, PeerAttempt | None]) -> None:
        tried = [(each, attempt) for each in claimed if (attempt := attempts[each.delivery])]
        before = {
            each.recipient: self._rests.pop(each.recipient)
            for each, _ in tried
            if each.recipient in self._rests
        }
        for each, attempt in reversed(tried):  # the oldest, which runs out of time first, decides
            if not attempt.is_final:
                last = before.get(each.recipient)
                pause = min(last.pause * 2, LONGEST_PAUSE) if last else _FIRST_PAUSE
                seconds = min(
                    max(pause * random.uniform(0.75, 1), attempt.pause), each.deadline - time.time()
                )
                self._rests[each.recipient] = _Rest(time.monotonic() + seconds, pause)

    async def _attempt(self, claimed: list[Outgoing]) -> dict[int, PeerAttempt | None]:
        """On the loop. One sender's mail to one recipient goes in order; None means not tried."""
        attempts: dict[int, PeerAttempt | None] = {each.delivery: None for each in claimed}
        lanes: dict[tuple[str, str], list[Outgoing]] = {}
        for each in claimed:
            lanes.setdefault((each.message.agent, each.recipient), []).append(each)
        waiting = iter(lanes.values())

        async def follow() -> None:
            for each in chain.from_iterable(waiting):
                if self._doubtful.is_set() or each.deadline <= time.time():
                    return
                attempt = attempts[each.delivery] = await self._client.deliver(each)
                if not attempt.is_final:
                    return

        await asyncio.gather(*(follow() for _ in range(min(len(lanes), _AT_ONCE))))
        return attempts
