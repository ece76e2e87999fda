"""Finishing runs, giving up their history, and giving up on a machine."""

from dataclasses import field
from typing import Literal, Optional

from .frozen import frozen
from .records import Run
from .roster import Agent

ArchiveStep = Literal["exporting", "retaining", "deleting", "done"]


@frozen
class FinishPlan:
    """What a finish would do.

    `cancel` counts unread mail by recipient. `blocked` lists what would make a finish refuse. A finish that
    is given `confirmation` does no more than this. `open_tasks` counts those that would stay undone.
    """

    id: str
    name: str
    open: bool
    stop: list[Agent]
    remove: list[Agent]
    cancel: dict[str, int]
    blocked: list[str]
    confirmation: str = ""
    open_tasks: int = 0


@frozen
class Finish:
    """A request to finish a run.

    Joined agents move to a `successor`; unread mail then takes `cancel_unread`. `archive` is an absolute path
    on the controller, so only the owner may give one.
    """

    confirm: bool
    successor: Optional[str] = None
    cancel_unread: bool = False
    archive: Optional[str] = None


@frozen
class NewArchive:
    """A run to archive to `output`, an absolute path on the controller. Repeating it resumes it.

    `skip_damaged` gives up attachments whose bytes are missing or changed on the controller.
    """

    run: str
    output: str
    confirm: bool
    skip_damaged: bool = False


@frozen
class Archive:
    id: str
    name: str
    output: str
    step: ArchiveStep
    messages: int
    spools: int


@frozen
class ArchiveClosed:
    """A request to archive each closed run, or each that closed `before` a time, to a folder in `output`."""

    output: str
    confirm: bool
    before: Optional[str] = None
    skip_damaged: bool = False


@frozen
class RefusedRun:
    id: str
    name: str
    code: str
    message: str


@frozen
class ArchivedRuns:
    archived: list[Archive]
    refused: list[RefusedRun]


@frozen
class Finished:
    """The result of a finish.

    `late` is the mail that came after the plan and was cancelled unread: recipients, by message id. `refused`
    says why the hub refused what agents sent as they stopped.
    """

    id: str
    name: str
    state: Literal["closed", "archived"]
    successor: Optional[Run]
    archive: Optional[Archive]
    late: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    refused: list[str] = field(default_factory=list[str])


@frozen
class Confirmed:
    """The confirmation of an irreversible step. The reason is kept, audited and exported."""

    confirm: bool
    reason: str


@frozen
class PullArchives:
    """A request to copy a node's archived spools to `output`, an absolute path on the controller."""

    output: str


@frozen
class Pulled:
    files: list[str]


@frozen
class RetiredHistory:
    """The agents whose terminals were `retired`, and the reason for each that was `refused`."""

    retired: list[str]
    refused: list[str]


@frozen
class Bundle:
    """An export, archive, backup or snapshot that matches its hashes. `left_out` were skipped as damaged."""

    kind: Literal["export", "archive", "backup", "snapshot"]
    path: str
    id: Optional[str]
    messages: int
    files: list[str]
    left_out: list[str]


@frozen
class Imported:
    id: str
    name: str
    messages: int
    new: bool
