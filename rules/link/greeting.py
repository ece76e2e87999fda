"""How a controller takes over a node, before any work."""

from dataclasses import field
from typing import Any, Optional

from ..frozen import frozen
from .wire import Op


@frozen
class NodeInfo:
    host: str
    python: str


@frozen
class Mark:
    """The latest moment of its hub that a node has seen: a start of the controller, and the hub's clock."""

    start: str
    clock: int


@frozen
class Runner:
    """A live runner. `pid` also names its process group."""

    agent: str
    attempt: int
    pid: int


@frozen
class Recalled:
    """The answer to `Recall`. A new node has no mark, and a folder copied over another has several.

    `adopter` is the start of the controller that last adopted the node.
    """

    marks: list[Mark]
    runners: list[Runner]
    adopter: Optional[str] = None


@frozen
class Recall(Op[Recalled]):
    """Ask, before `Hello`, for the node's mark and the runners that were started from its folder."""

    hub: str
    node: str


@frozen
class Hello(Op[NodeInfo]):
    """Take over the node: mark it with `start`, and fence out older helpers. It comes before any work.

    It changes nothing if the node has a mark of another start that is not among those `accepted`, or if the
    controller of that start still answers. With `adopt`, neither stands in its way, and the node records
    `start` as its adopter.
    """

    hub: str
    node: str
    start: str = "0"
    accepted: list[Mark] = field(default_factory=list[Mark])
    adopt: bool = False


OPS: dict[str, Any] = {op.__name__: op for op in (Recall, Hello)}
