"""Saving a checkout's work and removing it: what the controller asks of a node, and what it is told."""

import hashlib
from dataclasses import field
from typing import Any, Optional

from ..frozen import frozen
from ..work.code import UnderWay
from .wire import Op

MAX_OTHERS = 100


@frozen
class Work:
    """All that a checkout holds, as commits in the node's store.

    `saved` is a commit on `head` with the uncommitted and untracked changes. If `commits_only`, these could
    not be read. `others` says of each commit outside `head` what it is, such as a stash. `left_out` says what
    none of them holds. While a rebase is `under_way`, `head` is how far it has got, and `rebased` its branch.
    """

    head: str
    saved: Optional[str] = None
    others: dict[str, str] = field(default_factory=dict[str, str])
    left_out: Optional[str] = None
    commits_only: bool = False
    under_way: Optional[UnderWay] = None
    rebased: Optional[str] = None

    def digest(self) -> str:
        commits = [self.head, self.saved or str(self.commits_only), *sorted(self.others)]
        commits += filter(None, (self.under_way, self.rebased))
        return hashlib.sha256(" ".join(commits).encode(errors="replace")).hexdigest()


@frozen
class SaveCheckout(Op[Optional[Work]]):
    """Make commits of a checkout's work, less the `copied` files. None if there is no checkout.

    A `final` save relies on no earlier one, and also takes staged content that the files no longer have.
    """

    repository: str
    run: str
    agent: str
    copied: list[str]
    final: bool


@frozen
class RemoveCheckout(Op[bool]):
    """Remove a checkout and its branch, if a final save leaves nothing out and still has this `digest`.

    Returns whether it is gone. With no digest, only what is left of a checkout that is gone is removed.
    """

    save: SaveCheckout
    digest: Optional[str]


@frozen
class FreeStore(Op[bool]):
    """Forget an archived run and, if it is the `last` on this node, remove a store that has no checkout."""

    repository: str
    run: str
    last: bool


OPS: dict[str, Any] = {op.__name__: op for op in (SaveCheckout, RemoveCheckout, FreeStore)}
