"""The operator's calls for sending, reading and awaiting a run's messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Optional, Union

from ...rules.batch import Keyed, Outcome, SendBatch
from ...rules.draft import Draft, request_key, without_paths
from ...rules.mail import Message, Sent
from ...rules.records import (
    Preview,
    Waited,
)
from ...rules.refusal import Refusal
from ...rules.shapes import load
from ..mail import polls, route
from .calls import Calls

if TYPE_CHECKING:
    from ..local_files import Progress


class MessageCalls(Calls):
    def send_batch(self, run: str, messages: list[Keyed]) -> list[Outcome]:
        """Send up to 64 messages in one commit. Repeating it sends nothing twice."""
        return load(list[Outcome], self._post("runs", run, "batches", body=SendBatch(messages)))

    def mark_read(self, through: int, run: Optional[str] = None) -> int:
        """Mark your unread mail as read, up to the `position` `through`. Returns how many."""
        return self._post("inbox", "read", through=through, run=run)["marked"]

    def preview(self, draft: Draft, run: str, *, key: Optional[str] = None) -> Preview:
        """Return what a direct send would store. Show it to the operator, then pass it to `confirm`."""
        key = request_key(key)
        direct = replace(without_paths(draft), mode="direct")
        return load(Preview, self.channel.call("POST", route("runs", run, "previews"), direct, key=key))

    def confirm(self, draft: Draft, preview: Preview, *, progress: "Optional[Progress]" = None) -> Sent:
        from ..files import send_with_files

        direct = replace(draft, mode="direct")
        return send_with_files(
            self.http, direct, preview.run, preview.key, progress, confirmation=preview.confirmation
        )

    def log(
        self,
        run: str,
        *,
        sender: Union[str, Sequence[str], None] = None,
        since: Optional[str] = None,
        tail: Optional[int] = None,
        after: int = 0,
    ) -> list[Message]:
        """Return the run's messages in order, or the last `tail`, and mark nothing. `since` is ISO 8601."""
        found = self._pages(
            "position", "runs", run, "messages", after=after, sender=sender, since=since, tail=tail
        )
        return load(list[Message], found[-tail:] if tail else found)

    def wait(
        self,
        run: str,
        *,
        sender: Union[str, Sequence[str], None] = None,
        type: Optional[str] = None,
        after: Optional[str] = None,
        exited: Optional[str] = None,
        timeout: Optional[float] = None,
    ) -> Waited:
        """Wait for the run's first message that fits, stored or to come, or for `exited` to exit."""
        for seconds in polls(timeout):
            path = route(
                "runs", run, "wait", sender=sender, type=type, after=after, exited=exited, wait=seconds
            )
            waited = load(Waited, self.channel.call("GET", path, wait=seconds))
            if waited.message or waited.exited:
                return waited
        raise Refusal(
            "timeout",
            f"It did not happen within {timeout:g} s.",
            f"Wait again, or see `runbus log --run {run}`.",
        )
