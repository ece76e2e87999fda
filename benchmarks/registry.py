"""What a measurement is. To add one, write a `@measurement` function and import its module in `__main__`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    """`folder` is empty, and is removed afterwards."""

    folder: Path
    short: bool


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        """None where there is no target."""
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


@dataclass(frozen=True)
class Outcome:
    """`exactly_once` is what `arrivals.exactly_once` returned, and `raised` is the cluster's."""

    work: str
    figures: list[Figure]
    exactly_once: int
    raised: dict[str, int] = field(default_factory=dict[str, int])


Measurement = Callable[[Trial], Outcome]
MEASUREMENTS: dict[str, Measurement] = {}


def measurement(function: Measurement) -> Measurement:
    """The function's name is the one to type, and its docstring is the help."""
    MEASUREMENTS[function.__name__] = function
    return function
