"""The calls that agents and operators share. `run` is an id or a name; an agent may leave it out."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Optional, Union, cast
from urllib.parse import quote, urlencode

from ..rules.draft import Draft, reply_draft, request_key
from ..rules.mail import Found, Message, Receipt, Sent
from ..rules.operations.declaration import Operation
from ..rules.operations.history import RECEIPTS, THREAD
from ..rules.operations.roster import AGENTS, PROFILE
from ..rules.refusal import Refusal
from ..rules.roster import OWN_RUN, Agent, Profile, Whoami
from ..rules.shapes import check_text, load
from ..rules.work.attachments import Attachment
from .channel import Channel

if TYPE_CHECKING:
    from .files import Notify
    from .http import HttpChannel
    from .local_files import Progress

PAGE = 200
LONGEST_POLL = 50.0
# No valid path comes near this, and a server hangs up on a far longer one without an answer.
_MAX_PATH = 16 * 1024


def route(*parts: object, **query: object) -> str:
    """Build a path under /v1, in which every part stays one segment. A list in `query` repeats its name."""
    given = [
        (name, str(each))
        for name, value in query.items()
        for each in (cast("Sequence[object]", value) if isinstance(value, (list, tuple)) else [value])
        if each is not None
    ]
    for name, value in given:
        check_text(value, name)
    for part in map(str, parts):
        check_text(part, "A name")
        if part in ("", ".", "..") or "/" in part:
            raise Refusal("invalid", f"{part!r} is not a name or an id.")
    path = "/v1/" + "/".join(quote(str(part), safe="") for part in parts)
    path = f"{path}?{urlencode(given)}" if given else path
    if len(path) > _MAX_PATH:
        raise Refusal(
            "too-large", "An argument is far too long for a name, an id or a search.", "Shorten it."
        )
    return path


def polls(timeout: Optional[float]) -> Iterator[float]:
    """Yield the lengths of long polls that add up to `timeout`, or go on for ever. There is at least one."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        yield round(max(0.0, min(LONGEST_POLL, deadline - time.monotonic())), 3)
        if time.monotonic() >= deadline:
            return


