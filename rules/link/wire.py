"""The frames between the controller and a node's helper, and the exchange of mail.

Each frame is one line of JSON. The controller sends `{"id", "op", "args"}`, where `op` is the name of
an `Op` in this folder; the helper answers `{"id", "result"}` or `{"id", "error": {"code", "message"}}`,
in any order. The controller installs its own helper, so both ends always have the same version of these.
"""

from dataclasses import field
from typing import Any, Generic, Literal, Optional, TypeVar

from ..frozen import frozen
from ..mail import Message, Rejection, Sent
from .reports import Report

R = TypeVar("R")

BATCH = 8  # of each kind of thing, in one exchange
MAX_FRAME_BYTES = 4 * 1024 * 1024  # from a node
ITEM_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
HEARTBEAT_SECONDS = 30  # a watch with no news is answered after this long
RESCAN_SECONDS = 2


class Op(Generic[R]):
    """A request whose result is an `R`."""


@frozen
class ProcessState:
    """What the node knows of the latest attempt. It is `unknown` if it began on another host, or its `job`
    cannot be asked about. That is the id of its Slurm job or container, which may be `queued`.

    With an adapter, it is `starting` until the runtime can take a message, and `suspended` once the
    runtime's session has changed. `inbox_only` means that the runtime lacks what the adapter needs.
    `detail` tells the operator why, or what a start waits for. `origin` says where the attempt began,
    in words that only the node reads. `older_tool` means that another version of the helper began it.
    """

    attempt: int
    state: Literal["starting", "ready", "suspended", "exited", "unknown"]
    exit_code: Optional[int] = None
    detail: Optional[str] = None
    presence: Optional[Literal["idle", "busy", "approval"]] = None
    inbox_only: bool = False
    origin: Optional[str] = field(default=None, compare=False)
    older_tool: bool = field(default=False, compare=False)
    job: Optional[str] = None
    queued: bool = False


@frozen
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


@frozen
class Item:
    """An outbox file: its name, the SHA-256 of its bytes, and the bytes in base64.

    In place of the bytes, `problem` says that the file is too large or is no regular file.
    """

    id: str
    digest: str
    data: str
    problem: Optional[Literal["too-large", "unreadable"]] = None


@frozen
class Ahead:
    """An outbox's first items, sent ahead of an exchange. They are on disk, and `stamp` is the spool's."""

    agent: str
    items: list[Item]
    stamp: int


@frozen
class Watched:
    """The answer to `Watch`: `agents` with unreported changes, and the MiB free if that is short.

    `ahead` is from one of these agents. `challenges` are from other helpers, which ask whether this
    controller is alive.
    """

    agents: list[str]
    low_space: Optional[int] = None
    ahead: Optional[Ahead] = None
    challenges: list[str] = field(default_factory=list[str])


@frozen
class Watch(Op[Watched]):
    """Wait until a spool changes, or the node's disk becomes or stops being short of space.

    Several may be open, and the oldest is answered first. `met` repeats the `challenges` of an answer.
    """

    met: list[str] = field(default_factory=list[str])


@frozen
class Verdict:
    """The committed outcome of the outbox item with this digest: one of `sent` and `rejection`."""

    id: str
    digest: str
    sent: Optional[Sent] = None
    rejection: Optional[Rejection] = None


@frozen
class AgentRequest:
    """An API call by a launched agent. `path` includes the query."""

    id: str
    method: str
    path: str
    body: Any = None
    key: Optional[str] = None


@frozen
class AgentResponse:
    id: str
    status: int
    body: Any


@frozen
class StoredReport:
    """A report from an attempt's adapter. The node keeps it under `name` until it is acknowledged."""

    name: str
    attempt: int
    report: Report


@frozen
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


@frozen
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


@frozen
class Known:
    """A delivery that the node once held, and the last that it said of it."""

    message: Message
    held: DeliveryReport


@frozen
class Refill(Op[list[str]]):
    """Bring a spool that is behind up to these deliveries. Safe to repeat. The last one gives a `stamp`.

    Returns the ids of the mail that was left out, because its files must be pushed first.
    """

    agent: str
    mail: list[Known]
    stamp: Optional[int] = None


@frozen
class PlaceFile(Op[bool]):
    """Give a message that is about to be offered one of its files, under a name from `file_names`.

    Safe to repeat. False means that the blob must first be pushed to `blobs/<sha256>`.
    """

    agent: str
    message: str
    name: str
    size: int
    sha256: str


@frozen
class Ping(Op[bool]):
    """Do nothing, and answer at once."""


@frozen
class DropFiles(Op[bool]):
    """Delete the files that were placed for a message which will not be offered."""

    agent: str
    message: str


OPS: dict[str, Any] = {op.__name__: op for op in (Watch, Ping, Exchange, Refill, PlaceFile, DropFiles)}
