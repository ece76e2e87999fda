"""The interface that the agent's verbs use, whether mail comes through a spool or over HTTP."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Optional, Protocol, Union

from ...client.channel import Unreachable
from ...rules.draft import Draft
from ...rules.mail import Message, Rejection, Sent
from ...rules.refusal import Refusal

if TYPE_CHECKING:
    from ...client.mail import MailClient
    from ...rules.roster import Agent, Whoami
    from ..attachments.progress import Progress
    from ..attachments.sources import Source

# Names or labels, as `split_names` takes them.
Senders = Union[str, Sequence[str], None]

CUT_OFF = "The link to the controller is down, so no new mail can arrive until it is back."


class Output(NamedTuple):
    """A verb's result: a `document` for a program, and a `text` for a model.

    `shown` marks it as seen, so it is called only if the output reaches the agent. `aside` is the part of
    the text that the document has no place for. `status` is the command's exit status.

    With `lost`, it holds mail, which a cancel could still withdraw. Then `shown` is called before the content
    goes out, and `lost` if that fails.
    """

    document: object
    text: str
    shown: Optional[Callable[[], object]] = None
    aside: str = ""
    status: int = 0
    lost: Optional[Callable[[], object]] = None


class Rejected(Refusal):
    """The hub's refusal of an outbox item. `shown` is as for an `Output`."""

    def __init__(self, rejection: Rejection, shown: Callable[[], object]) -> None:
        super().__init__(rejection.code, rejection.message)
        self.shown = shown


class Posted(NamedTuple):
    """A send's outcome. With no `sent` the message is safe in the outbox, and `waiting` may say why."""

    key: str
    sent: Optional[Sent]
    waiting: Optional[str] = None


def never() -> bool:
    return False


class Mailbox(Protocol):
    @property
    def client(self) -> "MailClient":
        """A client of the hub's API, calling as this agent."""
        ...

    def scratch(self) -> str:
        """Return a private folder for this agent's request keys and other small state."""
        ...

    def whoami(self) -> "Whoami": ...

    def inbox(self) -> list[Message]:
        """Return unread mail, oldest first, and mark nothing."""
        ...

    def wait(
        self, sender: Senders = None, timeout: Optional[float] = None, stop: Callable[[], bool] = never
    ) -> list[Message]:
        """Wait for unread mail, from any of `sender` if given. A label means its present holder.

        It raises `timed_out` or `gone`, and returns none only if `stop` says that the caller has left.
        """
        ...

    def peek(self, message: str) -> Message:
        """Return a message, and leave it unread."""
        ...

    def read(self, message: str) -> Message: ...

    def send(self, draft: Draft, key: Optional[str] = None, after: Optional[str] = None) -> Posted:
        """Send a message, once the folder `after` is synced. A reply also marks the original read."""
        ...

    def send_files(
        self, draft: Draft, key: Optional[str], sources: Sequence["Source"], progress: "Progress"
    ) -> Posted:
        """Send a message with files. Once it returns, the sender may change them."""
        ...

    def fetch(self, message: Message, progress: "Progress") -> Message:
        """Return a message with the `path` of each of its files that can be had on the reader's machine."""
        ...

    def rejects(self) -> list[Rejection]: ...

    def is_cut_off(self) -> bool:
        """Whether it still answers although no new mail can arrive."""
        ...

    def untold(self) -> Optional[Output]:
        """Return a notice of the refused sends that the agent has yet to see."""
        ...


def is_passing(refusal: Refusal) -> bool:
    """Whether the hub could not answer just now, so that a retry may work."""
    return isinstance(refusal, Unreachable) or refusal.code in ("unavailable", "overloaded", "storage")


def timed_out(senders: list[str], timeout: Optional[float], cut_off: bool = False) -> Refusal:
    source = f" from {' or '.join(senders)}" if senders else ""
    remedy = f"{CUT_OFF} " * cut_off + "Wait again if you expect some."
    return Refusal("timeout", f"No mail{source} came within {timeout:g} s.", remedy)


def all_gone(senders: list[str], departure: Callable[[str], Optional["Agent"]]) -> list["Agent"]:
    """Return the senders if `departure` finds all of them gone, and else none."""
    departed: list[Agent] = []
    for sender in senders:
        if not (agent := departure(sender)):
            return []
        departed.append(agent)
    return departed


def gone(agents: list["Agent"]) -> Refusal:
    """Build the refusal for senders who are gone, have failed, or left a question with no answer."""
    from ...rules.text.turns import in_vain  # `send` must not pay for the roster's types

    return in_vain(agents)
