"""Where a node keeps each repository's one store, and the checkouts that are its linked worktrees.

The paths follow from a launch's record. None is read from a checkout, where the agent can write.
"""

import os
from typing import Optional

from ...rules.git.runner import Git
from ...rules.link.checkouts import checkout_of, store_of
from ...rules.link.launches import LaunchRecord
from ...rules.work.code import agent_ref
from ..disk import exists
from . import given

# `runbus/main` is shared by all checkouts. It names this ref, which each has for itself, and which names its
# run's. That one is shared again, so that `git gc` in any checkout keeps what it points at.
OWN_RUN_REF = "refs/worktree/run"


class Checkout:
    """The paths of one agent's checkout. `path` is its working tree, which appears whole or not at all.

    If it is `contained`, a container can write all of `folder`, and its `store` is not the `node_store`.
    Only code in a container may then use that store or the working tree.
    """

    def __init__(self, home: str, repository: str, agent: str, contained: bool = False) -> None:
        self.path = f"{home}/{checkout_of(repository, agent, contained)}"
        self.folder = folder = os.path.dirname(self.path)
        self.given = given.of(home, agent) if contained else None
        self.unfinished = f"{folder}/.{agent}.new"
        self.spare = f"{folder}/.spare"
        self.store = Git(f"{folder}/.git", foreign=True)
        self.node_store = Git(f"{home}/{store_of(repository)}", foreign=True)
        self.git_folder = f"{self.store.folder}/worktrees/{agent}"
        self.index = f"{self.git_folder}/index"
        self.branch = agent_ref(agent)
        self.head = f"worktrees/{agent}/HEAD"  # as `store` names it

    @classmethod
    def of(cls, home: str, record: LaunchRecord) -> Optional["Checkout"]:
        """Return the launch's checkout, if it is to have one."""
        contained = record.container is not None
        return cls(home, record.repository, record.agent, contained) if record.repository else None

    @property
    def git(self) -> Git:
        """Return the store with this working tree. Its `HEAD` and index are the store's: use `isolated`."""
        return Git(self.store.folder, self.path, foreign=True)

    def exists(self) -> bool:
        return exists(self.path)
