"""Landings: their public types, and the words for each outcome."""

from dataclasses import field
from typing import Literal, Optional

from ..frozen import frozen
from ..refusal import Refusal
from ..text.phrases import span
from ..text.wrapper import wrap_content

LandingState = Literal[
    "waiting", "checking", "moving", "landed", "contained", "conflict", "check-failed", "failed", "cancelled"
]  # fmt: skip

OUTPUT_CHARACTERS = 4000
CANNOT_RUN, _NOT_FOUND = 126, 127  # a shell's exit codes

_UNCHANGED = "The run's branch is unchanged."
_SETTINGS = "The fault may be in the run's settings, which an operator can change: `runbus run set --help`."
_PROGRESS = {"waiting": "waits for its turn", "checking": "is being checked", "moving": "is being stored"}


@frozen
class NewLanding:
    """A commit to land. Only an operator may set `unchecked`, which leaves out the run's check."""

    commit: str
    unchecked: bool = False


@frozen
class Landing:
    """A request to merge the commit `tip` into a run's branch, which was at `onto` when its turn came.

    `commit` is the result of the merge, and once it has `landed`, what the branch became. `contained` means
    that the branch had `tip` already. `checked` says that the run's check passed on `commit`. `files` are
    those in conflict, `output` is the end of a failed check's, and `why` explains any other end.
    """

    id: int
    run_id: str
    asker: str
    tip: str
    asked: str
    state: LandingState
    onto: Optional[str] = None
    commit: Optional[str] = None
    checked: bool = False
    files: list[str] = field(default_factory=list[str])
    output: Optional[str] = None
    why: Optional[str] = None
    ended: Optional[str] = None

    @property
    def is_open(self) -> bool:
        return self.ended is None


@frozen
class CheckVerdict:
    """How the check of `commit` ended. `status` is that of its last `step`, or None at the time limit."""

    commit: str
    step: Literal["set-up", "check"]
    status: Optional[int]
    output: str = ""

    @property
    def passed(self) -> bool:
        return self.step == "check" and self.status == 0

    def why(self, seconds: int) -> str:
        """Explain a failure. `seconds` is the time limit."""
        what = "The check" if self.step == "check" else "The set-up command before the check"
        if self.status is None:
            return f"{what} reached the time limit of {span(seconds)}. {_SETTINGS}"
        if trouble := {CANNOT_RUN: "could not be run", _NOT_FOUND: "was not found"}.get(self.status):
            return f"{what} exited with {self.status}: a command {trouble}. {_SETTINGS}"
        return f"{what} exited with {self.status}."


def refusal_of(landing: Landing) -> Optional[Refusal]:
    """Return the refusal for a landing that ended without landing. What a node said is in the wrapper."""
    if landing.state == "conflict":
        cause = f"{landing.tip[:12]} conflicts with the run's branch. {landing.why} {_UNCHANGED}"
        remedy = "Run `git merge runbus/main`, resolve the conflicts, commit, and land again."
        return Refusal("conflict", f"{cause} {remedy}\n{wrap_content({'files': landing.files})}")
    if landing.state == "check-failed":
        cause = (
            f"{landing.tip[:12]} did not pass, as merged with the run's branch. {landing.why} {_UNCHANGED}"
        )
        remedy = "Run `git merge runbus/main` to get that tree, fix it, commit, and land again."
        if (landing.why or "").endswith(_SETTINGS):
            cause = f"{landing.tip[:12]} was not landed. {landing.why} {_UNCHANGED}"
            remedy = "Unless your change caused this, tell the operator, and land again once it is mended."
        return Refusal("check-failed", f"{cause} {remedy}\n{wrap_content({'end_of_output': landing.output})}")
    if landing.state in ("failed", "cancelled"):
        cause = f"{landing.tip[:12]} was not landed. {_UNCHANGED} Land again once the cause is gone."
        return Refusal(f"landing-{landing.state}", f"{cause}\n{wrap_content({'cause': landing.why})}")
    return None


def outcome(landing: Landing) -> str:
    """Say how a landing ended, or how far it is."""
    tip, commit = landing.tip[:12], (landing.commit or "")[:12]
    if refusal := refusal_of(landing):
        return refusal.message
    if landing.state == "contained":
        return f"Nothing new to land: the run's branch already has {tip}."
    if landing.state == "landed":
        return f"Landed {tip}: the run's branch moved to {commit}." + " The check passed." * landing.checked
    return f"{tip} has not landed yet: landing {landing.id} {_PROGRESS[landing.state]}."
