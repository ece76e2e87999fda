"""A team: a run, its agents and the templates that they may spawn from. See docs/teams.md for its file."""

from dataclasses import field
from typing import Literal, Optional

from ..engines import ContainerEngine, options_of
from ..frozen import frozen
from ..requests import NewLaunch
from ..roster import AgentRecord
from ..runtimes import AdapterName, Restart, adapter_for
from .code import DEFAULT_CHECK_SECONDS, Repository

LEAD = "lead"  # the label of the agent that a team's other entries work for


@frozen
class LaunchOptions:
    """What an entry and a template share: the options of a launch, with a team's defaults.

    `env` holds the names of variables. `allow_bus_tools` is on by default if the command has an adapter.
    """

    command: list[str]
    adapter: Optional[AdapterName] = None
    workspace: Optional[str] = None
    env: list[str] = field(default_factory=list[str])
    headless: bool = False
    grant_seconds: Optional[int] = None
    brief: Optional[str] = None
    prompt: Optional[str] = None
    takes_tasks: bool = False
    may_launch: dict[str, int] = field(default_factory=dict[str, int])
    may_wake: bool = False
    allow_bus_tools: Optional[bool] = None
    accept_inbound: bool = False
    restart: Restart = "on-failure"
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None

    @property
    def has_adapter(self) -> bool:
        return (self.adapter or adapter_for(self.command)) != "generic"

    def launch(self, node: str, label: Optional[str], lead: Optional[str]) -> NewLaunch:
        """Return the launch of one such agent, without the values of its variables."""
        return NewLaunch(
            node=node,
            command=self.command,
            label=label,
            adapter=self.adapter,
            workspace=self.workspace,
            headless=self.headless,
            grant_seconds=self.grant_seconds,
            task=self.prompt,
            may_wake=self.may_wake,
            allow_bus_tools=self.has_adapter if self.allow_bus_tools is None else self.allow_bus_tools,
            accept_inbound=self.accept_inbound,
            restart=self.restart,
            brief=self.brief,
            lead=lead,
            takes_tasks=self.takes_tasks,
            may_launch=self.may_launch,
            **options_of(self),
        )


@frozen
class AgentEntry(LaunchOptions):
    """An agent that `up` starts, labelled with its key. With a `count`, they are KEY-1, KEY-2 and so on."""

    node: str = "local"
    count: Optional[int] = None

    def labels(self, key: str) -> list[str]:
        return [key] if self.count is None else [f"{key}-{n + 1}" for n in range(self.count)]


@frozen
class TemplateEntry(LaunchOptions):
    """An agent that others may spawn, on one of `nodes`."""

    nodes: list[str] = field(default_factory=lambda: ["local"])


@frozen
class Team:
    """A team, which holds no secret. `repo`, `base` and `copy` refer to a clone on the client's machine."""

    run: str
    wake: bool = True
    max_tokens: Optional[int] = None
    max_cost: Optional[float] = None
    max_spawns: Optional[int] = None
    repo: Optional[str] = None
    base: Optional[str] = None
    check: Optional[str] = None
    check_seconds: int = DEFAULT_CHECK_SECONDS
    setup: Optional[str] = None
    copy: list[str] = field(default_factory=list[str])
    agents: dict[str, AgentEntry] = field(default_factory=dict[str, AgentEntry])
    templates: dict[str, TemplateEntry] = field(default_factory=dict[str, TemplateEntry])


@frozen
class TeamUp:
    """A team to plan or bring up. `env` has the value of each variable that it names.

    `local_env` and `default_workspace` are as in a launch, for the agents on `local`. With a plan's
    `confirmation`, `up` does no more than that plan.
    """

    team: Team
    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    local_env: Optional[dict[str, str]] = field(default=None, repr=False)
    default_workspace: Optional[str] = None
    confirmation: Optional[str] = None


@frozen
class Step:
    """What `up` does about one agent. `name` is null until it is launched.

    `changed` lists the keys of its entry that differ from what it was launched with, and `removed` says
    that its entry is gone. `up` applies neither. `spawned` names the live agents that it spawned.
    """

    action: Literal["launch", "resume", "keep"]
    label: Optional[str]
    node: str
    command: list[str]
    name: Optional[str] = None
    changed: list[str] = field(default_factory=list[str])
    removed: bool = False
    spawned: list[str] = field(default_factory=list[str])


@frozen
class TeamPlan:
    """What `up` would do. `run_id` is null if the run is still to be made.

    `settings` are the changes to the run's wakes and caps. `notes` are what else the operator should know.
    `repository` is the run's, for a client to compare with its clone. `leaves_changes` says that a note names
    a change to the team which `up` does not apply.
    """

    run: str
    run_id: Optional[str]
    steps: list[Step]
    settings: list[str]
    notes: list[str]
    confirmation: str
    repository: Optional[Repository] = None
    leaves_changes: bool = False


@frozen
class TeamState:
    """A run's agents after `up` or `down`. `failed` says, by label or name, why a step was refused."""

    run: str
    run_id: str
    agents: list[AgentRecord]
    failed: dict[str, str]
    notes: list[str]
