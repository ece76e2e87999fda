"""What a measurement is. To add one, put a `@measurement` function in any module of measurements/."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    """`folder` is empty, and is removed afterwards. With `peers`, a comparison may start them."""

    folder: Path
    short: bool
    peers: bool = False


@dataclass(frozen=True)
class Figure:
    """`basis` is what the value was worked out from. The manual shows targets, and each `headline`."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    basis: str = ""
    headline: bool = False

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
COMPARISONS: set[str] = set()


def measurement(function: Measurement) -> Measurement:
    """The function's name is the one to type, and its docstring is the help."""
    MEASUREMENTS[function.__name__] = function
    return function


def comparison(function: Measurement) -> Measurement:
    """A measurement that sets peers beside runbus, where it can."""
    COMPARISONS.add(function.__name__)
    return measurement(function)


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 or value == int(value) else 1 if value >= 10 else 2}f}"


def ratio(name: str, ours: float, other: float, unit: str, **target: float) -> Figure:
    return Figure(name, ours / other, "x", basis=f"{number(ours)} against {number(other)} {unit}", **target)


def worst(name: str, ratios: list[Figure], at_most: float) -> Figure:
    """One target for many ratios. Its basis names each that misses, or else the highest."""
    ranked = sorted(ratios, key=lambda each: -each.value)
    named = [each for each in ranked if each.value > at_most] or ranked[:1]
    basis = "; ".join(f"{each.name}: {each.basis}" for each in named)
    return Figure(f"{name}, worst of {len(ratios)}", ranked[0].value, "x", at_most=at_most, basis=basis)
