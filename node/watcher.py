"""Answers one of the controller's open `Watch` requests as soon as a spool has changed."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Optional

from ..rules.link.space import low_space
from ..rules.link.wire import (
    HEARTBEAT_SECONDS,
    RESCAN_SECONDS,
    Ahead,
    Exchange,
    Exchanged,
    Refill,
    Watch,
    Watched,
)
from ..rules.refusal import Refusal
from .disk import remove
from .exchange import Exchanger, require_spool
from .fence import CHALLENGE, Fence, Fenced
from .layout import Spool
from .marks import Marker
from .notify_fifo import NotifyFifo, notify, notify_tools
from .relays import relays_of

Reply = Callable[[Watched], None]


class Watcher:
    """Serves exchanges, and finds the spools that need one.

    A notification or a rescan puts an agent in `_to_check`. It stays there until its spool has been checked
    with no exchange under way, so no change is missed, and each notification is reported once at most.
    An agent that an answer has named is sure to get an exchange, so until then only a rescan or new outbox
    items name it again.
    """

    def __init__(self, fence: Fence, marker: Marker) -> None:
        self._fence = fence
        self._marker = marker
        self._fifo = NotifyFifo(fence.fifo)
        self._exchangers: dict[str, Exchanger] = {}
        self._rescanned: set[str] = set()
        self._to_check: set[str] = set()
        self._named: set[str] = set()
        self._watches: deque[tuple[float, Reply]] = deque()  # with when each ends; only `listen` takes one
        self._low_space = low_space(fence.home)
        self._reported_low = False
        self._challenges: list[str] = []  # each goes out in an answer, and is met when a watch repeats it

    def exchange(self, op: Exchange) -> Exchanged:
        self._fence.check()
        self._marker.advance(op.clock)
        self._named.discard(op.agent)
        exchanger = self._exchanger(op.agent)
        try:
            with exchanger.lock:
                self._rescanned.add(op.agent)
                exchanged = exchanger.exchange(op)
                if exchanged.process.job:
                    relays_of(self._fence).follow(exchanger.spool, exchanged.process.state != "exited")
                return exchanged
        finally:
            if op.agent in self._to_check:
                self._fifo.wake()

    def refill(self, op: Refill) -> list[str]:
        self._fence.check()
        exchanger = self._exchanger(op.agent)
        with exchanger.lock:
            return exchanger.refill(op)

    def watch(self, op: Watch, reply: Reply) -> None:
        self._watches.append((time.monotonic() + HEARTBEAT_SECONDS, reply))
        for challenge in filter(_is_challenge, op.met):
            with suppress(OSError):
                remove(f"{self._fence.staging}/{challenge}")
        if self._to_check or self._challenges:
            self._fifo.wake()

    def listen(self) -> NoReturn:
        """Wait for notifications, rescan, and answer watches, until `Fenced` is raised."""
        rescan = time.monotonic() + RESCAN_SECONDS
        touched = time.monotonic()
        while True:
            self._read_fifo(rescan - time.monotonic())
            now = time.monotonic()
            if now >= rescan:
                rescan = now + RESCAN_SECONDS
                self._check_folder()
                self._rescan()
                self._low_space = low_space(self._fence.home)
            if now >= touched + HEARTBEAT_SECONDS:
                touched = now
                self._fence.mark_up()
            if self._watches:
                self._look()

    def close(self) -> None:
        """Tell waiting tools that the link is down."""
        with suppress(OSError):
            self._fence.mark_down()
        for agent in self._rescanned.copy():
            notify_tools(self._exchangers[agent].spool)

    def _read_fifo(self, seconds: float) -> None:
        for word in self._fifo.wait(seconds).decode(errors="replace").split():
            if _is_challenge(word):
                self._challenges.append(word)
            else:
                self._to_check.add(word)

    def _check_folder(self) -> None:
        """Raise `Fenced` if the node's folder was replaced by a copy, whose FIFO nobody reads."""
        self._fence.check()
        if notify(self._fence.fifo) is False:
            raise Fenced
        with suppress(OSError):
            self._marker.sync()

    def _rescan(self) -> None:
        self._named.clear()
        self._to_check.update(self._rescanned.copy())

    def _look(self) -> None:
        """Answer the oldest watch, if there is news or its time is up.

        Only one spool's items go ahead, so an answer fits in a frame and waits for one sync at most.
        """
        changed = [agent for agent in sorted(self._to_check) if self._has_changed(agent)]
        ahead = next(filter(None, map(self._ahead, changed)), None)
        agents = [each for each in changed if each not in self._named or (ahead and ahead.agent == each)]
        is_low, (ends, reply) = self._low_space is not None, self._watches[0]
        if (
            agents
            or self._challenges
            or is_low != self._reported_low
            or time.monotonic() >= ends - RESCAN_SECONDS
        ):
            self._watches.popleft()
            self._named.update(agents)
            challenges, self._challenges, self._reported_low = self._challenges, [], is_low
            reply(Watched(agents, self._low_space, ahead, challenges))

    def _ahead(self, agent: str) -> Optional[Ahead]:
        self._fence.check()
        exchanger = self._exchangers[agent]
        if not exchanger.lock.acquire(blocking=False):
            return None
        try:
            return exchanger.ahead()
        except (OSError, Refusal):  # the exchange reports it
            return None
        finally:
            exchanger.lock.release()

    def _has_changed(self, agent: str) -> bool:
        try:
            exchanger = self._exchanger(agent)
        except (OSError, Refusal):
            self._to_check.discard(agent)
            return False
        if not exchanger.lock.acquire(blocking=False):
            return False
        try:
            self._to_check.discard(agent)
            # Asked first, because a send can land up to the moment of sealing.
            finished = exchanger.is_finished()
            changed = exchanger.has_changed()
            if finished and not changed:
                self._rescanned.discard(agent)
            return changed
        finally:
            exchanger.lock.release()

    def _exchanger(self, agent: str) -> Exchanger:
        known = self._exchangers.get(agent)
        if known:
            return known
        spool = Spool.of(self._fence.home, agent)
        require_spool(spool)
        return self._exchangers.setdefault(agent, Exchanger(spool, self._fence.staging))


def _is_challenge(word: str) -> bool:
    return word.startswith(CHALLENGE) and word[1:].isalnum()
