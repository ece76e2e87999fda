"""The requests that move commits between the controller and a node.

A small pack travels inside its request or answer. A larger one is a file in the node's `packs/`, which
moves as any blob does.
"""

from typing import Any, Optional, Union

from ..frozen import frozen
from .wire import Op

INLINE_BYTES = 192 * 1024
PACKS = "packs"


@frozen
class Store:
    """A bare repository at `path` below the node's home. It is made if it is missing."""

    path: str


@frozen
class Workspace:
    """The repository that an agent works in: its checkout, or whichever holds its own workspace."""

    agent: str


@frozen
class Target:
    """A `Store` or a `Workspace`, as the link carries it."""

    store: Optional[str] = None
    agent: Optional[str] = None

    @classmethod
    def of(cls, place: Union[Store, Workspace]) -> "Target":
        return cls(store=place.path) if isinstance(place, Store) else cls(agent=place.agent)


@frozen
class Packed:
    """A pack: its `data` in base64, or else the `name` of its file."""

    size: int
    sha256: str
    data: str = ""
    name: Optional[str] = None


@frozen
class FindCommits(Op[list[str]]):
    """Return those of these commits that a repository has."""

    target: Target
    commits: list[str]


@frozen
class TakeCommits(Op[bool]):
    """Check and store a pack, if any, and then set these refs, all durably. The pack's file is removed.

    Refused with `incomplete-pack` if the repository lacks what the pack builds on.
    """

    target: Target
    refs: dict[str, str]
    pack: Optional[Packed]


@frozen
class PackCommits(Op[Optional[Packed]]):
    """Pack what a commit in an agent's repository needs beyond `haves`.

    With `needs_have`, the answer is None if it has none of them, since all its history would be packed.
    """

    agent: str
    commit: str
    haves: list[str]
    most_bytes: int
    needs_have: bool


@frozen
class DropPack(Op[bool]):
    """Remove the file of a pack that the controller is done with."""

    name: str


OPS: dict[str, Any] = {op.__name__: op for op in (FindCommits, TakeCommits, PackCommits, DropPack)}
