"""The checks of `runbus doctor`: their results, and the request that a node run its own."""

from typing import Any, Literal, Optional

from ..engines import EngineTrial
from ..frozen import frozen
from .wire import Op


@frozen
class Check:
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    fix: Optional[str] = None


@frozen
class Diagnose(Op[list[Check]]):
    """Run the node's own checks, among them a write, sync and read in its folder."""

    git: bool = False


@frozen
class TryEngine(Op[Check]):
    """Start a short command as an agent with these options is started, wait for it, and leave nothing."""

    trial: EngineTrial


OPS: dict[str, Any] = {"Diagnose": Diagnose, "TryEngine": TryEngine}
