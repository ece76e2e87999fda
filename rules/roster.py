"""Who is on the bus."""

from dataclasses import dataclass
from typing import Literal, Optional

from .mail import Rejection
from .states import AgentState

Kind = Literal["launched", "joined", "operator", "remote"]
Role = Literal["agent", "host", "admin"]
Scope = Literal["observe", "send", "launch", "admin"]

OWNER = "operator"
# In a route, this stands for the run that the calling agent is in.
OWN_RUN = "-"


@dataclass(frozen=True)
class Agent:
    """What the members of a run know of each other. `detail` explains the state."""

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


@dataclass(frozen=True)
class Grant:
    """A launch's right to publish. `problem` says why it does not hold now."""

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
