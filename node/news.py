"""Answers the controller's open watch as soon as a spool has news."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import NoReturn, Optional

from ..rules.refusal import Refusal
from ..rules.space import low_space
from ..rules.wire import HEARTBEAT_SECONDS, RESCAN_SECONDS, Exchange, Exchanged, Watched
from .bell import Bell, ring_tools
from .exchange import Exchanger, require
from .fence import Fence
from .layout import Spool

Reply = Callable[[Watched], None]


class News:
    """A ring or a rescan makes an agent a suspect. It stays one until its spool has been looked at with no
    exchange under way, so news cannot slip past in a race, and each ring is reported once at most."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._bell = Bell(fence.bell)
        self._lock = Lock()
        self._exchangers: dict[str, Exchanger] = {}
        self._rescanned: set[str] = set()
        self._suspects: set[str] = set()
        self._watch: Optional[Reply] = None
        self._watch_ends = 0.0
        self._low_space: Optional[int] = None
        self._said_low = False

    def exchange(self, op: Exchange) -> Exchanged:
        self._fence.check()
        exchanger = self._exchanger(op.agent)
        try:
            with exchanger.lock:
                self._rescanned.add(op.agent)
                return exchanger.exchange(op)
        finally:
            if op.agent in self._suspects:
                self._bell.wake()

    def watch(self, reply: Reply) -> None:
        with self._lock:
            earlier, self._watch = self._watch, reply
            self._watch_ends = time.monotonic() + HEARTBEAT_SECONDS
        if earlier:
            earlier(Watched([], self._low_space))
        if self._suspects:
            self._bell.wake()

    def listen(self) -> NoReturn:
        """Runs on a thread of its own, until it raises `Fenced`."""
        rescan = time.monotonic() + RESCAN_SECONDS
        marked = time.monotonic()
        while True:
            rung = self._bell.wait(rescan - time.monotonic())
            self._suspects.update(rung.decode(errors="replace").split())
            now = time.monotonic()
            if now >= rescan:
                rescan = now + RESCAN_SECONDS
                self._fence.check()
                self._suspects.update(self._rescanned.copy())
                self._low_space = low_space(self._fence.home)
            if now >= marked + HEARTBEAT_SECONDS:
                marked = now
                self._fence.mark_up()
            if self._watch:
                self._answer([agent for agent in sorted(self._suspects) if self._has_news(agent)])

    def close(self) -> None:
        """Tell waiting tools that the link is down."""
        with suppress(OSError):
            self._fence.mark_down()
        for agent in self._rescanned.copy():
            ring_tools(self._exchangers[agent].spool)

    def _answer(self, agents: list[str]) -> None:
        is_low = self._low_space is not None
        with self._lock:
            if (
                not agents
                and is_low == self._said_low
                and time.monotonic() < self._watch_ends - RESCAN_SECONDS
            ):
                return
            reply, self._watch = self._watch, None
        if reply:
            self._said_low = is_low
            reply(Watched(agents, self._low_space))

    def _has_news(self, agent: str) -> bool:
        try:
            exchanger = self._exchanger(agent)
        except (OSError, Refusal):
            self._suspects.discard(agent)
            return False
        if not exchanger.lock.acquire(blocking=False):
            return False
        try:
            self._suspects.discard(agent)
            # Asked first, because a send can land up to the moment of sealing.
            finished = exchanger.is_finished()
            news = exchanger.has_news()
            if finished and not news:
                self._rescanned.discard(agent)
            return news
        finally:
            exchanger.lock.release()

    def _exchanger(self, agent: str) -> Exchanger:
        known = self._exchangers.get(agent)
        if known:
            return known
        spool = Spool.of(self._fence.home, agent)
        require(spool)
        return self._exchangers.setdefault(agent, Exchanger(spool, self._fence.staging))
