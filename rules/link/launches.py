"""Starting, steering and ending an agent's processes on its node."""

from dataclasses import field
from typing import Any, Literal, Optional

from ..engines import ContainerEngine
from ..frozen import frozen
from ..runtimes import Restart
from .checkouts import CheckoutPlan
from .reports import Answer
from .wire import Op, ProcessState

MAX_LOG_BYTES = 256 * 1024
TERMINAL_SIZE = (200, 50)  # columns and rows, until a client sets another
# How the refusals of `Resolve` end. A team's plan names the file's keys in their place.
NO_PROGRAM_REMEDY = "Install it there, give its absolute path, or launch with --env PATH=..."
NO_WORKSPACE_REMEDY = "Create it there, or name another with --workspace."


@frozen
class Resolved:
    """A launch's absolute `program` and `workspace`, the user's PATH, and an alias's own `arguments`.

    `real_workspace` has its links resolved. `home` is the node's folder.
    """

    program: str
    workspace: str
    path: str
    arguments: list[str] = field(default_factory=list[str])
    real_workspace: str = ""
    home: str = ""
    engine_program: Optional[str] = None  # that its engine chose, for as long as the agent lives


@frozen
class Resolve(Op[Resolved]):
    """Find a launch's program and workspace, or refuse before anything is recorded.

    `path` is a PATH to use. For a `checkout`, git must be there, and a relative program is left as it is.
    """

    program: str
    workspace: Optional[str]
    headless: bool
    path: Optional[str] = None
    checkout: bool = False
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None


@frozen
class LaunchRecord:
    """A launch, as both sides keep it. `env` holds names only.

    With `from_shell`, the agent has the environment of the shell that launched it, and not a login shell's.
    With `repository`, the id of its run's, `workspace` is a checkout of its own. `named_folder` is the real
    path of a workspace that the launch named.
    """

    agent: str
    label: Optional[str]
    run: str
    run_id: str
    node: str
    command: list[str]
    workspace: str
    path: str
    headless: bool
    adapter: str
    env: list[str]
    task: Optional[str] = None
    allow_bus_tools: bool = False
    accept_inbound: bool = False
    from_shell: bool = False
    restart: Restart = "never"
    repository: Optional[str] = None
    run_has_repository: bool = False
    named_folder: Optional[str] = None
    brief: Optional[str] = None
    lead: Optional[str] = None
    takes_tasks: bool = False
    may_launch: dict[str, int] = field(default_factory=dict[str, int])
    template: Optional[str] = None  # that its `lead` spawned it from
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None
    engine_program: Optional[str] = None


@frozen
class Start(Op[ProcessState]):
    """Make the spool if it is missing, and start this attempt unless it was ever started.

    Safe to repeat. `env` is merged into the values that the node holds; if one that the record names
    is then missing, the attempt ends as `exited` without running. The same goes for `local_env`.
    `clock` moves the node's mark on first, here as in `Stop`. With `replace`, an earlier attempt that
    still runs is ended first.
    """

    record: LaunchRecord
    attempt: int
    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    local_env: Optional[dict[str, str]] = field(default=None, repr=False)
    clock: int = 0
    replace: bool = False


@frozen
class PlanCheckout(Op[bool]):
    """Give an attempt what its checkout is made from, before or after its `Start`. Safe to repeat.

    False means that the store must first be given the plan's commits.
    """

    record: LaunchRecord
    plan: CheckoutPlan


@frozen
class Stop(Op[ProcessState]):
    """End the processes, forget the environment values and seal the spool. Safe to repeat.

    Nothing starts afterwards. A spool that was never made is made, sealed and empty.
    `origin` is the last that the node reported, in case its folder has since been lost.
    """

    record: LaunchRecord
    origin: Optional[str] = None
    clock: int = 0


@frozen
class Park(Op[ProcessState]):
    """End this attempt's processes, and keep all that a later `Start` needs. Safe to repeat."""

    record: LaunchRecord
    attempt: int


@frozen
class Rebind(Op[ProcessState]):
    """Bind a suspended agent to the session that its runtime now has."""

    agent: str


@frozen
class AnswerPrompt(Op[Literal["taken", "closed", "unknown"]]):
    """Give an answer to one prompt. `closed` means that the prompt had ended, or that another answer won.

    It is never queued or repeated. The node refuses only if the answer has not reached the runtime and never
    will: with `not-running`, `no-adapter` or `not-delivered`, or with the runtime's own refusal.
    """

    agent: str
    answer: Answer


@frozen
class Interrupt(Op[bool]):
    """End the running turn, and return whether there was one.

    It is refused as `AnswerPrompt` is, and with `outcome-unknown` if the runtime gave no result.
    """

    agent: str


@frozen
class Tail(Op[str]):
    """Return the last lines of an agent's log or terminal."""

    agent: str
    lines: int


@frozen
class Terminal(Op[list[str]]):
    """Return the command that attaches to an agent's terminal.

    A client `for_console` sets the terminal's size only while no other kind is attached.
    """

    agent: str
    for_console: bool = False


OPS: dict[str, Any] = {
    op.__name__: op
    for op in (Resolve, Start, PlanCheckout, Stop, Park, Rebind, AnswerPrompt, Interrupt, Tail, Terminal)
}
