"""The peer actor: one per peer hub. It owns that peer's retry schedule.

The queue itself is in the store, so a restart loses nothing.
"""

import asyncio
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from ..rules.federation import Attempt, Outgoing
from ..rules.refusal import Refusal
from ..store import outbound, topics
from ..store.sql import Transaction
from .base import Actor, Address, Errands, Message
from .surroundings import LONGEST_PAUSE, Surroundings

_FIRST_PAUSE = 0.5


class PeerClient(Protocol):
    async def deliver(self, outgoing: Outgoing) -> Attempt:
        """One attempt, bounded in time, with requests to the peer's origin only. It does not raise."""
        ...


@dataclass(frozen=True)
class Flush(Message[None]):
    """There may be mail to send. With `now`, a pause is cut short."""

    now: bool = False


class PeerActor(Actor):
    def __init__(
        self,
        address: Address,
        died: Callable[[], None],
        origin: str,
        client: PeerClient,
        around: Surroundings,
        errands: Errands,
    ) -> None:
        super().__init__(address, died)
        self._origin, self._client, self._around, self._errands = origin, client, around, errands
        self._due = self._busy = False
        self._pause = 0.0
        self._timer: object | None = None
        # Set when a commit may have withdrawn the right to send what is already claimed.
        self._doubtful = threading.Event()
        self._listeners = [
            (topics.peer(origin), partial(address.tell, Flush())),
            (topics.FEDERATION, partial(address.tell, Flush(now=True))),
            (topics.FEDERATION, self._doubtful.set),
            (topics.CREDENTIALS, self._doubtful.set),
        ]
        for topic, listener in self._listeners:
            around.signals.listen(topic, listener)

    async def handle(self, message: Message[Any]) -> None:
        assert isinstance(message, Flush)
        self._due = True
        if message.now:
            self._timer = None
        if not self._busy and not self._timer:
            await self._work()

    def release(self) -> None:
        for topic, listener in self._listeners:
            self._around.signals.forget(topic, listener)
        self._errands.cancel_all()

    async def _work(self) -> None:
        self._busy = True
        try:
            rest = await self._drain()
        except Refusal:  # the store cannot write just now
            rest = LONGEST_PAUSE / 10
        self._busy = False
        if rest:
            timer = self._timer = object()
            await self._errands.sleep(rest)
            if self._timer is timer:
                await self.handle(Flush(now=True))

    async def _drain(self) -> float:
        """Returns how long to rest before the next try, or 0 once the queue is empty."""
        attempts: dict[int, Attempt | None] = {}
        while True:
            failed = [
                each for each in attempts.values() if each and each.result in ("unreachable", "uncertain")
            ]
            self._due = False
            self._doubtful.clear()
            claimed, left = await self._around.write(partial(self._turn, attempts, not failed))
            if failed:
                self._pause = min(max(self._pause * 2, _FIRST_PAUSE), LONGEST_PAUSE)
                rest = max(self._pause * random.uniform(0.75, 1), *(each.pause for each in failed))
                return max(min(rest, left), 0.01)
            if attempts:
                self._pause = 0
            if not claimed and not self._due:
                return 0
            attempts = await self._errands.run(self._attempt(claimed))

    def _turn(
        self, attempts: dict[int, Attempt | None], more: bool, tx: Transaction
    ) -> tuple[list[Outgoing], float]:
        """One commit records the last attempts and claims the next."""
        outbound.settle(tx, self._origin, attempts)
        claimed = outbound.claim(tx, self._origin) if more else []
        return claimed, outbound.seconds_left(tx, self._origin)

    async def _attempt(self, claimed: list[Outgoing]) -> dict[int, Attempt | None]:
        """On the loop. One sender's mail to one recipient goes in order; None means not tried."""
        attempts: dict[int, Attempt | None] = {each.delivery: None for each in claimed}
        lanes: dict[tuple[str, str], list[Outgoing]] = {}
        for each in claimed:
            lanes.setdefault((each.message.agent, each.recipient), []).append(each)

        async def follow(lane: list[Outgoing]) -> None:
            for each in lane:
                if self._doubtful.is_set():
                    return
                attempt = attempts[each.delivery] = await self._client.deliver(each)
                if attempt.result in ("unreachable", "uncertain"):
                    return

        await asyncio.gather(*map(follow, lanes.values()))
        return attempts
