"""What the controller and a node's helper say to each other.

Each frame is one line of JSON. The controller sends `{"id", "op", "args"}`, where `op` is the name of
a class below; the helper answers `{"id", "result"}` or `{"id", "error": {"code", "message"}}`, in any
order. The controller installs its own helper, so both ends always have the same version of this file.
"""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Optional, TypeVar, cast

from ..mail import Message, Rejection, Sent
from ..runtimes import Restart
from .checkouts import CheckoutPlan
from .checks import Check
from .reports import Answer, Report

R = TypeVar("R")

BATCH = 8  # of each kind of thing, in one exchange
MAX_FRAME_BYTES = 4 * 1024 * 1024  # from a node
MAX_LOG_BYTES = 256 * 1024
FETCH_BYTES = 1024 * 1024
ITEM_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
HEARTBEAT_SECONDS = 30  # a watch with no news is answered after this long
RESCAN_SECONDS = 2
# How the refusals of `Resolve` end. A team's plan names the file's keys in their place.
NO_PROGRAM_REMEDY = "Install it there, give its absolute path, or launch with --env PATH=..."
NO_WORKSPACE_REMEDY = "Create it there, or name another with --workspace."


class Op(Generic[R]):
    """A request whose result is an `R`."""


@dataclass(frozen=True)
class NodeInfo:
    host: str
    python: str


@dataclass(frozen=True)
class Mark:
    """The latest moment of its hub that a node has seen: a start of the controller, and the hub's clock."""

    start: str
    clock: int


@dataclass(frozen=True)
class Runner:
    """A live runner. `pid` also names its process group."""

    agent: str
    attempt: int
    pid: int


@dataclass(frozen=True)
class Recalled:
    """The answer to `Recall`. A new node has no mark, and a folder copied over another has several."""

    marks: list[Mark]
    runners: list[Runner]


@dataclass(frozen=True)
class Recall(Op[Recalled]):
    """Ask, before `Hello`, for the node's mark and the runners that were started from its folder."""

    hub: str
    node: str


@dataclass(frozen=True)
class Hello(Op[NodeInfo]):
    """Take over the node: mark it with `start`, and fence out older helpers. It comes before any work.

    It changes nothing if the node has a mark of another start that is not among those `accepted`, or if the
    controller of that start still answers.
    """

    hub: str
    node: str
    start: str = "0"
    accepted: list[Mark] = field(default_factory=list[Mark])


@dataclass(frozen=True)
class Watched:
    """The answer to `Watch`: `agents` with unreported changes, and the MiB free if that is short."""

    agents: list[str]
    low_space: Optional[int] = None


@dataclass(frozen=True)
class Watch(Op[Watched]):
    """Wait until a spool changes, or the node's disk becomes or stops being short of space."""


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Resolve(Op[Resolved]):
    """Find a launch's program and workspace, or refuse before anything is recorded.

    `path` is a PATH to use. For a `checkout`, git must be there, and a relative program is left as it is.
    """

    program: str
    workspace: Optional[str]
    headless: bool
    path: Optional[str] = None
    checkout: bool = False


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class ProcessState:
    """What the node knows of the latest attempt. `unknown` means that it began on another host.

    With an adapter, it is `starting` until the runtime can take a message, and `suspended` once the
    runtime's session has changed. `inbox_only` means that the runtime lacks what the adapter needs.
    `detail` tells the operator why, or what a start waits for. `origin` says where the attempt began,
    in words that only the node reads.
    """

    attempt: int
    state: Literal["starting", "ready", "suspended", "exited", "unknown"]
    exit_code: Optional[int] = None
    detail: Optional[str] = None
    presence: Optional[Literal["idle", "busy", "approval"]] = None
    inbox_only: bool = False
    origin: Optional[str] = field(default=None, compare=False)


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class PlanCheckout(Op[bool]):
    """Give an attempt what its checkout is made from, before or after its `Start`. Safe to repeat.

    False means that the store must first be given the plan's commits.
    """

    record: LaunchRecord
    plan: CheckoutPlan


@dataclass(frozen=True)
class Stop(Op[ProcessState]):
    """End the processes, forget the environment values and seal the spool. Safe to repeat.

    Nothing starts afterwards. A spool that was never made is made, sealed and empty.
    `origin` is the last that the node reported, in case its folder has since been lost.
    """

    record: LaunchRecord
    origin: Optional[str] = None
    clock: int = 0


@dataclass(frozen=True)
class Park(Op[ProcessState]):
    """End this attempt's processes, and keep all that a later `Start` needs. Safe to repeat."""

    record: LaunchRecord
    attempt: int


@dataclass(frozen=True)
class DeliveryReport:
    """What the node holds of one delivery, named by its message's id."""

    message: str
    state: Literal[
        "absent",
        "node-stored",
        "uncertain",
        "adapter-submitted",
        "session-included",
        "tool-read",
        "failed",
        "cancelled",
    ]
    detail: Optional[str] = None


@dataclass(frozen=True)
class Item:
    """An outbox file: its name, the SHA-256 of its bytes, and the bytes in base64.

    In place of the bytes, `problem` says that the file is too large or is no regular file.
    """

    id: str
    digest: str
    data: str
    problem: Optional[Literal["too-large", "unreadable"]] = None


@dataclass(frozen=True)
class Verdict:
    """The committed outcome of the outbox item with this digest: one of `sent` and `rejection`."""

    id: str
    digest: str
    sent: Optional[Sent] = None
    rejection: Optional[Rejection] = None


@dataclass(frozen=True)
class AgentRequest:
    """An API call by a launched agent. `path` includes the query."""

    id: str
    method: str
    path: str
    body: Any = None
    key: Optional[str] = None


