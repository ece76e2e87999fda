"""A bounded, expiring cache of look-ups at a peer. Concurrent callers share one request."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_MIN_REFRESH_SECONDS = 10


class PeerCache(Generic[T]):
    """Caches the results of `look_up` by name. A failure is not cached, and evicts nothing."""

    def __init__(
        self, look_up: Callable[[str], Coroutine[Any, Any, T]], *, seconds: float = 600, size: int = 1024
    ) -> None:
        self._look_up, self._seconds, self._size = look_up, seconds, size
        self._cached: dict[str, tuple[T, float]] = {}
        self._pending: dict[str, asyncio.Task[T]] = {}
        self._next_refresh: dict[str, float] = {}

    def __contains__(self, name: str) -> bool:
        """Whether `name` is cached or being fetched, so that asking for it makes no new request."""
        return self._is_fresh(name) or name in self._pending

    async def __call__(self, name: str) -> T:
        return self._cached[name][0] if self._is_fresh(name) else await self._fetch(name)

    def last(self, name: str) -> T | None:
        """Return the cached value, even if it has expired."""
        return self._cached[name][0] if name in self._cached else None

    async def refresh(self, name: str) -> T:
        """Fetch the value again, unless it was refreshed a moment ago."""
        if name not in self._pending:
            if self._next_refresh.get(name, 0) > time.monotonic():
                return await self(name)
            self._next_refresh[name] = time.monotonic() + _MIN_REFRESH_SECONDS
        return await self._fetch(name)

    def forget(self, name: str) -> None:
        self._cached.pop(name, None)
        self._next_refresh.pop(name, None)

    def _is_fresh(self, name: str) -> bool:
        return name in self._cached and self._cached[name][1] > time.monotonic()

    def _fetch(self, name: str) -> asyncio.Future[T]:
        if name not in self._pending:
            self._pending[name] = asyncio.create_task(self._find(name))
        return asyncio.shield(self._pending[name])

    async def _find(self, name: str) -> T:
        try:
            found = await self._look_up(name)
        finally:
            del self._pending[name]
        self._cached.pop(name, None)  # the oldest stay first
        self._cached[name] = found, time.monotonic() + self._seconds
        if len(self._cached) > self._size:
            self.forget(next(iter(self._cached)))
        return found
