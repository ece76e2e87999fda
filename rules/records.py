"""What the API tells operators about the hub."""

from dataclasses import field
from typing import Literal, Optional

from .body import Body, MessageType
from .frozen import frozen
from .mail import Message, Receipt
from .roster import Agent, Scope
from .states import NodeState, RunState
from .work.approvals import Approval
from .work.attachments import Attachment
from .work.code import Repository
from .work.concerns import Concern, Incident
from .work.landings import Landing
from .work.snapshots import Snapshot
from .work.tasks import TaskSummary
from .work.usage import ModelUsage, RunUsage


@frozen
class Wakes:
    """A run's wakes: `budget` is how many more agents may start, and `held` how many wait."""

    by_default: bool
    budget: int
    paused: bool
    held: int


@frozen
class Preview:
    """A direct send as it would be stored. `confirmation` fits only this message, names and key.

    `held` gives the reason for each recipient whose wake would be held now.
    """

    key: str
    confirmation: str
    run: str
    to: list[Agent]
    cc: list[Agent]
    type: MessageType
    subject: Optional[str]
    body: Body
    attachments: list[Attachment] = field(default_factory=list[Attachment])
    held: dict[str, str] = field(default_factory=dict[str, str])


@frozen
class Run:
    """A run. `deliveries` counts delivery records by state. `closed` is the time of its closing."""

    id: str
    name: str
    state: RunState
    created: str
    messages: int
    deliveries: dict[str, int]
    wakes: Wakes
    usage: RunUsage = field(default_factory=RunUsage)
    repository: Optional[Repository] = None
    closed: Optional[str] = None


@frozen
class Node:
    """A node.

    `agents` counts those not yet stopped, `archives` its archived spools; `detail` explains `state`.
    In the answer to its removal, `keeps_values` says that it may still hold templates' values.
    """

    name: str
    target: Optional[str]
    state: NodeState
    detail: Optional[str]
    fingerprint: Optional[str]
    host: Optional[str]
    python: Optional[str]
    agents: int
    archives: int = 0
    keeps_values: bool = False


@frozen
class Prompt:
    """A question from SSH. A `host-key` prompt takes `yes`; a `secret` one must not be echoed."""

    kind: Literal["host-key", "secret", "text"]
    text: str


@frozen
class Adoption:
    """What adopting a node recovers, and what stays missing. `in_use`: another controller was connected."""

    node: str
    step: Literal["planned", "adopted", "unneeded"]
    recovered: list[str]
    missing: list[str]
    in_use: bool = False


@frozen
class Login:
    """One step of adding, logging in to or adopting a node: a prompt to answer, or the node at the end."""

    id: str
    prompt: Optional[Prompt] = None
    node: Optional[Node] = None
    adoption: Optional[Adoption] = None


@frozen
class Token:
    """An operator's token. The secret, `token`, is shown only when it is made.

    A console session that a device remembers has its name in `device`, and its last request in `used`.
    """

    id: str
    name: str
    scopes: list[Scope]
    created: str
    revoked: Optional[str]
    token: Optional[str] = None
    device: Optional[str] = None
    used: Optional[str] = None


@frozen
class AuditEntry:
    """What someone did. `text` says it in a sentence, with names in place of ids."""

    id: int
    ts: str
    operator: str
    credential: Optional[str]
    action: str
    target: str
    detail: Optional[str]
    text: str = ""


@frozen
class Event:
    """One change. `subject` is an id, or names an agent, run or node; `state` is what it became."""

    id: int
    ts: str
    kind: Literal[
        "message", "receipt", "agent", "presence", "run", "node", "rejection", "approval", "landing", "task"
    ]
    run_id: Optional[str]
    subject: str
    state: Optional[str]
    message: Optional[Message] = None
    receipt: Optional[Receipt] = None
    approval: Optional[Approval] = None


@frozen
class Interrupted:
    """`interrupted` is false if no turn was running. `message` says the same in a sentence."""

    agent: str
    interrupted: bool
    message: str


@frozen
class Waited:
    """The message or the exit that ended a wait. Neither, if the time ran out."""

    message: Optional[Message] = None
    exited: Optional[Agent] = None


@frozen
class Usage:
    limit: str
    used: int
    allowed: int


@frozen
class Status:
    """The hub at a glance.

    `agents` counts by shown state, `largest` are the fullest runs, `warnings` need a human.
    `snapshot` is the newest. `archive_folder` is where automatic archival writes, if it is on.
    """

    url: str
    public_url: str
    pid: int
    version: str
    started: str
    state_dir: str
    open_runs: int
    nodes: list[Node]
    agents: dict[str, int]
    capacity: list[Usage]
    largest: list[Run]
    warnings: list[str]
    snapshot: Optional[Snapshot] = None
    archive_folder: Optional[str] = None


@frozen
class Log:
    text: str


@frozen
class Changes:
    """The files in which an agent had unlanded changes at its last save: their `count`, and the first 100."""

    agent: str
    count: int
    files: list[str]
    saved: Optional[str]


@frozen
class RunDigest:
    """A run with its totals, its agents with their last words, and their usage in the digest's period.

    `questions` are its agents' newest that have no answer, less those that are concerns. `landings` counts
    those that ended in the period, by state. `refused` are those that failed, and were not tried again.
    """

    run: Run
    agents: list[Agent]
    usage: list[ModelUsage]
    questions: list[Message]
    changes: list[Changes]
    tasks: TaskSummary
    landings: dict[str, int] = field(default_factory=dict[str, int])
    refused: list[Landing] = field(default_factory=list[Landing])


@frozen
class Digest:
    """One page on what needs a human now, and on each run. With no `since`, its period is the whole run.

    `incidents` are the period's latest, oldest first, and `earlier_incidents` counts those left out.
    `unread` counts the caller's own mail.
    """

    since: Optional[str]
    concerns: list[Concern]
    runs: list[RunDigest]
    incidents: list[Incident]
    earlier_incidents: int
    unread: int
