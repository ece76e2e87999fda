"""Finds the runs that are near or at a cap, and those whose cap on cost cannot see all their calls."""

from ...rules.work.usage import dollars, raise_caps
from ..agents import cap_turns
from ..db.models import Run
from ..db.sql import Row, Statement
from ..roster import members
from ..runs import usage
from .concern_survey import ConcernKey, Survey

_WITH_CAP = Statement(
    Run.select()
    .where(Run.state == "open", Run.max_tokens.is_null(False) | Run.max_cost.is_null(False))
    .order_by(Run.created)
)


def check(survey: Survey) -> None:
    for run in survey.db.rows(_WITH_CAP):
        _check_run(survey, run)
    for row in cap_turns.stranded(survey.db):
        run, name = row["run"], row["name"]
        cause = f"{members.describe(survey.db, name, run)} was interrupted at a cap, and has not gone on."
        survey.add(
            ConcernKey("usage", "interrupted", run, name), cause, f"Run `runbus agent continue {name}`."
        )


def _check_run(survey: Survey, run: Row) -> None:
    it, name = usage.of_run(survey.db, run), run["name"]
    near = [f"{it.tokens:,} of {it.max_tokens:,} tokens"] if it.near_max_tokens else []
    if it.near_max_cost:
        near.append(f"an estimated {dollars(it.cost or 0)} of {dollars(it.max_cost or 0)}")
    if near:
        held = ", so its turns are interrupted and its wakes held" * it.capped
        cause = f"The run {name} is {'at' if it.capped else 'near'} its cap{held}."
        if running := [row["label"] or row["name"] for row in cap_turns.running(survey.db, run["id"])]:
            cause += f" Not known to have stopped yet: {usage.some(running)}."
        cause += f" It has used {' and '.join(near)}. {it.caveat}"
        remedy = f"To allow more, run `{raise_caps(name, it)}`."
        survey.add(ConcernKey("usage", "reached" if it.capped else "near", run["id"]), cause.strip(), remedy)
    elif it.unpriced and not it.max_tokens:
        cause = f"The cap on the cost of {name} does not cover all its work. {it.caveat}"
        remedy = f"Cap its tokens too, with `runbus run cap {name} --max-tokens N`."
        survey.add(ConcernKey("usage", "unpriced", run["id"]), cause, remedy)
