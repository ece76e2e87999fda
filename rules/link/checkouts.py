"""What controller and node share about checkouts: the names of stores and refs, and a checkout's plan."""

from dataclasses import field
from typing import Optional

from ..frozen import frozen
from ..work.code import DEFAULT_CHECK_SECONDS, CopiedFile, check_commit

# How the detail of a starting agent begins, at each ordinary step before its command runs.
FETCHING = "Its run's repository is on the way to its node."
MAKING = "Its checkout is being made."
SETTING_UP = "Its set-up command is running."

CONTAINED = "containers"


def is_preparing(state: str, detail: Optional[str]) -> bool:
    """Return whether an agent only waits for its checkout or its set-up."""
    return state == "starting" and (detail or "").startswith((FETCHING, MAKING, SETTING_UP))


@frozen
class CheckoutPlan:
    """What an attempt's checkout is made from, or else the `problem` that keeps it from being made.

    `head` is the run's branch. `branch` and `saved` are the controller's copies of the agent's earlier work.
    """

    attempt: int
    head: str = ""
    branch: Optional[str] = None
    saved: Optional[str] = None
    copied: list[CopiedFile] = field(default_factory=list[CopiedFile], repr=False)
    setup: Optional[str] = None
    seconds: int = DEFAULT_CHECK_SECONDS
    problem: Optional[str] = None


def folder_of(repository: str) -> str:
    """Return the folder of a repository's store and checkouts, from the node's home."""
    return f"code/{check_commit(repository)[:16]}"


def contained_folder_of(agent: str) -> str:
    """Return the folder of the checkout and the repositories of an agent in a container."""
    return f"{CONTAINED}/{agent}"


def checkout_of(repository: str, agent: str, contained: bool) -> str:
    """Return an agent's checkout. Its store is the `.git` beside it, which a container has for itself."""
    return f"{contained_folder_of(agent)}/code/{agent}" if contained else f"{folder_of(repository)}/{agent}"


def store_of(repository: str) -> str:
    """Return the bare store. It is named `.git`, so that runtimes take its folder for the one to trust."""
    return f"{folder_of(repository)}/.git"


def run_ref(run: str) -> str:
    """Return the store's ref for the branch of the run with this id."""
    return f"refs/runbus/runs/{run}"


def restoring_refs(agent: str) -> tuple[str, str]:
    """Return the store's refs that hold a plan's `branch` and `saved` until the checkout is made."""
    return f"refs/runbus/restoring/{agent}/branch", f"refs/runbus/restoring/{agent}/saved"
