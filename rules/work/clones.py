"""What the hub and a joined agent's own clone tell each other."""

from dataclasses import field
from typing import Optional

from ..frozen import frozen
from .attachments import Attachment
from .code import Repository

MAX_HAVES = 4096
# git finds it as `runbus/main`. Under refs/remotes/ it could clash with a remote's, or with `run pull`'s.
RUN_BRANCH_HERE = "refs/runbus/main"


@frozen
class SharedHistory:
    """A run's repository, its branch's `head`, and a sample of the `commits` to build on."""

    run_id: str
    repository: Repository
    head: str
    commits: list[str]


@frozen
class OfferedCommit:
    """A commit to send or land. `pack` is an uploaded git pack of what it needs beyond the shared history."""

    commit: str
    pack: Optional[Attachment] = None


@frozen
class WantedHistory:
    """Asks for the run's branch, and the commit of one's `message`, `landing` or `task`, beyond `haves`."""

    haves: list[str] = field(default_factory=list[str])
    message: Optional[str] = None
    landing: Optional[int] = None
    task: Optional[str] = None
