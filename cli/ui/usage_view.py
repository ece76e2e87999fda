"""Prints tokens and estimated cost for an operator."""

from collections.abc import Sequence

from ...rules.records import Run
from ...rules.work.usage import ModelUsage, dollars, raise_caps
from .output import Paint, passage, say


def cost(rows: Sequence[ModelUsage]) -> str:
    """Format the rows' estimated cost, with `+` if some of their calls have no known price."""
    known = sum(it.cost or 0 for it in rows)
    return dollars(known) + "+" * any(it.unpriced_calls for it in rows) if known else "unknown"


def show_totals(run: Run) -> None:
    """Print a run's totals against its caps, what they leave out, and how to go on at a cap."""
    it = run.usage
    tokens = f"{it.tokens:,}" + (f" of at most {it.max_tokens:,}" if it.max_tokens else "")
    is_known = it.cost or not (it.tokens or it.unmeasured)
    estimate = dollars(it.cost or 0) + "+" * bool(it.unpriced) if is_known else "unknown"
    cap = f", capped at {dollars(it.max_cost)}" if it.max_cost else ""
    say(f"In all: {tokens} tokens. Estimated cost: {estimate}{cap}.")
    if it.caveat:
        passage(it.caveat, "dim", indent="")
    if it.capped and run.state == "open":
        say(
            Paint(
                f"It is at its cap, so its wakes are held. Raise it with `{raise_caps(run.name, it)}`.", "red"
            )
        )
