"""Landing an operator's own commit on a run's branch."""

from ..rules.refusal import Refusal
from ..rules.work.code import Branches, pulled_top
from ..rules.work.landings import Landing, NewLanding, outcome, refusal_of
from . import landings
from .channel import Unreachable
from .mail import MailClient


def check_unchecked(found: Branches, unchecked: bool) -> None:
    """Refuse a push that would wait for a check which nobody runs."""
    if found.repository.check and not unchecked:
        cause = f"The run {found.name} has a check, and no node runs it for an operator's commits."
        raise Refusal("check-needed", cause, "Run it yourself, and then push with --no-check.")


def land(client: MailClient, found: Branches, commit: str, unchecked: bool) -> Landing:
    """Land a commit that the controller has. Return once the branch contains it, or else refuse."""
    landing = landings.follow(client, landings.ask(client, found.run, NewLanding(commit, unchecked)))
    if landing.is_open:
        raise Unreachable("outcome-unknown", outcome(landing), "Push again to learn how it ends.")
    landings.mark_seen(client, landing)
    if landing.state == "conflict":
        cause = f"{commit[:12]} conflicts with the run's branch, which is unchanged."
        remedy = f"Run `runbus run pull {found.name}`, merge {pulled_top(found.name)}/main, and push again."
        raise Refusal("conflict", "\n".join([f"{cause} {remedy}", *landing.files]))
    if refusal := refusal_of(landing):
        cause = f"{commit[:12]} was not pushed, and the run's branch is unchanged."
        raise Refusal(refusal.code, cause, landing.why or "")
    return landing
