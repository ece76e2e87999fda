"""Usage: the tokens that runtimes report, their estimated cost in USD, and a run's caps on both."""

import math
from dataclasses import field
from typing import Optional

from ..frozen import frozen
from ..limits import WARN_FROM
from ..refusal import Refusal, quote

KINDS = ("input", "output", "cache_read", "cache_write")
_HIGHEST_CAP = 10**15
# The least room that a suggested cap leaves, which is more than one large call takes.
_ROOM_TOKENS, _ROOM_COST = 2_000_000, 5


@frozen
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


@frozen
class RunUsage:
    """A run's tokens, cached ones included, and their estimated cost. It is `capped` once at either cap.

    The cost leaves out calls of the `unpriced` agents, and both leave out the `unmeasured` ones, which may
    have worked and have reported no usage. `caveat` says so in words.
    """

    tokens: int = 0
    cost: Optional[float] = None
    max_tokens: Optional[int] = None
    max_cost: Optional[float] = None
    capped: bool = False
    unpriced: list[str] = field(default_factory=list[str])
    unmeasured: list[str] = field(default_factory=list[str])
    caveat: str = ""

    @property
    def near_max_tokens(self) -> bool:
        return bool(self.max_tokens and self.tokens >= WARN_FROM * self.max_tokens)

    @property
    def near_max_cost(self) -> bool:
        return bool(self.max_cost and self.cost and self.cost >= round(WARN_FROM * self.max_cost, 9))


@frozen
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
    return "< $0.01" if 0 < amount < 0.01 else f"${amount:,.2f}"


def raise_caps(run: str, it: RunUsage) -> str:
    """Return the command that raises each cap which is nearly used up, to allow at least as much again."""
    command = f"runbus run cap {run}"
    if it.max_tokens and it.near_max_tokens:
        command += f" --max-tokens {_round_up(it.tokens + max(it.tokens, it.max_tokens, _ROOM_TOKENS))}"
    if it.max_cost and it.cost and it.near_max_cost:
        command += f" --max-cost {_round_up(it.cost + max(it.cost, it.max_cost, _ROOM_COST))}"
    return command


def _round_up(amount: float) -> int:
    """Round up to a whole number of two significant digits."""
    step: int = 10 ** max(len(str(int(amount))) - 2, 0)
    return min(math.ceil(amount / step) * step, _HIGHEST_CAP)
