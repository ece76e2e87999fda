"""The operator's client: the calls about the hub itself, and each feature's from the modules beside it."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Optional

from ...rules.engines import EngineTrial
from ...rules.link.checks import Check
from ...rules.records import (
    AuditEntry,
    Digest,
    Event,
    Status,
)
from ...rules.shapes import load
from ..channel import Unreachable
from ..home import socket_path, state_dir
from ..http import HttpChannel
from ..mail import route
from .access import AccessCalls
from .agents import AgentCalls
from .approvals import ApprovalCalls
from .concerns import ConcernCalls
from .federation import FederationCalls
from .messages import MessageCalls
from .nodes import NodeCalls
from .retention import RetentionCalls
from .runs import RunCalls


class Client(
    AccessCalls,
    AgentCalls,
    ApprovalCalls,
    ConcernCalls,
    FederationCalls,
    MessageCalls,
    NodeCalls,
    RetentionCalls,
    RunCalls,
):
    """An operator's client. With no `url` it uses $RUNBUS_URL and $RUNBUS_TOKEN, or the owner's socket."""

    def __init__(self, url: Optional[str] = None, token: Optional[str] = None) -> None:
        if url is None:
            url, token = os.environ.get("RUNBUS_URL"), token or os.environ.get("RUNBUS_TOKEN")
        self.http = HttpChannel(url or socket_path(state_dir()), token)
        super().__init__(self.http)

    def status(self) -> Status:
        return load(Status, self._get("status"))

    def digest(self, run: Optional[str] = None, *, since: Optional[str] = None) -> Digest:
        """Return what needs a human, and each agent's state, last words and usage. `since` is ISO 8601."""
        return load(Digest, self._get("digest", run=run, since=since))

    def doctor(self) -> list[Check]:
        return load(list[Check], self._post("doctor"))

    def try_engine(self, trial: EngineTrial) -> Check:
        """Run a short command on a node with these options of a launch, and say how that went."""
        return load(Check, self._post("doctor", "engine", body=trial, patience=60))

    def shutdown(self) -> None:
        self._post("shutdown")

    def audit(self, *, about: Optional[str] = None, action: Optional[str] = None) -> list[AuditEntry]:
        return load(list[AuditEntry], self._pages("id", "audit", about=about, action=action))

    def last_event(self) -> int:
        return self._get("events", "last")["id"]

    def events(self, run: Optional[str] = None, *, after: Optional[int] = None) -> Iterator[Event]:
        """Yield every event after the one with id `after`, or from now. It outlasts controller restarts."""
        latest = self.last_event()
        after = latest if after is None else after
        while True:
            with suppress(Unreachable):
                for event in self.stream_events(after, run):
                    after = event.id
                    yield event
            time.sleep(0.5)

    def stream_events(self, after: int, run: Optional[str] = None) -> Iterator[Event]:
        """Yield events over one connection. Unlike `events`, it ends when the controller does."""
        return (load(Event, data) for data in self.http.stream(route("events", run=run, after=after)))
