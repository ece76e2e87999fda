"""Tells whoever waits that a commit touched their topic. This is why nothing polls."""

import asyncio
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from typing import TypeVar

from .base import call_on

T = TypeVar("T")
Listener = Callable[[], object]


class Signals:
    """Listeners run on the store's thread, so they only pass the word on."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._listeners: dict[str, set[Listener]] = {}

    def listen(self, topic: str, listener: Listener) -> None:
        with self._lock:
            self._listeners.setdefault(topic, set()).add(listener)

    def forget(self, topic: str, listener: Listener) -> None:
        with self._lock:
            listeners = self._listeners.get(topic, set())
            listeners.discard(listener)
            if not listeners:
                self._listeners.pop(topic, None)

    def publish(self, topics: Iterable[str]) -> None:
        with self._lock:
            listeners = {each for topic in topics for each in self._listeners.get(topic, ())}
        for listener in listeners:
            listener()

    def close(self) -> None:
        """Ends every wait, so that the controller can stop."""
        self.closed = True
        self.publish(list(self._listeners))

    @contextmanager
    def watch(self, *topics: str) -> Generator[asyncio.Event]:
        """An event that each commit on these topics sets. Clear it before reading the store."""
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def listener() -> None:
            call_on(loop, changed.set)

        for topic in topics:
            self.listen(topic, listener)
        try:
            yield changed
        finally:
            for topic in topics:
                self.forget(topic, listener)

    async def until(self, look: Callable[[], T], seconds: float, *topics: str) -> T:
        """Look again after each commit on these topics, until the result is true or the time is up."""
        if seconds <= 0:
            return look()
        deadline = asyncio.get_running_loop().time() + seconds
        with self.watch(*topics) as changed:
            while not (found := look()) and not self.closed:
                try:
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()
                except TimeoutError:
                    break
                changed.clear()
            return found
