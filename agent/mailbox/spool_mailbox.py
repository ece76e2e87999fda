"""A launched agent's mailbox. Reading and sending are local and durable, so they need no link."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Optional, TypeVar

from ...node.disk import FileBatch, entries, exists, read
from ...node.layout import LaunchFolder, Spool
from ...node.notify_fifo import listening, notify_helper
from ...node.spool.wait_interrupt import take_interrupt
from ...rules.draft import Draft, answered, check_draft, new_key, request_key, split_names
from ...rules.mail import TRANSFERRING, Message, Rejection, Sent
from ...rules.names import no_such_message, split_id, withdrawn
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from .late_refusals import LateRefusals
from .mailbox import CUT_OFF, Output, Posted, Rejected, Senders, all_gone, gone, is_passing, never, timed_out
from .spool_channel import Abandoned, SpoolChannel
from .spool_errors import explained

if TYPE_CHECKING:
    from ...client.mail import MailClient
    from ...rules.roster import Agent, Whoami
    from ..attachments.progress import Progress
    from ..attachments.sources import Source

T = TypeVar("T")

MAX_OUTBOX_ITEMS = 4_096
_VERDICT_SECONDS = 10
# Away from a terminal, a send stops waiting for its files before a runtime would report it as timed out.
_TOOL_TRANSFER_SECONDS = 20
_COMMAND_TRANSFER_SECONDS = 90
_BEHIND_FILES = "An earlier message's files or commits are on their way to the controller."
_HOLDER_SECONDS = 5
_ARRIVAL_SECONDS = 5
_RETRY_SECONDS = 2
# Most replies come sooner than this, and then the hub is never asked whether the sender is gone.
_QUICK_REPLY_SECONDS = 0.25
# However short the wait, the hub gets this long to refuse a mistyped sender.
_FIRST_ANSWER_SECONDS = 1
# The hub holds a poll to its end even if mail came first, so a quick conversation must not pile up long ones.
_FIRST_POLL_SECONDS = 5


class SpoolMailbox:
    def __init__(self, path: str) -> None:
        self._spool = Spool(path.rstrip("/"))
        self._unread: dict[str, Message] = {}
        self._refusals = LateRefusals(self._spool)

    @property
    def client(self) -> "MailClient":
        return self.client_until(never, float("inf"))

    def scratch(self) -> str:
        return f"{LaunchFolder(self._spool).own}/recent-sends/{self._spool.agent}"

    def whoami(self) -> "Whoami":
        from ...rules.link.launches import LaunchRecord
        from ...rules.roster import Whoami

        with explained(self._spool):
            record = _load(LaunchRecord, self._spool.record)
        me = Whoami(record.agent, "launched", "agent", [], record.run, record.run_id, record.label)
        return replace(me, brief=record.brief, lead=record.lead, takes_tasks=record.takes_tasks)

    def inbox(self) -> list[Message]:
        unread: dict[str, Message] = {}
        with explained(self._spool):
            for name in entries(self._spool.inbox):
                # One that was just read or cancelled, or is damaged, must not hide the others.
                with suppress(FileNotFoundError, Refusal):
                    unread[name] = self._unread.get(name) or _load(Message, f"{self._spool.inbox}/{name}")
            # A claim takes mail out of inbox/, and a crash may keep it from the runtime too.
            for message in entries(self._spool.direct):
                with suppress(FileNotFoundError, Refusal):
                    if f"{message}.json" not in unread and (path := self._spool.unseen_claim(message)):
                        unread[f"{message}.json"] = _load(Message, path)
        self._unread = unread
        return sorted(unread.values(), key=lambda message: message.position)

    def wait(
        self, sender: Senders = None, timeout: Optional[float] = None, stop: Callable[[], bool] = never
    ) -> list[Message]:
        senders, holders = split_names(sender), dict[str, str]()
        found: list[Message] = []

        def done() -> bool:
            if not found:
                found.extend(self._unread_from(senders, holders) if senders else self.inbox())
                found.extend([each for each in take_interrupt(self._spool) if each not in found])
            return bool(found) or stop()

        if done():
            return found
        if exists(LaunchFolder(self._spool).stopped):
            raise Refusal("stopped", "This agent was told to stop, so no more mail will come.")
        began = time.monotonic()
        deadline = began + (float("inf") if timeout is None else timeout)
        with explained(self._spool), listening(self._spool) as pause:
            if senders:
                _pause_until(done, pause, min(deadline, began + _QUICK_REPLY_SECONDS))
                for each in senders[1:]:  # a mistyped one is refused now, not once the first is gone
                    self._departure(each, done, pause, began)
                departed = all_gone(senders, lambda each: self._departure(each, done, pause, deadline))
                if departed and not done():
                    raise gone(departed)
            if not _pause_until(done, pause, deadline):
                raise timed_out(senders, timeout, self.is_cut_off())
        return found

    def peek(self, message: str) -> Message:
        with explained(self._spool):
            while found := self._spool.find(message):
                if found[0] == "cancelled":
                    raise withdrawn(message)
                with suppress(FileNotFoundError):  # it was moved on just now
                    return _load(Message, found[1])
        if message.rpartition("-")[0] == self._spool.agent:
            return self.client.peek(message)
        self._await_arrival(message)
        return self.peek(message)

    def read(self, message: str) -> Message:
        """Return a message and mark it read. It is loaded first, so damaged mail stays unread."""
        found = self.peek(message)
        with explained(self._spool):
            self._mark_read(message)
            if exists(self._spool.history(message, "cancelled")):
                raise withdrawn(message)
        return found

    def send(self, draft: Draft, key: Optional[str] = None, after: Optional[str] = None) -> Posted:
        check_draft(draft)
        key = request_key(key)
        with explained(self._spool):
            item, batch = self._next_item(), FileBatch(self._spool.tmp)
            batch.put({self._spool.item(item): encode({"key": key, **vars(draft)})}, after=after)
            notify_helper(self._spool)  # it syncs the outbox too, so it need not wait for this process
            batch.sync()
            posted = self._verdict(item, key, _VERDICT_SECONDS, has_commit=bool(draft.commit))
            self._mark_answered(draft)
        return posted

    def send_files(
        self, draft: Draft, key: Optional[str], sources: Sequence["Source"], progress: "Progress"
    ) -> Posted:
        from ..attachments.copies import publish_with_files

        key, began = request_key(key), time.monotonic()
        patience = _TOOL_TRANSFER_SECONDS if progress.is_tool else _COMMAND_TRANSFER_SECONDS
        with explained(self._spool):
            item = publish_with_files(self._spool, self._next_item, draft, key, sources, progress)
            notify_helper(self._spool)
            left = float("inf") if progress.at_terminal else began + patience - time.monotonic()
            try:
                posted = self._verdict(item, key, left, progress)
            except KeyboardInterrupt:  # that ends only the waiting
                posted = self._verdict(item, key, 0, progress)
            self._mark_answered(draft)
        return posted

    def fetch(self, message: Message, progress: "Progress") -> Message:
        """The helper put the files here before the message, but the agent may have moved one since."""
        files = [it if it.path and exists(it.path) else replace(it, path=None) for it in message.attachments]
        return replace(message, attachments=files)

    def rejects(self) -> list[Rejection]:
        with explained(self._spool):
            names = sorted(name for name in entries(self._spool.rejected) if name.startswith("refusal-"))
            found = [_load(Rejection, f"{self._spool.rejected}/{name}") for name in names]
        return sorted(found, key=lambda rejection: rejection.ts)

    def is_cut_off(self) -> bool:
        return not notify_helper(self._spool, changed=False)

    def untold(self) -> Optional[Output]:
        return self._refusals.untold()

    def client_until(self, done: Callable[[], object], deadline: float) -> "MailClient":
        """Return a client whose calls raise `Abandoned` once `done` is true, or at `deadline`."""
        from ...client.mail import MailClient  # like the other late imports here, `send` must not pay for it

        return MailClient(SpoolChannel(self._spool, lambda: 0 if done() else deadline - time.monotonic()))

    def _await_arrival(self, message: str) -> None:
        """Wait until the spool has a message that the hub may have admitted a moment ago, or refuse."""
        arrived, last = partial(self._spool.find, message), time.monotonic() + _ARRIVAL_SECONDS
        coming = False
        with suppress(Abandoned, Refusal):
            coming = self.client_until(arrived, last).peek(message).delivery is not None
        with explained(self._spool):
            if coming:
                with listening(self._spool) as pause:
                    _pause_until(arrived, pause, last)
            if arrived():
                return
        if coming:
            raise Refusal("unknown-message", f"{message} has not reached your node yet.", "Wait for it.")
        missing = no_such_message(message)
        raise Refusal(missing.code, missing.message, CUT_OFF * self.is_cut_off())

    def _unread_from(self, senders: list[str], holders: dict[str, str]) -> list[Message]:
        """Return these senders' unread mail. `holders` caches who now holds the label on each one's mail."""
        unread = self.inbox()
        newest = {each.label: each.agent for each in unread}
        for each in unread:
            if each.label and each.label in senders and each.agent not in (*senders, *holders):
                holders[each.agent] = self._holder(each.label) or newest[each.label]
        return [each for each in unread if each.agent in senders or holders.get(each.agent) == each.agent]

    def _holder(self, label: str) -> Optional[str]:
        """Return the name that holds a label now. None if nobody does, or the hub cannot say."""
        from ...rules.states import FINAL

        with suppress(Abandoned, Refusal):
            found = self.client_until(never, time.monotonic() + _HOLDER_SECONDS).agents(matching=label)
            return next((it.name for it in found if it.label == label and it.state not in FINAL), None)
        return None

    def _mark_answered(self, draft: Draft) -> None:
        original = answered(draft)
        if original and split_id(original):
            self._mark_read(original)

    def _mark_read(self, message: str) -> None:
        """Move a message to the receipts. That one rename also wins against a cancel."""
        unread = self._spool.unread(message)
        batch = FileBatch(self._spool.tmp)
        # Looking first lets a process that may not write still read old mail.
        if exists(unread) and batch.move(unread, self._spool.receipt(message, "tool-read")):
            notify_helper(self._spool)
            batch.sync()
        elif exists(self._spool.wake(message)):  # claimed, and not yet proved
            with suppress(OSError):  # at worst it stays listed
                batch.put({self._spool.seen(message): b""}, durable=False)

    def _next_item(self) -> str:
        """Return an outbox name that sorts after every waiting item, even if the clock went back."""
        waiting = entries(self._spool.outbox)
        if len(waiting) >= MAX_OUTBOX_ITEMS:
            cause = f"Your outbox holds {len(waiting):,} messages that the hub has yet to take, so this one"
            remedy = "They are kept. Send it again later, or ask an operator to look at `runbus status`."
            raise Refusal("outbox-full", f"{cause} was not added.", remedy)
        orders = (int(name[:20]) for name in waiting if re.match("[0-9]{20}-", name))
        return f"{max(time.time_ns(), max(orders, default=0) + 1):020}-{new_key()[:8]}"

    def _verdict(
        self,
        item: str,
        key: str,
        seconds: float,
        files: Optional["Progress"] = None,
        *,
        has_commit: bool = False,
    ) -> Posted:
        """Wait for the hub's verdict. Only a send with `files` or a commit waits through a transfer."""
        spool, deadline = self._spool, time.monotonic() + seconds
        link_up = notify_helper(spool, changed=False)
        with listening(spool) as pause:
            while not exists(spool.result(item)):
                if exists(spool.refusal(item)):
                    rejection = _load(Rejection, spool.refusal(item))
                    raise Rejected(rejection, partial(self._refusals.mark_told, {item: rejection}))
                waiting = None
                with suppress(FileNotFoundError):
                    waiting = read(spool.waiting).decode(errors="replace")
                if waiting is not None and not ((files or has_commit) and waiting == TRANSFERRING):
                    return Posted(key, None, _BEHIND_FILES if waiting == TRANSFERRING else waiting)
                if not link_up or time.monotonic() >= deadline:
                    return Posted(key, None, waiting if link_up else None)
                pause(min(deadline - time.monotonic(), 1 if files else seconds))
                if files:
                    files.show("Saved in the outbox, and on its way to the controller")
                link_up = notify_helper(spool, changed=False)
        return Posted(key, _load(Sent, spool.result(item)))

    def _departure(
        self, sender: str, done: Callable[[], object], pause: Callable[[float], object], deadline: float
    ) -> Optional["Agent"]:
        """Keep a long poll open at the hub until the sender is gone, mail comes, or the time is up."""
        if done():
            return None
        from ...client.mail import LONGEST_POLL

        client = self.client_until(done, max(deadline, time.monotonic() + _FIRST_ANSWER_SECONDS))
        longest = _FIRST_POLL_SECONDS
        while True:
            seconds = round(max(0, min(longest, deadline - time.monotonic())), 3)
            longest = LONGEST_POLL
            try:
                if departed := client.departure(sender, wait=seconds, stalled=True):
                    return departed
            except Abandoned:
                pass
            except Refusal as refusal:
                if not is_passing(refusal):
                    raise
                _pause_until(done, pause, min(deadline, time.monotonic() + _RETRY_SECONDS))
            if done() or time.monotonic() >= deadline:
                return None


def _pause_until(done: Callable[[], T], pause: Callable[[float], object], deadline: float) -> T:
    while not (found := done()) and time.monotonic() < deadline:
        pause(deadline - time.monotonic())
    return found


def _load(kind: type[T], path: str) -> T:
    try:
        return load(kind, parse(read(path)))
    except Refusal as refusal:
        raise Refusal("damaged", f"{path} is damaged.", refusal.message) from None
