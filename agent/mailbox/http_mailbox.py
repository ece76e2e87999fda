"""A joined agent's mailbox. Everything is at the hub."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Optional

from ...client.channel import Channel
from ...rules.draft import Draft, check_draft, request_key, split_names
from ...rules.mail import Message, Rejection, Sent
from ...rules.names import check_name
from ...rules.refusal import Refusal
from ...rules.shapes import load
from ...rules.work.commits import MISSING_COMMIT
from .mailbox import Output, Posted, Senders, all_gone, gone, is_passing, never, timed_out
from .quick_channel import QuickChannel

if TYPE_CHECKING:
    from ...client.mail import MailClient
    from ...rules.roster import Whoami
    from ...rules.work.attachments import Attachment
    from ..attachments.progress import Progress
    from ..attachments.sources import Source
    from ..identity.identity import SavedIdentity

_RETRY_SECONDS = 0.5
# A wait outlasts a restart of the controller, but not a controller that stays away.
_OUTAGE_SECONDS = 60
_INTERRUPT_SECONDS = 1
_NO_CLONE = "The hub cannot reach your repository. To fetch it, use `runbus-agent read` in your clone."


class HttpMailbox:
    """A mailbox over a channel. `identity` is given on the agent's own machine, which may have an adapter.

    On the hub, `supply` is given instead. It stores the bytes of a file.
    """

    def __init__(
        self,
        channel: Channel,
        scratch: Callable[[], str],
        identity: Optional["SavedIdentity"] = None,
        supply: Optional[Callable[["Attachment"], None]] = None,
    ) -> None:
        self._supply = supply
        self._identity = identity
        self._channel = channel
        self._scratch = scratch

    @property
    def client(self) -> "MailClient":
        from ...client.mail import MailClient  # slow to import, and `send` does not need it

        return MailClient(self._channel)

    def scratch(self) -> str:
        return self._scratch()

    def whoami(self) -> "Whoami":
        return self.client.whoami()

    def inbox(self) -> list[Message]:
        return self.client.inbox()

    def wait(
        self, sender: Senders = None, timeout: Optional[float] = None, stop: Callable[[], bool] = never
    ) -> list[Message]:
        from ...client.mail import polls
        from ..identity.adapter_files import AdapterFiles

        # A busy window takes direct mail only after this wait, so its adapter can interrupt the wait.
        adapter = self._identity and AdapterFiles(self._identity)
        # The first look is not retried, so that a hub that is down is reported at once.
        found = self._poll(senders := split_names(sender), 0)
        outage: Optional[Refusal] = None
        down_since = 0.0
        for seconds in polls(timeout):
            if not found and adapter and adapter.may_interrupt():
                found, seconds = adapter.interrupt.take(), min(seconds, _INTERRUPT_SECONDS)
            if found or stop():
                break
            began = time.monotonic()
            try:
                found, outage = self._poll(senders, seconds), None
            except Refusal as refusal:
                down_since = down_since if outage else time.monotonic()
                if not is_passing(refusal) or time.monotonic() - down_since > _OUTAGE_SECONDS:
                    raise
                outage = refusal
            if not found:
                time.sleep(max(0, began + min(seconds, _RETRY_SECONDS) - time.monotonic()))
        if found or stop():
            return found
        raise outage or timed_out(senders, timeout)

    def peek(self, message: str) -> Message:
        try:
            return self.client.peek(message)
        except Refusal as refusal:
            if refusal.code != "unknown-message":
                raise
        try:
            return self.read(message)  # only its refusal tells withdrawn mail from missing mail
        except Refusal as refusal:
            if refusal.code != "unknown-message" or not (run := self.whoami().run):
                raise
            raise Refusal(refusal.code, refusal.message, f"You see only mail in the run {run}.") from None

    def read(self, message: str) -> Message:
        return self.client.read(message)

    def send(self, draft: Draft, key: Optional[str] = None, after: Optional[str] = None) -> Posted:
        check_draft(draft)
        key = request_key(key)
        if after:
            from ...node.disk import sync

            sync(after)
        return Posted(key, self._with_commit(draft, partial(self._post, key, draft)))

    def send_files(
        self, draft: Draft, key: Optional[str], sources: Sequence["Source"], progress: "Progress"
    ) -> Posted:
        from ..attachments import uploads

        key, draft = request_key(key), uploads.with_hashes(draft, sources, progress)
        if self._identity:
            send = partial(uploads.send_to_hub, self._identity, draft, key, progress)
            return Posted(key, self._with_commit(draft, send))
        assert self._supply
        return Posted(key, uploads.send_on_hub(partial(self._post, key), self._supply, draft))

    def fetch(self, message: Message, progress: "Progress") -> Message:
        from ..attachments.received import download

        if not self._identity:
            return replace(message, not_fetched=message.commit and _NO_CLONE)
        if message.commit:
            from ..clone.transfers import receive

            message = receive(self._identity, message)
        return download(self._identity, message, progress)

    def rejects(self) -> list[Rejection]:
        """Return none: with no outbox, each refusal goes straight to the sender."""
        return []

    def is_cut_off(self) -> bool:
        return False

    def untold(self) -> Optional[Output]:
        return None

    def _with_commit(self, draft: Draft, send: Callable[[], Sent]) -> Sent:
        """Send, and upload the draft's commit only if that is all that the hub lacks."""
        try:
            return send()
        except Refusal as refusal:
            if not (refusal.code == MISSING_COMMIT and self._identity and draft.commit):
                raise
        from ..clone.transfers import supply

        supply(self._identity, draft.commit)
        return send()

    def _post(self, key: str, draft: Draft) -> Sent:
        return load(Sent, self._channel.call("POST", "/v1/runs/-/messages", draft, key=key))

    def _poll(self, senders: list[str], seconds: float) -> list[Message]:
        found = self.client.inbox(sender=senders, wait=seconds)
        if not found and (
            departed := all_gone(senders, lambda each: self.client.departure(each, stalled=True))
        ):
            found = self.client.inbox(sender=senders)  # their last mail may have come just now
            if not found:
                raise gone(departed)
        return found


def mailbox_of(identity: "SavedIdentity") -> HttpMailbox:
    from ..identity.identity import own_folder

    @cache
    def scratch() -> str:
        return f"{own_folder()}/recent-sends/{check_name(identity.name, 'a name')}"

    return HttpMailbox(QuickChannel(identity.hub, identity.token), scratch, identity)