class MailClient:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def call(self, operation: Operation, *, key: Optional[str] = None, **arguments: Any) -> Any:
        """Call a declared operation's route, and return its result, with every page of a list."""
        it = operation.route
        assert it, f"{operation.name} has no route"
        if "{run}" in it.path:
            arguments.setdefault("run", OWN_RUN)
        segments = it.path.removeprefix("/v1/").removesuffix("?run").split("/")
        parts = [arguments.pop(each[1:-1]) if each.startswith("{") else each for each in segments]
        if it.keyed:
            path = route(*parts, run=arguments.pop("run", None))
            return load(it.result, self.channel.call(it.method, path, arguments, key=key))
        found = self._pages(it.cursor, *parts, **arguments) if it.cursor else self._get(*parts, **arguments)
        return load(it.result, found)

    def whoami(self) -> Whoami:
        return load(Whoami, self._get("me"))

    def agents(self, run: str = OWN_RUN, *, matching: Optional[str] = None) -> list[Agent]:
        """List a run's agents; with `matching`, those whose name, label, role or profile has every word."""
        return self.call(AGENTS, run=run, q=matching)

    def profile(self, change: Optional[Profile] = None) -> Profile:
        """Return the caller's profile, after the change if there is one."""
        return self.call(PROFILE, **vars(change)) if change else load(Profile, self._get("profile"))

    def prompt(self, has: Sequence[str] = ()) -> str:
        """Return the guide for an agent that has these of `repository` and `may_launch`."""
        return self._get("prompt", has=",".join(has) or None)["text"]

    def send(
        self,
        draft: Draft,
        run: str = OWN_RUN,
        *,
        key: Optional[str] = None,
        progress: "Optional[Progress]" = None,
    ) -> Sent:
        """Send a message with its files. Sending again with the same `key` returns the first result.

        `progress` is called with the bytes that are uploaded and the bytes in all.
        """
        if draft.attachments:
            from .files import send_with_files

            return send_with_files(self._http(), draft, run, key, progress)
        key = request_key(key)
        return load(Sent, self.channel.call("POST", route("runs", run, "messages"), draft, key=key))

    def attach(self, *paths: str, progress: "Optional[Progress]" = None) -> list[Attachment]:
        """Hash local files, for a draft's `attachments`. Their bytes go with the send."""
        from .files import attachments_of

        return attachments_of(self.channel, paths, progress)

    def download(
        self,
        message: Message,
        folder: str,
        *,
        progress: "Optional[Progress]" = None,
        notify: "Optional[Notify]" = None,
    ) -> list[Attachment]:
        """Save a message's files in a folder, and return them with their paths. Nothing is overwritten.

        `notify` is called with a sentence when the download breaks off and is being tried again.
        """
        from .files import download_all

        return download_all(self._http(), message, folder, progress, notify)

    def reply(self, message: str, text: str, run: Optional[str] = None, *, key: Optional[str] = None) -> Sent:
        return self.send(reply_draft(message, text), run or self.peek(message).run_id, key=key)

    def inbox(
        self, run: Optional[str] = None, *, sender: Union[str, Sequence[str], None] = None, wait: float = 0
    ) -> list[Message]:
        """Return unread mail, oldest first. If there is none, wait up to `wait` seconds for some."""
        path = route("inbox", run=run, sender=sender, wait=wait or None, limit=PAGE)
        found = load(list[Message], self.channel.call("GET", path, wait=wait))
        if len(found) == PAGE:
            rest = self._pages("position", "inbox", after=found[-1].position, run=run, sender=sender)
            found += load(list[Message], rest)
        return found

    def unread(self) -> int:
        return self._get("inbox", "count")["unread"]

    def peek(self, message: str, run: Optional[str] = None) -> Message:
        return load(Message, self._get("messages", message, run=run))

    def read(self, message: str, run: Optional[str] = None) -> Message:
        """Return a message, and mark the caller's own copy read, if there is one."""
        return load(Message, self.channel.call("POST", route("messages", message, "read", run=run)))

    def thread(self, message: str, run: Optional[str] = None) -> list[Message]:
        """Return the turns of this message's thread that the caller may see, oldest first."""
        return self.call(THREAD, message=message, run=run)

    def search(
        self, words: str, run: Optional[str] = None, *, sender: Optional[str] = None, limit: int = 20
    ) -> list[Found]:
        """Return the newest messages that the caller may see and that hold every word.

        `sender` is a name or a label, or several with commas between.
        """
        found: list[Found] = []
        while len(found) < limit:
            wanted, before = min(PAGE, limit - len(found)), found[-1].position if found else None
            page = load(
                list[Found], self._get("search", q=words, run=run, sender=sender, limit=wanted, before=before)
            )
            found += page
            if len(page) < wanted:
                break
        return found

    def activity(self, message: str, run: Optional[str] = None) -> dict[str, Any]:
        """Return the message as an ActivityStreams object."""
        return self._get("messages", message, "activity", run=run)

    def receipts(
        self, run: str = OWN_RUN, *, message: Optional[str] = None, unresolved: bool = False
    ) -> list[Receipt]:
        """Return a run's receipts. An agent gets only those of its own messages."""
        return self.call(RECEIPTS, run=run, message=message, unresolved=unresolved)

    def cancel(self, delivery: int) -> Receipt:
        """Withdraw an unread copy. The receipt is `cancelled`, or still waits for the node's decision."""
        return load(Receipt, self.channel.call("POST", route("deliveries", delivery, "cancel"), wait=5))

    def departure(
        self, agent: str, run: str = OWN_RUN, *, wait: float = 0, stalled: bool = False
    ) -> Optional[Agent]:
        """Return the agent once it is gone and all its mail to the caller has arrived, and else None.

        With `stalled`, also once its turn has failed, or has left the caller's question with no answer.
        """
        path = route("runs", run, "departures", agent, wait=wait, stalled=stalled or None)
        found = self.channel.call("GET", path, wait=wait)
        return None if found is None else load(Agent, found)

    def _http(self) -> "HttpChannel":
        from .http import HttpChannel

        if not isinstance(self.channel, HttpChannel):
            raise Refusal("unsupported", "This client cannot carry files.", "Use the agent's mailbox.")
        return self.channel

    def _get(self, *parts: object, **query: object) -> Any:
        return self.channel.call("GET", route(*parts, **query))

    def _pages(self, cursor: str, *parts: object, after: int = 0, **query: object) -> list[Any]:
        found: list[Any] = []
        while True:
            page = self._get(*parts, after=after, limit=PAGE, **query)
            found += page
            if len(page) < PAGE:
                return found
            after = page[-1][cursor]
