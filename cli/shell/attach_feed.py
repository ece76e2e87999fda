"""The live feed of `attach`: one thread follows events, and another refreshes the status bar's summary."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Queue

from ...client import Client
from ...client.channel import Unreachable
from ...rules.records import Event, Status
from ...rules.refusal import Refusal
from ...rules.roster import Agent
from ..ui import approval_view
from ..ui.event_view import EventLines
from ..ui.output import Paint, Part
from ..ui.words import clock

_BACKLOG = 500
_RETRY_SECONDS = 0.5
_MIN_REFRESH_SECONDS, _MAX_REFRESH_SECONDS = 1, 30


@dataclass(frozen=True)
class FeedItem:
    """One line of the feed. It has no event if it is about the feed itself, such as a reconnection."""

    line: list[Part]
    event: Event | None = None


@dataclass(frozen=True)
class HubSummary:
    status: Status
    agents: list[Agent]
    unread: int


class Feed:
    """Queues the feed's lines while a command has the terminal. When the queue is full, it stops reading."""

    def __init__(self) -> None:
        self.notify: Callable[[], object] = lambda: None
        self.problem: str | None = None
        self.summary: HubSummary | None = None
        self._items = Queue[FeedItem](_BACKLOG)
        self._stale = threading.Event()
        self._client = Client()
        self._cursor = self._client.last_event()
        self._lines = EventLines(self._client)
        for work in (self._follow, self._refresh_summary):
            threading.Thread(target=work, daemon=True).start()

    def take(self) -> list[FeedItem]:
        return [self._items.get() for _ in range(self._items.qsize())]

    def refresh(self) -> None:
        self._stale.set()

    def _follow(self) -> None:
        while True:
            try:
                self._resume()
                for event in self._client.stream_events(self._cursor):
                    line = [clock(event.ts), *self._lines(event)]  # if this fails, the event comes again
                    self._cursor = event.id
                    self._put(FeedItem(line, event))
                    if (asked := event.approval) and event.state == "open":
                        # With its run named, the command works whichever run is current.
                        for more in approval_view.body(asked, f" --run {asked.run}"):
                            self._put(FeedItem(more, event))
            except Refusal as refusal:
                self._report(refusal)
            time.sleep(_RETRY_SECONDS)

    def _resume(self) -> None:
        latest = self._client.last_event()
        if latest < self._cursor:
            self._cursor = latest
            self._put(FeedItem([Paint("This hub has another history, so the feed begins again.", "yellow")]))
        if self.problem:
            self.problem = None
            self._put(FeedItem([Paint("Reconnected.", "green")]))

    def _report(self, refusal: Refusal) -> None:
        problem = "reconnecting" if isinstance(refusal, Unreachable) else refusal.code
        if problem != self.problem:
            self.problem = problem
            gone = "The controller does not answer. The feed catches up when it is back."
            self._put(FeedItem([Paint(gone if isinstance(refusal, Unreachable) else refusal.message, "red")]))

    def _put(self, item: FeedItem) -> None:
        self._items.put(item)
        self.refresh()
        self.notify()

    def _refresh_summary(self) -> None:
        client = Client()
        while True:
            self._stale.clear()
            with suppress(Refusal):  # the other thread reports it
                self.summary = HubSummary(client.status(), client.directory(), client.unread())
                self.notify()
            time.sleep(_MIN_REFRESH_SECONDS)
            self._stale.wait(_MAX_REFRESH_SECONDS)
