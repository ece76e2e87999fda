"""Direct delivery: the budget of wakes, and what an adapter reports."""

from typing import Literal, Optional

from .frozen import frozen
from .link.reports import Failure
from .mail import Message

DEFAULT_BUDGET = 100
MAX_REFILL = 1_000_000

# What a runtime is doing, in its own word.
Activity = Literal["idle", "busy", "approval"]


@frozen
class Binding:
    """An adapter's report of its runtime's session and activity. No `session` gives the adapter up.

    The first session is bound. Another one suspends direct delivery until an operator rebinds it.
    """

    session: Optional[str] = None
    presence: Optional[Activity] = None


@frozen
class Submitted:
    """An adapter's report on one delivery.

    `uncertain` claims a delivery, once; submit it only if that succeeds. The others follow a claim. `missed`
    changes no receipt. It says that the runtime dropped the mail, so the inbox lists it again.
    """

    session: str
    state: Literal["uncertain", "adapter-submitted", "session-included", "failed", "missed"]
    detail: Optional[str] = None


@frozen
class TurnChange:
    """The start or end of a joined agent's turn, at a Unix time. Each `key` counts once."""

    key: str
    at: float
    state: Literal["started", "completed", "interrupted", "failed"]
    failure: Optional[Failure] = None
    retry_at: Optional[float] = None


@frozen
class Due:
    """A joined agent's direct mail: `next` may be claimed now, and `unproved` still needs proof."""

    next: Optional[Message]
    unproved: list[Message]
