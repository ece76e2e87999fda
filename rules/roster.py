"""Who is on the bus."""

from dataclasses import field
from typing import Literal, Optional

from .engines import ContainerEngine
from .frozen import frozen
from .link.reports import Failure
from .mail import Rejection
from .runtimes import Restart
from .states import AgentState

Kind = Literal["launched", "joined", "operator", "remote"]
Role = Literal["agent", "host", "admin"]
Scope = Literal["observe", "send", "approve", "launch", "admin"]

# A launched agent's runtime is `idle`, `busy` or at an `approval` prompt; with no adapter it is just
# `running`. A joined agent with no adapter is `active` or `away`, by when it last called.
# `error` lasts from a failed turn to the next that succeeds.
Presence = Literal["idle", "busy", "approval", "error", "running", "active", "away", "unreachable", "gone"]

OWNER = "operator"
HUB = "runbus"  # the sender of the hub's own notices
# In a route, this stands for the run that the calling agent is in, or an operator's only open run.
OWN_RUN = "-"


MAX_PROFILE_FIELD = 500


@frozen
class Profile:
    """What an agent says of itself, untrusted.

    In a change, a missing field stays and an empty one is cleared.
    """

    purpose: Optional[str] = None
    model: Optional[str] = None
    project: Optional[str] = None
    machine: Optional[str] = None


@frozen
class Turn:
    """How and when a turn ended. `retry_at` is when the runtime says that a limit ends.

    `words` are the agent's last words or, after a failure, the runtime's own text. They are untrusted.
    """

    outcome: Literal["completed", "interrupted", "failed"]
    ended: str
    words: Optional[str] = None
    failure: Optional[Failure] = None
    retry_at: Optional[str] = None


@frozen
class Agent:
    """What the members of a run know of each other.

    `detail` explains the state. `direct` says whether it has an adapter, so that mail can wake it.
    `last_turn` is null where no turn is known to have ended. `error` is the failed turn that stops its work.
    `turn_began` is set while a turn runs. Without `turns_known`, a turn can run or fail unseen.
    It is `parking` until its node confirms that its processes have ended. Then it is `parked`, and `exited`.
    `older_tool` says that another version of runbus started it or, if it joined, an earlier one last called.
    An agent that asks is given no `words`, and the presence `away` in place of `error`, which the first
    release's tool would refuse.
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
    last_turn: Optional[Turn]
    error: Optional[Turn]
    turn_began: Optional[str]
    turns_known: bool
    spawned_by: Optional[str]
    parking: bool
    parked: bool
    older_tool: bool

    @property
    def shown_state(self) -> str:
        """The state in one word for a reader, which may also be `parking` or `parked`."""
        return "parked" if self.parked else "parking" if self.parking else self.state


@frozen
class Grant:
    """A launched agent's right to send. `problem` says why it does not hold now."""

    by: str
    expires: str
    problem: Optional[str]


@frozen
class AgentRecord(Agent):
    """All that an operator sees. `env` holds names only; `waiting` says why the outbox is held.

    `restarts_at` is when the hub means to resume or continue it, after a failure. The answer to a launch
    or a resume names in `shares_workspace` the live agents that work in the folder it was given.
    `renewal` is the step that replaces an older tool. `job` is the id of its latest Slurm job or container.
    """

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
    restart: Restart = "never"
    restarts_at: Optional[str] = None
    shares_workspace: list[str] = field(default_factory=list[str])
    brief: Optional[str] = None
    lead: Optional[str] = None
    takes_tasks: bool = False
    may_launch: dict[str, int] = field(default_factory=dict[str, int])
    template: Optional[str] = None
    renewal: Optional[str] = None
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None
    job: Optional[str] = None


@frozen
class Whoami:
    name: str
    kind: Kind
    role: Role
    scopes: list[Scope]
    run: Optional[str]
    run_id: Optional[str]
    label: Optional[str]
    uri: Optional[str] = None
    has_repository: bool = False
    brief: Optional[str] = None
    lead: Optional[str] = None
    takes_tasks: bool = False


def renewal(agent: Agent) -> str:
    """Return the step that gives an agent the hub's version of the tool."""
    if agent.kind == "launched":
        return f"`runbus agent restart {agent.name}` renews it."
    return "To renew it, upgrade runbus on the agent's machine, and restart its MCP server or its session."


@frozen
class Cleared:
    """How many of an agent's refused sends were cleared."""

    agent: str
    cleared: int
