"""Where a node keeps each repository's one store, and the checkouts that are its linked worktrees.

The paths follow from a launch's record. None is read from a checkout, where the agent can write.
"""

from typing import Optional

from ...rules.git.runner import Git
from ...rules.link.checkouts import folder_of, store_of
from ...rules.link.launches import LaunchRecord
from ...rules.work.code import agent_ref
from ..disk import exists

# `runbus/main` is shared by all checkouts. It names this ref, which each has for itself, and which names its
# run's. That one is shared again, so that `git gc` in any checkout keeps what it points at.
OWN_RUN_REF = "refs/worktree/run"


class Checkout:
    """The paths of one agent's checkout. `path` is its working tree, which appears whole or not at all."""

    def __init__(self, home: str, repository: str, agent: str) -> None:
        folder = f"{home}/{folder_of(repository)}"
        self.path = f"{folder}/{agent}"
        self.unfinished = f"{folder}/.{agent}.new"
        self.spare = f"{folder}/.spare"
        self.store = Git(f"{home}/{store_of(repository)}", foreign=True)
        self.git_folder = f"{self.store.folder}/worktrees/{agent}"
        self.index = f"{self.git_folder}/index"
        self.branch = agent_ref(agent)
        self.head = f"worktrees/{agent}/HEAD"  # as `store` names it

    @classmethod
    def of(cls, home: str, record: LaunchRecord) -> Optional["Checkout"]:
        """Return the launch's checkout, if it is to have one."""
        return cls(home, record.repository, record.agent) if record.repository else None

    @property
    def git(self) -> Git:
        """Return the store with this working tree. Its `HEAD` and index are the store's: use `isolated`."""
        return Git(self.store.folder, self.path, foreign=True)

    def exists(self) -> bool:
        return exists(self.path)
