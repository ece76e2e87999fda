"""The digest: one page on what needs a human, and on what each agent did."""

from dataclasses import dataclass
from typing import Optional

from .concerns import Concern
from .records import Run
from .roster import Agent
from .usage import ModelUsage


@dataclass(frozen=True)
class RunDigest:
    """A run with its totals, its agents with their last words, and their usage in the digest's period."""

    run: Run
    agents: list[Agent]
    usage: list[ModelUsage]


@dataclass(frozen=True)
class Digest:
    """`concerns` are those open now, whenever they started. With no `since`, the period is the whole run."""

    since: Optional[str]
    concerns: list[Concern]
    runs: list[RunDigest]
