"""Notification of commits, by topic, so that whoever waits on the store need not poll."""

import asyncio
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from ..store.db.sql import Transaction
from .base import Reply, call_on

K = TypeVar("K")
T = TypeVar("T")
Listener = Callable[[], object]


async def set_within(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Memo(Generic[K, T]):
    """Caches the results of `look` until a commit on one of the topics. A refusal is not cached.

    Topics are published before a write is answered, so whoever has that answer finds nothing stale.
    """

    def __init__(self, look: Callable[[K], T], signals: "Signals", *topics: str) -> None:
        self._look = look
        self._known: dict[K, T] = {}
        for topic in topics:
            signals.listen(topic, self._forget, first=True)

    def __call__(self, key: K) -> T:
        known = self._known  # a look that races with a commit fills the dictionary that was dropped
        if key not in known:
            known[key] = self._look(key)
        return known[key]

    def _forget(self) -> None:
        self._known = {}


class Signals:
    """The listeners of each topic. They run on the store's thread, so they must be quick and never block.

    `standing` holds, by topic, a write that is to join the next commit on that topic and so share its sync.
    Either the store pops it, and then answers it, or its owner does.
    """

    def __init__(self) -> None:
        self.closed = False
        self.standing: dict[str, tuple[Callable[[Transaction], Any], Reply[Any]]] = {}
        self._first: set[Listener] = set()
        self._lock = threading.Lock()
        self._listeners: dict[str, set[Listener]] = {}

    def listen(self, topic: str, listener: Listener, *, first: bool = False) -> None:
        """Call `listener` after each commit on the topic. Those that are `first` run before all others."""
        with self._lock:
            if first:
                self._first.add(listener)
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
        for listener in (*listeners & self._first, *listeners - self._first):
            listener()

    def close(self) -> None:
        """End every wait, so that the controller can stop."""
        self.closed = True
        self.publish(list(self._listeners))

    @contextmanager
    def watch(self, *topics: str) -> Generator[asyncio.Event]:
        """Yield an event that each commit on these topics sets. Clear it before reading the store."""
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
        """Call `look` now and after each commit on these topics, until its result is true or time is up."""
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
