"""Who is on the bus."""

from dataclasses import dataclass
from typing import Literal, Optional

from .mail import Rejection
from .states import AgentState

Kind = Literal["launched", "joined", "operator", "remote"]
Role = Literal["agent", "host", "admin"]
Scope = Literal["observe", "send", "approve", "launch", "admin"]

# A launched agent's runtime is `idle`, `busy` or at an `approval` prompt; with no adapter it is just
# `running`. A joined agent with no adapter is `active` or `away`, by when it last called.
Presence = Literal["idle", "busy", "approval", "running", "active", "away", "unreachable", "gone"]

OWNER = "operator"
# In a route, this stands for the run that the calling agent is in, or an operator's only open run.
OWN_RUN = "-"


MAX_PROFILE_FIELD = 500


@dataclass(frozen=True)
class Profile:
    """What an agent says of itself, untrusted.

    In a change, a missing field stays and an empty one is cleared.
    """

    purpose: Optional[str] = None
    model: Optional[str] = None
    project: Optional[str] = None
    machine: Optional[str] = None


@dataclass(frozen=True)
class Agent:
    """What the members of a run know of each other.

    `detail` explains the state. `direct` says whether it has an adapter, so that mail can wake it.
    """

    name: str
    label: Optional[str]
    state: AgentState
    kind: Kind
    role: Role
    run: str
    run_id: str
    node: Optional[str]
    reachable: bool
    exit_code: Optional[int]
    detail: Optional[str]
    presence: Presence
    seen: Optional[str]
    direct: bool
    profile: Profile


@dataclass(frozen=True)
class Grant:
    """A launched agent's right to send. `problem` says why it does not hold now."""

    by: str
    expires: str
    problem: Optional[str]


@dataclass(frozen=True)
class AgentRecord(Agent):
    """All that an operator sees. `env` holds names only; `waiting` says why the outbox is held."""

    command: list[str]
    workspace: Optional[str]
    headless: bool
    adapter: Optional[str]
    env: list[str]
    may_wake: bool
    grant: Optional[Grant]
    waiting: Optional[str]
    unresolved: int
    rejects: list[Rejection]


@dataclass(frozen=True)
class Whoami:
    name: str
    kind: Kind
    role: Role
    scopes: list[Scope]
    run: Optional[str]
    run_id: Optional[str]
    label: Optional[str]
    uri: Optional[str] = None
