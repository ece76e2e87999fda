"""Answers the controller's open `Watch` request as soon as a spool has changed."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import NoReturn, Optional

from ..rules.link.space import low_space
from ..rules.link.wire import HEARTBEAT_SECONDS, RESCAN_SECONDS, Exchange, Exchanged, Refill, Watched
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
    """

    def __init__(self, fence: Fence, marker: Marker) -> None:
        self._fence = fence
        self._marker = marker
        self._fifo = NotifyFifo(fence.fifo)
        self._lock = Lock()
        self._exchangers: dict[str, Exchanger] = {}
        self._rescanned: set[str] = set()
        self._to_check: set[str] = set()
        self._watch: Optional[Reply] = None
        self._watch_ends = 0.0
        self._low_space = low_space(fence.home)
        self._reported_low = False
        # A challenge is met when the controller follows an answer, given after it came, with a new watch.
        self._challenges: list[str] = []
        self._challenges_under_way: list[str] = []

    def exchange(self, op: Exchange) -> Exchanged:
        self._fence.check()
        self._marker.advance(op.clock)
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

    def watch(self, reply: Reply) -> None:
        with self._lock:
            earlier, self._watch = self._watch, reply
            self._watch_ends = time.monotonic() + HEARTBEAT_SECONDS
            met, self._challenges_under_way = self._challenges_under_way, []
        for challenge in met:
            with suppress(OSError):
                remove(f"{self._fence.staging}/{challenge}")
        if earlier:
            earlier(Watched([], self._low_space))
        if self._to_check or self._challenges:
            self._fifo.wake()

    def listen(self) -> NoReturn:
        """Wait for notifications, rescan, and answer the watch, until `Fenced` is raised."""
        rescan = time.monotonic() + RESCAN_SECONDS
        touched = time.monotonic()
        while True:
            self._read_fifo(rescan - time.monotonic())
            now = time.monotonic()
            if now >= rescan:
                rescan = now + RESCAN_SECONDS
                self._check_folder()
                self._to_check.update(self._rescanned.copy())
                self._low_space = low_space(self._fence.home)
            if now >= touched + HEARTBEAT_SECONDS:
                touched = now
                self._fence.mark_up()
            if self._watch:
                self._answer([agent for agent in sorted(self._to_check) if self._has_changed(agent)])

    def close(self) -> None:
        """Tell waiting tools that the link is down."""
        with suppress(OSError):
            self._fence.mark_down()
        for agent in self._rescanned.copy():
            notify_tools(self._exchangers[agent].spool)

    def _read_fifo(self, seconds: float) -> None:
        for word in self._fifo.wait(seconds).decode(errors="replace").split():
            if word.startswith(CHALLENGE) and word[1:].isalnum():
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

    def _answer(self, agents: list[str]) -> None:
        is_low = self._low_space is not None
        with self._lock:
            if (
                not (agents or self._challenges)
                and is_low == self._reported_low
                and time.monotonic() < self._watch_ends - RESCAN_SECONDS
            ):
                return
            reply, self._watch = self._watch, None
            self._challenges_under_way, self._challenges = self._challenges, []
        if reply:
            self._reported_low = is_low
            reply(Watched(agents, self._low_space))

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
