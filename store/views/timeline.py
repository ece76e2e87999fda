"""A run's usage over time, as running totals for each agent."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from peewee import fn

from ...rules.work.usage import ModelUsage
from ..db.models import Period
from ..db.sql import Row, Session, Statement, slot
from ..runs import usage

Measure = Literal["cost", "tokens"]
Span = Literal["hour", "half-day", "days", "weeks", "months"]

# The seconds in a period of each span, and how many periods are kept, as in the table `period`.
_STEPS: dict[Span, int] = {"hour": 60, "half-day": 600, "days": 3600, "weeks": 21_600, "months": 86_400}
_PERIODS = 72
_MOST_SERIES = 7

_OF_STEP = (Period.run == slot("run")) & (Period.step == slot("step"))
_LATEST = Statement(Period.select(fn.MAX(Period.number)).where(_OF_STEP))
_FROM = _OF_STEP & (Period.number >= slot("first"))
_CALLS = Statement(Period.select(fn.TOTAL(Period.calls)).where(_FROM))
_ROWS = Statement(Period.select().where(_FROM).order_by(Period.number))


@dataclass(frozen=True)
class Series:
    """What some `agents` had used by the end of each period. Only the last series can have several.

    A total of cost leaves out that many `unpriced_calls`, and is null if none of its calls has a price.
    """

    agents: list[str]
    totals: list[float | None]
    unpriced_calls: list[int]


@dataclass(frozen=True)
class Timeline:
    """Up to 72 periods of `step` seconds, the last of which has the run's latest call.

    `starts` has the start of each. `series` has the biggest user first.
    """

    measure: Measure
    span: Span
    step: int
    starts: list[str]
    series: list[Series]


def of_run(db: Session, run: Row, measure: Measure | None, span: Span | None) -> Timeline:
    """By default, measure cost unless it is unknown or only tokens are capped, and span every call."""
    totals = usage.by_model(db, run["id"])
    by_cost = run["cost"] is not None and bool(run["max_cost"] or not run["max_tokens"])
    measure = measure or ("cost" if by_cost else "tokens")
    calls = sum(it.calls for it in totals)
    span = span or _shortest_span(db, run["id"], calls)
    step = _STEPS[span]
    first = _first(db, run["id"], step)
    rows = db.rows(_ROWS, run=run["id"], step=step, first=first)
    if not rows:
        return Timeline(measure, span, step, [], [])
    has_all = sum(row["calls"] for row in rows) == calls
    numbers = range(rows[0]["number"] if has_all else first, rows[-1]["number"] + 1)
    starts = [datetime.fromtimestamp(it * step, UTC).isoformat(timespec="milliseconds") for it in numbers]
    series = [_series(agents, measure, numbers, totals, rows) for agents in _groups(totals, measure)]
    return Timeline(measure, span, step, starts, series)


def _first(db: Session, run: str, step: int) -> int:
    return (db.value(_LATEST, run=run, step=step) or 0) - _PERIODS + 1


def _shortest_span(db: Session, run: str, calls: int) -> Span:
    for span, step in _STEPS.items():
        if db.value(_CALLS, run=run, step=step, first=_first(db, run, step)) == calls:
            return span
    return "months"


def _groups(totals: list[ModelUsage], measure: Measure) -> list[list[str]]:
    """Return the biggest users one by one, and then the others together."""
    used: dict[str, float] = defaultdict(float)
    for it in totals:
        used[it.agent] += getattr(it, measure) or 0
    agents = sorted(used, key=lambda it: -used[it])
    alone = len(agents) if len(agents) <= _MOST_SERIES else _MOST_SERIES - 1
    return [group for group in (*([it] for it in agents[:alone]), agents[alone:]) if group]


def _series(
    agents: list[str], measure: Measure, numbers: range, totals: list[ModelUsage], rows: list[Row]
) -> Series:
    """Count back from the totals, which also have the calls from before the first period."""
    names = set(agents)
    own, periods = [it for it in totals if it.agent in names], [it for it in rows if it["agent"] in names]

    def running(column: str) -> list[float]:
        added = Counter[int]()
        for row in periods:
            added[row["number"]] += row[column]
        total: float = sum(getattr(it, column) or 0 for it in own) - added.total()
        return [max(round(total := total + added[number], 6), 0) for number in numbers]

    if measure == "tokens":
        return Series(agents, [*running("tokens")], [0] * len(numbers))
    unpriced = [int(it) for it in running("unpriced_calls")]
    points = zip(running("cost"), running("calls"), unpriced, strict=True)
    return Series(
        agents, [None if 0 < left_out == calls else cost for cost, calls, left_out in points], unpriced
    )
