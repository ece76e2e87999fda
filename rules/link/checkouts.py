"""The names that controller and node share for stores and checkouts."""

from ..git.refs import check_hash


def folder_of(repository: str) -> str:
    """Return the folder of a repository's store and checkouts, from the node's home."""
    return f"code/{check_hash(repository)[:16]}"


def store_of(repository: str) -> str:
    """Return the bare store. It is named `.git`, so that runtimes take its folder for the one to trust."""
    return f"{folder_of(repository)}/.git"


def run_ref(run: str) -> str:
    """Return the store's ref for the branch of the run with this id."""
    return f"refs/runbus/runs/{run}"
