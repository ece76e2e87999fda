"""The commits that a message carries."""

from dataclasses import dataclass

MOST_NAMED = 20
# The code of a send that lacks only its commits: supply them, and send it again.
MISSING_COMMIT = "missing-commit"


@dataclass(frozen=True)
class Commit:
    """A commit of a message. `subject` is untrusted text."""

    id: str
    subject: str


def mail_ref(run: str, message: str) -> str:
    """Return the ref of a message's commit, in its recipient's repository. `run` is the run's id."""
    return f"refs/runbus/mail/{run}/{message}"
