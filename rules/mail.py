"""Stored mail and its receipts, as every surface shows them."""

from dataclasses import field
from typing import Literal, Optional

from .body import Body, MessageType
from .frozen import frozen
from .states import DeliveryState
from .work.attachments import Attachment
from .work.commits import Commit

SenderKind = Literal["operator", "agent", "remote", "hub"]

# Why an outbox waits while nothing is wrong.
TRANSFERRING = "Its files or commits are on their way to the controller."


@frozen
class Delivery:
    """One recipient's copy. `warning` is what was known against it, in words that follow a name."""

    id: int
    to: str
    state: DeliveryState
    warning: Optional[str] = None


@frozen
class Sent:
    """The result of a send, as first answered. Receipts say where the deliveries are now."""

    id: str
    deliveries: list[Delivery]


@frozen
class Message:
    """A stored message: its envelope, and the audience, subject and thread beside it.

    `position` orders messages and pages lists. `delivery` is the viewer's own copy, if any. `label` and
    `machine` are the sender's. A remote `agent` is an address, and `id` holds its alias. `sender_kind` is the
    hub's word. Imported mail has none, nor has what an earlier release put in a spool.

    `commits` begins with the `commit` that was sent, and goes on with its newest ancestors that the run's
    branch then lacked. A joined reader's own tool sets `not_fetched`, to say why its clone lacks them.
    """

    id: str
    run: str
    run_id: str
    agent: str
    seq: int
    ts: str
    type: MessageType
    body: Body
    to: list[str]
    cc: list[str]
    subject: Optional[str]
    reply_to: Optional[str]
    label: Optional[str]
    machine: Optional[str]
    position: int
    delivery: Optional[int]
    sender_kind: Optional[SenderKind] = None
    attachments: list[Attachment] = field(default_factory=list[Attachment])
    commit: Optional[str] = None
    commits: list[Commit] = field(default_factory=list[Commit])
    not_fetched: Optional[str] = None


@frozen
class Found(Message):
    """A message that a search found. `hits` are the words that fit, as the message spells them.

    `excerpt` is the text around the first hit, in pieces of which every second one is a hit.
    """

    hits: list[str] = field(default_factory=list[str])
    excerpt: list[str] = field(default_factory=list[str])

    @property
    def marked(self) -> str:
        """The excerpt as plain text, with each hit between « and »."""
        return "".join(f"«{piece}»" if at % 2 else piece for at, piece in enumerate(self.excerpt))


@frozen
class Receipt:
    """How far one copy got. `age` is the seconds spent in this state.

    One with a `write_off` stays unresolved, but blocks nothing.
    """

    id: int
    message: str
    to: str
    state: DeliveryState
    resolved: bool
    since: str
    age: float
    detail: Optional[str]
    direct: bool = False
    write_off: Optional[str] = None


@frozen
class Rejection:
    """An outbox item that the hub refused: `host-rejected`. `digest` is the SHA-256 of its bytes."""

    id: str
    key: Optional[str]
    digest: str
    code: str
    message: str
    ts: str
