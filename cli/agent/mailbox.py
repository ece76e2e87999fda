"""What the agent's verbs need, whether mail comes through a spool or over HTTP."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Optional, Protocol

from ...client.channel import Unreachable
from ...rules.draft import Draft
from ...rules.mail import Message, Rejection, Sent
from ...rules.refusal import Refusal

if TYPE_CHECKING:
    from ...client.mail import MailClient
    from ...rules.roster import Agent, Whoami


class Posted(NamedTuple):
    """With no `sent`, the message is safe in the outbox, and `waiting` may say why it is still there."""

    key: str
    sent: Optional[Sent]
    waiting: Optional[str] = None


def never() -> bool:
    return False


class Mailbox(Protocol):
    @property
    def client(self) -> "MailClient":
        """For everything that only the hub knows."""
        ...

    def scratch(self) -> str:
        """A private folder for the keys of this agent's recent sends."""
        ...

    def whoami(self) -> "Whoami": ...

    def inbox(self) -> list[Message]:
        """Unread mail, oldest first. Consumes nothing."""
        ...

    def wait(
        self, sender: Optional[str] = None, timeout: Optional[float] = None, stop: Callable[[], bool] = never
    ) -> list[Message]:
        """Unread mail, from `sender` (a name or label) if given. See also `timed_out` and `gone`.

        It is empty only if `stop` said that the caller no longer cares.
        """
        ...

    def read(self, message: str) -> Message: ...

    def send(self, draft: Draft, key: Optional[str] = None) -> Posted:
        """A reply also marks the original read."""
        ...

    def rejects(self) -> list[Rejection]: ...


def is_passing(refusal: Refusal) -> bool:
    """The hub could not answer just now."""
    return isinstance(refusal, Unreachable) or refusal.code in ("unavailable", "overloaded", "storage")


def timed_out(sender: Optional[str], timeout: Optional[float]) -> Refusal:
    source = f" from {sender}" if sender else ""
    return Refusal("timeout", f"No mail{source} came within {timeout:g} s.", "Wait again if you expect some.")


def gone(agent: "Agent") -> Refusal:
    code = "" if agent.exit_code is None else f" with exit code {agent.exit_code}"
    return Refusal(
        "agent-gone",
        f"{agent.name} is gone ({agent.state}{code}), and you have no unread mail from it.",
        agent.detail or "",
    )
