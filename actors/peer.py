"""The peer actor: one per peer hub. It owns that peer's retry schedule.

The queue itself is in the store, so a restart loses nothing. Each recipient has a backoff of its own, so
one whose inbox is full holds up nobody else.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

from ..rules.backoff import Backoff
from ..rules.federation import Outgoing, PeerAttempt
from ..rules.refusal import Refusal
from ..store.db import topics
from ..store.db.sql import Transaction
from ..store.federation import outbound
from .base import Actor, ActorMessage, Address, LoopTasks
from .context import ActorContext

_STORE_RETRY_SECONDS = 3
_MOST_OPEN_REQUESTS = 4


class _Pause(NamedTuple):
    until: float
    backoff: Backoff


class PeerClient(Protocol):
    async def deliver(self, outgoing: Outgoing) -> PeerAttempt:
        """Make one attempt, bounded in time, with requests to the peer's origin only. It does not raise."""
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
        self._due = self._skip_pauses = self._busy = False
        self._pauses: dict[str, _Pause] = {}
        self._timer = math.inf
        # Set when a commit may have withdrawn the right to send what is already claimed.
        self._claims_stale = threading.Event()
        self._listeners = [
            (topics.peer(origin), partial(address.tell, Flush())),
            (topics.FEDERATION, partial(address.tell, Flush(now=True))),
            (topics.FEDERATION, self._claims_stale.set),
            (topics.CREDENTIALS, self._claims_stale.set),
        ]
        for topic, listener in self._listeners:
            context.signals.listen(topic, listener)

    async def handle(self, message: ActorMessage[Any]) -> None:
        assert isinstance(message, Flush)
        self._due = True
        self._skip_pauses |= message.now
        if self._busy:
            return
        self._busy = True
        try:
            await self._drain()
            timer = min((pause.until for pause in self._pauses.values()), default=None)
        except Refusal:  # the store cannot write just now
            timer = time.monotonic() + _STORE_RETRY_SECONDS
        self._busy = False
        if timer is not None and timer < self._timer:
            self._timer = timer
            await self._tasks.sleep(timer - time.monotonic())
            if self._timer == timer:
                self._timer = math.inf
                self.address.tell(Flush())

    def release(self) -> None:
        for topic, listener in self._listeners:
            self._context.signals.forget(topic, listener)
        self._tasks.cancel_all()

    async def _drain(self) -> None:
        """Send until all that is left in the queue is for recipients in a backoff pause."""
        attempts: dict[int, PeerAttempt | None] = {}
        while True:
            if self._skip_pauses:
                self._pauses.clear()
            self._due = self._skip_pauses = False
            self._claims_stale.clear()
            paused = [name for name, pause in self._pauses.items() if pause.until > time.monotonic()]
            claimed = await self._context.write(partial(self._commit, attempts, paused))
            if not claimed:
                self._pauses = {name: self._pauses[name] for name in paused}
                if not self._due:
                    return
            attempts = await self._tasks.run(self._attempt(claimed))
            self._schedule(claimed, attempts)

    def _commit(
        self, attempts: dict[int, PeerAttempt | None], paused: list[str], tx: Transaction
    ) -> list[Outgoing]:
        """Record the last attempts and claim the next, in one commit."""
        outbound.record_attempts(tx, self._origin, attempts, paused)
        return outbound.claim(tx, self._origin, paused)

    def _schedule(self, claimed: list[Outgoing], attempts: dict[int, PeerAttempt | None]) -> None:
        """Pause each recipient whose attempt must be repeated, and end the backoff of the others tried."""
        tried = [(each, attempt) for each in claimed if (attempt := attempts[each.delivery])]
        before = {name: self._pauses.pop(name, None) for name in {each.recipient for each, _ in tried}}
        for each, attempt in tried:
            # The oldest, which runs out of time first, decides.
            if not attempt.is_final and each.recipient not in self._pauses:
                backoff = last.backoff if (last := before[each.recipient]) else Backoff(0.5, jitter=0.25)
                seconds = min(max(backoff.next(), attempt.pause), each.deadline - time.time())
                self._pauses[each.recipient] = _Pause(time.monotonic() + seconds, backoff)

    async def _attempt(self, claimed: list[Outgoing]) -> dict[int, PeerAttempt | None]:
        """Deliver, on the loop, in order for each sender and recipient. None means not tried."""
        attempts: dict[int, PeerAttempt | None] = {each.delivery: None for each in claimed}
        queues: dict[tuple[str, str], list[Outgoing]] = {}
        for each in claimed:
            queues.setdefault((each.message.agent, each.recipient), []).append(each)
        waiting = iter(queues.values())

        async def work() -> None:
            for each in chain.from_iterable(waiting):
                if self._claims_stale.is_set() or each.deadline <= time.time():
                    return
                attempt = attempts[each.delivery] = await self._client.deliver(each)
                if not attempt.is_final:
                    return

        await asyncio.gather(*(work() for _ in range(min(len(queues), _MOST_OPEN_REQUESTS))))
        return attempts
