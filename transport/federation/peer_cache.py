"""What was learnt from a peer: kept for a while, in bounded room, and asked for once however many wait."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_BETWEEN_DOUBTS = 10  # seconds


class Findings(Generic[T]):
    """A failure is not kept, and displaces nothing."""

    def __init__(
        self, look: Callable[[str], Coroutine[Any, Any, T]], *, seconds: float = 600, most: int = 1024
    ) -> None:
        self._look, self._seconds, self._most = look, seconds, most
        self._known: dict[str, tuple[T, float]] = {}
        self._looking: dict[str, asyncio.Task[T]] = {}
        self._certain_until: dict[str, float] = {}

    def __contains__(self, name: str) -> bool:
        """Whether asking costs no new look."""
        return self._is_fresh(name) or name in self._looking

    async def __call__(self, name: str) -> T:
        return self._known[name][0] if self._is_fresh(name) else await self._afresh(name)

    def last(self, name: str) -> T | None:
        """However old."""
        return self._known[name][0] if name in self._known else None

    async def doubt(self, name: str) -> T:
        """Look again, unless another doubt did so a moment ago."""
        if name not in self._looking:
            if self._certain_until.get(name, 0) > time.monotonic():
                return await self(name)
            self._certain_until[name] = time.monotonic() + _BETWEEN_DOUBTS
        return await self._afresh(name)

    def forget(self, name: str) -> None:
        self._known.pop(name, None)
        self._certain_until.pop(name, None)

    def _is_fresh(self, name: str) -> bool:
        return name in self._known and self._known[name][1] > time.monotonic()

    def _afresh(self, name: str) -> asyncio.Future[T]:
        if name not in self._looking:
            self._looking[name] = asyncio.create_task(self._find(name))
        return asyncio.shield(self._looking[name])

    async def _find(self, name: str) -> T:
        try:
            found = await self._look(name)
        finally:
            del self._looking[name]
        self._known.pop(name, None)  # the oldest stay first
        self._known[name] = found, time.monotonic() + self._seconds
        if len(self._known) > self._most:
            self.forget(next(iter(self._known)))
        return found
