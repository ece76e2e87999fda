"""A joined agent's wake queue. Claims are kept at the hub, and an idle window costs it one long poll."""

import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Optional

from ...client.http import HttpChannel
from ...client.joined import JoinedClient
from ...client.mail import LONGEST_POLL
from ...node.adapters.adapter import RuntimeStatus
from ...node.adapters.bridge import Claim
from ...rules.link.reports import Report
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.wakes import Binding, Due, Submitted, TurnChange
from ..attachments.progress import Progress
from ..attachments.received import download, with_paths
from ..identity.adapter_files import AdapterFiles
from ..identity.identity import SavedIdentity
from ..mailbox.mailbox import is_passing

RETRY_SECONDS = 1


class HubQueue:
    """A `WakeQueue` whose methods may raise the hub's refusal. `wakeup` ends a pause, and `ended` a retry."""

    def __init__(self, identity: SavedIdentity, wakeup: threading.Event, ended: threading.Event) -> None:
        self._identity, self._wakeup, self._ended = identity, wakeup, ended
        self._channel = HttpChannel(identity.hub, identity.token)
        self._client = JoinedClient(self._channel)
        self._files = AdapterFiles(identity)
        self._session = ""
        self._reported: Optional[Binding] = None
        self._suspended = False
        self._due: Optional[Due] = None
        self._fetched_at = 0.0
        self._poller: Optional[threading.Thread] = None
        self._poll_ended = threading.Event()
        self._claimed_by: dict[str, str] = {}
        self._not_fetched: dict[Optional[int], Optional[str]] = {}  # by delivery, once it was tried

    def bind(self, status: Optional[RuntimeStatus]) -> bool:
        if status is None:
            return False
        self._session, binding = status.session, Binding(status.session, status.presence)
        if binding != self._reported or (self._suspended and self._is_rebound()):
            self._reported = self._due = None
            self._suspended = self._client.bind(binding).state == "suspended"
            self._reported = binding
        return not self._suspended

    def due(self) -> Optional[Message]:
        due = self._current().next
        return due and self._as_shown(due)

    def unproved(self) -> list[Claim]:
        """Return the unproved claims. An earlier process's get this session, which the hub then checks."""
        found = self._current().unproved
        self._claimed_by = {each.id: self._claimed_by.get(each.id, self._session) for each in found}
        return [Claim(self._as_shown(each), self._claimed_by[each.id]) for each in found]

    def record(self, message: Message, report: Submitted) -> bool:
        """Report a state, with retries: the hub may have stored a claim whose answer was lost."""
        self._due, again = None, False
        if report.state == "uncertain" and message.attachments:  # so that the paths that it gives exist
            download(self._identity, message, Progress(is_tool=True))
        while True:
            try:
                return self._report(message, report, again)
            except Refusal as refusal:
                if not is_passing(refusal) or self._ended.wait(RETRY_SECONDS):
                    raise
                again = True

    def report(self, reports: list[Report]) -> None:
        """Tell the hub of turns, never their words. If it refuses them for good, mail still goes in."""
        self._due = None  # a failure holds the wakes
        turns = ((each.key, each.at, each.turn) for each in reports if each.turn)
        changes = [TurnChange(key, at, turn.state, turn.failure, turn.retry_at) for key, at, turn in turns]
        try:
            self._client.report_turns(changes)
        except Refusal as refusal:
            if is_passing(refusal):
                raise

    def interrupt_wait(self, message: Optional[Message]) -> None:
        self._files.interrupt.leave(message)

    def pause(self, seconds: float) -> None:
        """Sleep for `seconds`, or until mail falls due."""
        if self._poller is None and self.due() is None:
            self._poller = threading.Thread(target=self._poll, daemon=True)
            self._poller.start()
        self._wakeup.wait(seconds)
        self._wakeup.clear()
        if self._poll_ended.is_set():
            self._poll_ended.clear()
            self._poller = self._due = None
            if self.due() is None:
                self._reported = None  # the agent may have left and come back, which drops its adapter
        elif self.due() and time.monotonic() - self._fetched_at > RETRY_SECONDS:
            self._due = None  # it may have been read or withdrawn

    def close(self) -> None:
        """Unbind at the hub, so that direct mail is refused and not left waiting."""
        with closing(self._channel), suppress(Refusal):
            if self._session:
                self._client.bind(Binding())

    def _as_shown(self, message: Message) -> Message:
        """Return a message as the window gets it. Its commit is tried once, as proof compares text."""
        if message.commit and message.delivery not in self._not_fetched:
            from ..clone.transfers import receive

            pending = {each.delivery for each in self._current().unproved}
            self._not_fetched = {key: why for key, why in self._not_fetched.items() if key in pending}
            self._not_fetched[message.delivery] = receive(self._identity, message).not_fetched
        return replace(
            with_paths(self._identity, message), not_fetched=self._not_fetched.get(message.delivery)
        )

    def _current(self) -> Due:
        if self._due is None:
            self._due, self._fetched_at = self._client.due(), time.monotonic()
        return self._due

    def _poll(self) -> None:
        with closing(HttpChannel(self._identity.hub, self._identity.token)) as channel:
            try:
                JoinedClient(channel).due(wait=LONGEST_POLL)
            except Refusal:
                self._ended.wait(RETRY_SECONDS)
        self._poll_ended.set()
        self._wakeup.set()

    def _report(self, message: Message, report: Submitted, again: bool) -> bool:
        assert message.delivery is not None
        try:
            self._client.submitted(message.delivery, report)
        except Refusal as refusal:
            if refusal.code not in ("too-late", "wrong-session"):
                raise
            self._reported = None
            may_be_ours = again and refusal.code == "too-late"
            if not (may_be_ours and any(each.id == message.id for each in self._client.due().unproved)):
                return False
        self._claimed_by[message.id] = report.session
        return True

    def _is_rebound(self) -> bool:
        name = self._identity.name
        return any(each.name == name and each.state == "ready" for each in self._client.agents(matching=name))
