"""What operators ask of the API."""

from dataclasses import field
from typing import Literal, Optional

from .engines import ContainerEngine
from .frozen import frozen
from .roster import Scope
from .runtimes import AdapterName, Restart
from .work.code import NewRepository


@frozen
class NewRun:
    """A run to create. With `wake`, every agent may wake the others, and does unless it says otherwise.

    At `max_tokens`, or an estimated `max_cost` in USD, its turns are interrupted and its wakes held.
    """

    name: str
    wake: bool = False
    max_tokens: Optional[int] = None
    max_cost: Optional[float] = None
    repository: Optional[NewRepository] = None


@frozen
class ChangeWakes:
    """A change to a run's wakes. `add` refills the budget, and `by_default` sets `NewRun.wake` anew."""

    add: int = 0
    paused: Optional[bool] = None
    by_default: Optional[bool] = None


@frozen
class NewNode:
    """A node to add.

    `target` is `[USER@]HOST[:PORT]`. `identity`, `ssh_config` and `agent_socket` are paths on the controller;
    `node_dir` and `python` are paths on the node.
    """

    name: str
    target: str
    identity: Optional[str] = None
    fingerprint: Optional[str] = None
    ssh_config: Optional[str] = None
    agent_socket: Optional[str] = None
    node_dir: Optional[str] = None
    python: Optional[str] = None


@frozen
class AdoptNode:
    """Without `confirm`, the adoption is only planned."""

    confirm: bool = False
    agent_socket: Optional[str] = None


@frozen
class NodeLogin:
    """A login to a node.

    With `repin`, its saved host keys are dropped and checked anew, as when it was added.
    """

    repin: bool = False
    fingerprint: Optional[str] = None
    agent_socket: Optional[str] = None


@frozen
class PromptAnswer:
    """The answer to an SSH prompt. None means that nobody is there to ask."""

    answer: Optional[str] = field(default=None, repr=False)


@frozen
class NewLaunch:
    """An agent to launch.

    It starts with a login shell's environment, or on `local` with `local_env` if that is given. `env`
    adds to either. The values of both are secrets, which the controller holds only in memory. With `restart`
    as `on-failure`, the hub resumes it if it dies, and continues it after a rate limit or a network error.

    `brief` is given to it at its start and after each compaction. `lead` is the name or label of the agent
    that it works for. With `takes_tasks`, a ready task may wake it. `may_launch` says how many agents of each
    template it may have alive.

    With `sbatch`, which holds that program's options and may be empty, it is a Slurm job. With `container`,
    it runs in that image. `container_args` are more options for the `run` of `container_engine`, which is
    Podman if the node has it, and otherwise Docker. Options are split as a shell would, but none runs.
    """

    node: str = "local"
    command: list[str] = field(default_factory=list[str])
    label: Optional[str] = None
    adapter: Optional[AdapterName] = None
    workspace: Optional[str] = None
    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    headless: bool = False
    grant_seconds: Optional[int] = None
    task: Optional[str] = None
    may_wake: bool = False
    allow_bus_tools: bool = False
    accept_inbound: bool = False
    local_env: Optional[dict[str, str]] = field(default=None, repr=False)
    restart: Restart = "never"
    default_workspace: Optional[str] = None  # used without `workspace`, in a run that has no repository
    brief: Optional[str] = None
    lead: Optional[str] = None
    takes_tasks: bool = False
    may_launch: dict[str, int] = field(default_factory=dict[str, int])
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None


@frozen
class MoveAgent:
    run: str
    cancel_unread: bool = False


@frozen
class SetRole:
    role: Literal["agent", "host"]


@frozen
class StopAgent:
    reject_waiting: bool = False


@frozen
class ResumeAgent:
    """A resume or restart. `env`, and `local_env` if the launch had one, go over the node's values."""

    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    local_env: Optional[dict[str, str]] = field(default=None, repr=False)


@frozen
class Regrant:
    grant_seconds: Optional[int] = None


@frozen
class NewToken:
    """A token to make for the operator `name`. No scope means `observe`."""

    name: str
    scopes: list[Scope] = field(default_factory=list[Scope])


@frozen
class Seen:
    """The digests of refusals that the agent's tool has shown it."""

    digests: list[str]
