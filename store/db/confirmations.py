"""Confirmation codes. A plan carries one, and a step that is given it does no more than the plan showed."""

from collections.abc import Iterable
from hashlib import sha256

from ...rules.refusal import Refusal


def require(confirmed: bool, what: str) -> None:
    """Refuse a step that was asked for without --confirm, saying `what` it would do."""
    if not confirmed:
        raise Refusal("unconfirmed", what, "Repeat it with --confirm.")


def of(names: Iterable[str], newest: int = 0) -> str:
    """Return the code for a step that acts on `names` and would end deliveries up to the id `newest`."""
    return f"{sha256(' '.join(sorted(names)).encode()).hexdigest()[:24]}-{newest:016}"


def check(shown: str | None, present: str) -> None:
    """Refuse if the names differ from those `shown`, or newer mail has come. None confirms anything.

    Mail that was resolved meanwhile makes no difference, or a busy run could never be confirmed.
    """
    if shown is None:
        return
    (names, _, newest), (names_now, _, newest_now) = shown.partition("-"), present.partition("-")
    if names != names_now or newest < newest_now:
        cause = "Nothing was done, because what it would affect has changed since it was shown."
        raise Refusal("unconfirmed", cause, "Look at it again, and confirm that.")
