"""Usage: the tokens that runtimes report, their estimated cost in USD, and a run's caps on both."""

from dataclasses import dataclass, field
from typing import Optional

from ..refusal import Refusal, quote

KINDS = ("input", "output", "cache_read", "cache_write")
_HIGHEST_CAP = 10**15


@dataclass(frozen=True)
class ModelUsage:
    """One agent's calls of one model. `input` leaves out cached tokens.

    `cost` is an estimate that leaves out `unpriced_calls`, and is null if no call has a price.
    """

    agent: str
    label: Optional[str]
    model: str
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost: Optional[float]
    calls: int
    unpriced_calls: int

    @property
    def tokens(self) -> int:
        return sum(getattr(self, kind) for kind in KINDS)


@dataclass(frozen=True)
class RunUsage:
    """A run's tokens, cached ones included, and their estimated cost. It is `capped` once at either cap.

    The cost leaves out calls of the `unpriced` agents, and both leave out the `unmeasured` ones, which have
    reported no usage. `caveat` says so in words.
    """

    tokens: int = 0
    cost: Optional[float] = None
    max_tokens: Optional[int] = None
    max_cost: Optional[float] = None
    capped: bool = False
    unpriced: list[str] = field(default_factory=list[str])
    unmeasured: list[str] = field(default_factory=list[str])
    caveat: str = ""


@dataclass(frozen=True)
class ChangeCaps:
    """New caps for a run. One that is not given stays as it is or, with `remove`, is removed."""

    max_tokens: Optional[int] = None
    max_cost: Optional[float] = None
    remove: bool = False


def check_caps(max_tokens: Optional[int], max_cost: Optional[float]) -> None:
    for what, cap in (("tokens", max_tokens), ("cost", max_cost)):
        if cap is not None and not 0 < cap <= _HIGHEST_CAP:
            remedy = f"Give a number above 0, and at most {_HIGHEST_CAP:,}."
            raise Refusal("invalid", f"The cap on {what} cannot be {quote(cap)}.", remedy)


def dollars(amount: float) -> str:
    """Format USD in cents, or with more places where cents would make it look like nothing."""
    return f"${amount:,.2f}" if amount >= 0.01 else f"${max(amount, 1e-6):.6f}".rstrip("0")
