"""What the controller asks of a node for a landing's check."""

from dataclasses import field
from typing import Any, Optional

from ..frozen import frozen
from ..work.code import CopiedFile
from ..work.landings import CheckVerdict
from .wire import Op


def checked_ref(run: str) -> str:
    """Return the ref in a node's store that keeps the commit of a run's latest check."""
    return f"refs/runbus/checks/{run}"


@frozen
class CheckJob:
    """One landing's check of `commit`. `setup` runs first, and the two share the limit of `seconds`."""

    landing: int
    commit: str
    command: str
    seconds: int
    setup: Optional[str] = None
    copied: list[CopiedFile] = field(default_factory=list[CopiedFile], repr=False)


@frozen
class RunCheck(Op[Optional[CheckVerdict]]):
    """Start a check with this agent's environment, and wait `seconds` for its verdict. Safe to repeat.

    The node's store of `repository` must have the commit.
    """

    agent: str
    repository: str
    job: CheckJob
    seconds: float


@frozen
class EndCheck(Op[bool]):
    """End a landing's check, if it still runs."""

    agent: str
    landing: int


OPS: dict[str, Any] = {op.__name__: op for op in (RunCheck, EndCheck)}
