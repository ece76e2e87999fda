"""How an agent that already runs comes onto the bus, and leaves it."""

from dataclasses import field
from typing import Optional

from .frozen import frozen
from .roster import Profile

DEFAULT_RUN = "general"
DEFAULT_INVITE_SECONDS = 3600
MAX_INVITE_SECONDS = 30 * 24 * 3600


@frozen
class NewInvite:
    """A request for an invite. With `agent`, it re-keys that name instead of issuing one.

    No `run` means `general`, or for a re-key, the agent's own run at the time that the invite is used.
    """

    run: Optional[str] = None
    agent: Optional[str] = None
    seconds: Optional[int] = None


@frozen
class Invite:
    """An invite to a run at `hub`. `invite` is the single-use code, shown only when it is made.

    `warning` says if only the hub's own machine can reach `hub`.
    """

    id: str
    run: str
    agent: Optional[str]
    by: str
    expires: str
    used_by: Optional[str]
    hub: Optional[str] = None
    invite: Optional[str] = None
    warning: Optional[str] = None


@frozen
class Join:
    """A request to join a run. Only the controller's own account may leave out `invite`.

    With `token`, the agent that it stands for keeps its name: it stays where it is, or moves to the invite's
    run. Moving with unread mail takes `cancel_unread`.
    """

    invite: Optional[str] = field(default=None, repr=False)
    run: Optional[str] = None
    label: Optional[str] = None
    profile: Optional[Profile] = None
    token: Optional[str] = field(default=None, repr=False)
    cancel_unread: bool = False


@frozen
class Joined:
    name: str
    run: str
    run_id: str
    label: Optional[str]
    token: str = field(repr=False)


@frozen
class Leave:
    cancel_unread: bool = False
