"""The requests by which a hub learns what a node holds beyond it. They need no `Hello`."""

from typing import Any, Optional

from ..frozen import frozen
from ..mail import Message, Sent
from .greeting import Runner
from .launches import LaunchRecord
from .wire import DeliveryReport, Item, Op, ProcessState


@frozen
class HeldLaunch:
    """An agent that has a spool. `head` is its run's branch, as the node was last given it."""

    record: LaunchRecord
    process: ProcessState
    stopped: bool
    head: Optional[str] = None
    parked: bool = False


@frozen
class Surveyed:
    """A node's agents. `adopter` is the start of the controller that last adopted it.

    `in_use` says that another controller answers its helper. `archived` names the agents whose spools are in
    its archive, and `unreadable` those whose records are damaged.
    """

    launches: list[HeldLaunch]
    runners: list[Runner]
    archived: list[str]
    unreadable: list[str]
    adopter: Optional[str]
    in_use: bool


@frozen
class Survey(Op[Surveyed]):
    """List the node's agents. Only with `challenge` does it look for another controller, which takes time."""

    hub: str
    node: str
    challenge: bool


@frozen
class HeldCopy:
    """A delivery in a spool. `direct` says that it was to wake its reader."""

    message: Message
    report: DeliveryReport
    direct: bool


@frozen
class HeldSend:
    """An outbox item, with its result and the time of that if it has one."""

    item: Item
    sent: Optional[Sent] = None
    at: float = 0


@frozen
class SpoolPage:
    """Some of a spool's mail. `emptied` are cancelled deliveries without content. `last` continues it."""

    copies: list[HeldCopy]
    sends: list[HeldSend]
    emptied: list[str]
    unreadable: list[str]
    last: Optional[str]


@frozen
class ReadSpool(Op[SpoolPage]):
    hub: str
    node: str
    agent: str
    after: str = ""


OPS: dict[str, Any] = {op.__name__: op for op in (Survey, ReadSpool)}
