"""Concerns, which are the things that need a human, and the notifications that tell of them."""

from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen

# In order of urgency.
ConcernKind = Literal[
    "approval", "question", "error", "node", "peer", "agent", "restart", "usage", "mail", "uncertain",
    "workspace", "outbox", "refusal", "grant", "wakes", "capacity", "unsaved", "task", "archive", "snapshot",
    "notify"
]  # fmt: skip


@frozen
class Concern:
    """Something that needs a human. `remedy` is the next step at a command line.

    `id` and `started` are null until it is stored: for a moment, or while the hub cannot write.
    """

    id: Optional[int]
    started: Optional[str]
    kind: ConcernKind
    cause: str
    remedy: str
    run_id: Optional[str]
    agent: Optional[str]
    node: Optional[str] = None


@frozen
class Incident:
    """Something that went wrong and is over: a concern that has `ended`, or a restart, which has no end."""

    started: str
    ended: Optional[str]
    text: str
    run_id: Optional[str]
    agent: Optional[str]


@frozen
class NewTarget:
    """Where to send notifications: an Apprise `url`, or a `command` that gets JSON. Both are kept secret.

    With `words`, a notification also holds each concern's cause, which may quote an agent.
    """

    url: Optional[str] = field(default=None, repr=False)
    command: Optional[list[str]] = field(default=None, repr=False)
    words: bool = False


@frozen
class Target:
    """A notification target. `name` is its service's or its program's.

    `queued` counts the concerns that it has yet to be told of. `sent` is when it last took a notification,
    and `failure` says why the latest try failed, if it did.
    """

    id: int
    kind: Literal["apprise", "command"]
    name: str
    words: bool
    created: str
    queued: int
    sent: Optional[str]
    failure: Optional[str]


@frozen
class NotifiedConcern:
    """A concern in a notification. `run` is a name, and `cause` is null unless the target takes words."""

    id: int
    kind: ConcernKind
    started: str
    run: Optional[str]
    agent: Optional[str]
    summary: str
    cause: Optional[str]


@frozen
class Notification:
    """What a command gets on its standard input. `url` is the console's. A test has no `concerns`."""

    title: str
    body: str
    url: str
    concerns: list[NotifiedConcern]