@dataclass(frozen=True)
class AgentResponse:
    id: str
    status: int
    body: Any


@dataclass(frozen=True)
class StoredReport:
    """A report from an attempt's adapter. The node keeps it under `name` until it is acknowledged."""

    name: str
    attempt: int
    report: Report


@dataclass(frozen=True)
class Exchanged:
    """The answer to an `Exchange`.

    `holds` answers `store`, `ask` and `cancel`, one for each. `more` asks for another exchange. Receipts,
    reports and outbox items are repeated until they are acknowledged; a request is passed on once per
    connection. `process` is read first, so an exit never overtakes the last sends and reports.
    """

    holds: list[DeliveryReport]
    receipts: list[DeliveryReport]
    outbox: list[Item]
    requests: list[AgentRequest]
    process: ProcessState
    more: bool
    stamp: int = 0
    reports: list[StoredReport] = field(default_factory=list[StoredReport])


@dataclass(frozen=True)
class Exchange(Op[Exchanged]):
    """One round for one spool. The helper applies all of it, durably, before it reports.

    While `waiting` is set, the outbox is neither sent nor watched, and the agent's tool shows the reason.

    `wake` names stored mail, of this exchange or an earlier one, that may now be submitted to the
    runtime; naming it again does nothing. While `paused` is set, nothing is submitted.

    `clock` moves the node's mark on. `stamp` is the highest that the spool has reported: one with a lower
    stamp refuses with `spool-behind`. `hashes` says what the mail in `ask` and `cancel` holds, and a
    spool that has other mail under one of these ids refuses with `diverged`.

    `recorded` names the reports that the hub has committed. `paused` already follows from them.
    """

    agent: str
    store: list[Message] = field(default_factory=list[Message])
    ask: list[str] = field(default_factory=list[str])
    cancel: list[str] = field(default_factory=list[str])
    acknowledge: list[DeliveryReport] = field(default_factory=list[DeliveryReport])
    verdicts: list[Verdict] = field(default_factory=list[Verdict])
    answers: list[AgentResponse] = field(default_factory=list[AgentResponse])
    waiting: Optional[str] = None
    wake: list[str] = field(default_factory=list[str])
    paused: bool = False
    clock: int = 0
    stamp: int = 0
    hashes: dict[str, str] = field(default_factory=dict[str, str])
    recorded: list[str] = field(default_factory=list[str])


@dataclass(frozen=True)
class Known:
    """A delivery that the node once held, and the last that it said of it."""

    message: Message
    held: DeliveryReport


@dataclass(frozen=True)
class Refill(Op[list[str]]):
    """Bring a spool that is behind up to these deliveries. Safe to repeat. The last one gives a `stamp`.

    Returns the ids of the mail that was left out, because its files must be pushed first.
    """

    agent: str
    mail: list[Known]
    stamp: Optional[int] = None


@dataclass(frozen=True)
class PlaceFile(Op[bool]):
    """Give a message that is about to be offered one of its files, under a name from `file_names`.

    Safe to repeat. False means that the blob must first be pushed to `blobs/<sha256>`.
    """

    agent: str
    message: str
    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class DropFiles(Op[bool]):
    """Delete the files that were placed for a message which will not be offered."""

    agent: str
    message: str


@dataclass(frozen=True)
class Rebind(Op[ProcessState]):
    """Bind a suspended agent to the session that its runtime now has."""

    agent: str


@dataclass(frozen=True)
class AnswerPrompt(Op[Literal["taken", "closed", "unknown"]]):
    """Give an answer to one prompt. `closed` means that the prompt had ended, or that another answer won.

    It is never queued or repeated. The node refuses only if the answer has not reached the runtime and never
    will: with `not-running`, `no-adapter` or `not-delivered`, or with the runtime's own refusal.
    """

    agent: str
    answer: Answer


@dataclass(frozen=True)
class Interrupt(Op[bool]):
    """End the running turn, and return whether there was one.

    It is refused as `AnswerPrompt` is, and with `outcome-unknown` if the runtime gave no result.
    """

    agent: str


@dataclass(frozen=True)
class Tail(Op[str]):
    """Return the last lines of an agent's log or terminal."""

    agent: str
    lines: int


@dataclass(frozen=True)
class Terminal(Op[list[str]]):
    """Return the command that attaches to an agent's terminal."""

    agent: str


@dataclass(frozen=True)
class Diagnose(Op[list[Check]]):
    """Run the node's own checks, among them a write, sync and read in its folder."""

    git: bool = False


@dataclass(frozen=True)
class ArchiveLocation:
    """A spool's place in the retained archive. `hub` is the id that the hub had at the launch."""

    hub: str
    run: str
    agent: str


@dataclass(frozen=True)
class Retain(Op[str]):
    """Move a sealed, drained spool to the node's archive, and prepare its inventory.

    Returns where it is. Safe to repeat: the inventory is made afresh each time.
    """

    location: ArchiveLocation


@dataclass(frozen=True)
class Pack(Op[bool]):
    """Prepare a tar file of an archived spool. False if the node does not have it."""

    location: ArchiveLocation


@dataclass(frozen=True)
class Fetch(Op[str]):
    """Return the next piece of what `Retain` or `Pack` prepared, in base64. It is empty at the end."""

    location: ArchiveLocation
    offset: int


@dataclass(frozen=True)
class Discard(Op[bool]):
    """Delete an archived spool, of which the controller has a verified copy."""

    location: ArchiveLocation


@dataclass(frozen=True)
class RetireHistory(Op[list[str]]):
    """Compress the logs and remove the launch folders of stopped agents not in `keep`. Returns whose."""

    keep: list[str]


OPS: dict[str, Any] = {op.__name__: op for op in cast(Any, Op).__subclasses__()}
