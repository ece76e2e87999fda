"""The commits that a message carries."""

from ..frozen import frozen

MOST_NAMED = 20
# The code of a send that lacks only its commits: supply them, and send it again.
MISSING_COMMIT = "missing-commit"


@frozen
class Commit:
    """A commit of a message. `subject` is untrusted text."""

    id: str
    subject: str


def mail_ref(run: str, message: str) -> str:
    """Return the ref of a message's commit, in its recipient's repository. `run` is the run's id."""
    return f"refs/runbus/mail/{run}/{message}"
