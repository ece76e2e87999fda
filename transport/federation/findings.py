"""What was learnt from a peer: kept for a while, in bounded room, and asked for once however many wait."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_BETWEEN_DOUBTS = 10  # seconds


@dataclass(frozen=True)
class _Finding(Generic[T]):
    task: asyncio.Task[T]
    expires: float
    certain_until: float


class Findings(Generic[T]):
    """A failure is not kept."""

    def __init__(
        self, look: Callable[[str], Coroutine[Any, Any, T]], *, seconds: float = 600, most: int = 1024
    ) -> None:
        self._look, self._seconds, self._most = look, seconds, most
        self._known: dict[str, _Finding[T]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._known and self._known[name].expires > time.monotonic()

    async def __call__(self, name: str) -> T:
        if name not in self:
            self._begin(name, 0)
        return await asyncio.shield(self._known[name].task)

    def doubt(self, name: str) -> None:
        """Look again, unless the last look was itself for a doubt, a moment ago."""
        if name in self and self._known[name].certain_until < time.monotonic():
            self._begin(name, time.monotonic() + _BETWEEN_DOUBTS)

    def forget(self, name: str) -> None:
        self._known.pop(name, None)

    def _begin(self, name: str, certain_until: float) -> None:
        self.forget(name)  # the oldest stay first
        task = asyncio.create_task(self._look(name))
        task.add_done_callback(partial(self._settle, name))
        self._known[name] = _Finding(task, time.monotonic() + self._seconds, certain_until)

    def _settle(self, name: str, task: asyncio.Task[T]) -> None:
        if task.cancelled() or task.exception():
            self.forget(name)
        elif len(self._known) > self._most:
            self.forget(next(iter(self._known)))
