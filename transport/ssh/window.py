"""Flow control for transfers, which share each link, and the controller's time, with mail."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from ...rules.link.transfer import PIECE_BYTES

R = TypeVar("R")

_LEAST_BYTES = 32 * 1024  # one SSH packet
_FRAME_BYTES = 4096  # left in a piece's packets for its frame's line. A whole page keeps writes aligned
_FIRST_BYTES = 256 * 1024
_MOST_BYTES = 1792 * 1024  # sshd's own window is 2 MiB, and mail must find room in it

# How long pieces may queue: this many seconds, or this share of the round trip if that is more.
_QUEUE_SECONDS, _QUEUE_SHARE = 0.004, 1 / 3
# A busy machine delays answers too. So only a wait this long takes the window below its first size.
_SLOW_LINK_SECONDS = 0.02
# After this long with no mail, pieces may always queue for that long, since larger ones cost less CPU.
_QUIET_SECONDS = 0.1

_STEP_SECONDS = 0.003  # about the longest gap between two frames of one message's way
_PAUSE_SECONDS, _RUN_SECONDS = 0.02, 0.02


class MailActivity:
    """When any link last carried something other than a transfer."""

    def __init__(self) -> None:
        self._last = -math.inf
        self._run_until = -math.inf

    def note(self) -> None:
        self._last = monotonic()

    def is_quiet(self) -> bool:
        return monotonic() - self._last > _QUIET_SECONDS

    async def give_way(self) -> None:
        """Wait while mail is moving. Under mail that never stops, transfers keep half of the time."""
        began = now = monotonic()
        while now >= self._run_until and (left := self._last + _STEP_SECONDS - now) > 0:
            if now - began >= _PAUSE_SECONDS:
                self._run_until = now + _RUN_SECONDS
                return
            await asyncio.sleep(max(left, 0.001))
            now = monotonic()


class Window:
    """Bounds the bytes that are under way in one direction of a link. Transfers take turns in it.

    Mail queues behind those bytes. So the window grows only while pieces are answered about as quickly as on
    an empty link, and shrinks when they take longer.
    """

    def __init__(self, mail: MailActivity) -> None:
        self._mail = mail
        self._size = float(_FIRST_BYTES)
        self._under_way = 0
        self._round_trip = math.inf
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @property
    def piece_bytes(self) -> int:
        """How long the next piece should be: a few fit in the window, and each fills whole SSH packets."""
        packets = max(1, int(self._size / 3) // _LEAST_BYTES)
        return min(PIECE_BYTES, packets * _LEAST_BYTES) - _FRAME_BYTES

    async def send(
        self, length: int, begin: Callable[[], asyncio.Future[R]], *, urgent: bool = False
    ) -> asyncio.Future[R]:
        """Call `begin` once there is room for `length` bytes, and return its answer to come.

        Unless it is `urgent`, as a small file is, it also gives way to mail.
        """
        async with self._turn:
            while self._under_way and self._under_way + length > self._size:
                self._freed.clear()
                await self._freed.wait()
            if not urgent:
                await self._mail.give_way()
            answer = begin()
            self._under_way += length
            answer.add_done_callback(partial(self._answered, length, self._under_way, monotonic()))
            return answer

    def _answered(self, length: int, under_way: int, began: float, answer: asyncio.Future[Any]) -> None:
        self._under_way -= length
        self._freed.set()
        if answer.cancelled() or answer.exception():
            return
        took = max(monotonic() - began, 1e-6)
        # A piece that was alone at the least size measures the link afresh, in case its route has changed.
        is_alone = self._size == _LEAST_BYTES and under_way == length
        self._round_trip = took if is_alone else min(self._round_trip, took)
        is_strict = self._size > _FIRST_BYTES and not self._mail.is_quiet()
        seconds = _QUEUE_SECONDS if is_strict else _SLOW_LINK_SECONDS
        allowed = self._round_trip + max(seconds, _QUEUE_SHARE * self._round_trip)
        change = length * min(1, max(-0.5, allowed / took - 1))
        self._size = min(_MOST_BYTES, max(_LEAST_BYTES, self._size + change))
