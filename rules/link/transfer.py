"""The requests that move a blob between the controller and a node, in pieces.

A piece travels as raw bytes after its frame's line, whose `bytes` field gives their number.
"""

from typing import Any

from ..frozen import frozen
from .wire import Op

PIECE_BYTES = 512 * 1024  # at most
PARTIAL_DAYS = 7  # how long a node keeps the start of a blob that nobody goes on with


@frozen
class NodePath:
    """A file on a node: `name`, which may have folders, below `root`, an existing folder in the node's home.

    An agent may be able to write below `root`, so no link is followed there.
    """

    root: str
    name: str

    @classmethod
    def in_spool(cls, agent: str, name: str) -> "NodePath":
        return cls(f"spools/{agent}", name)


@frozen
class ReadPiece(Op[bytes]):
    """Return `length` bytes from `offset` of a regular file, which must have `size` bytes."""

    source: NodePath
    size: int
    offset: int
    length: int


@frozen
class PushState:
    """How many bytes the node holds, and whether the file is now `placed`: verified, durable and named."""

    held: int
    placed: bool


@frozen
class BeginPush(Op[PushState]):
    """Begin or resume a push. A small blob comes whole with this request. One push per blob is open."""

    sha256: str
    size: int
    target: NodePath


@frozen
class WritePiece(Op[PushState]):
    """Add a piece to an open push. The last one places the file, and ends the push."""

    sha256: str
    offset: int


@frozen
class EndPush(Op[bool]):
    """End a push that is not complete, if one is open. With `discard`, delete what has come."""

    sha256: str
    discard: bool = False


OPS: dict[str, Any] = {op.__name__: op for op in (ReadPiece, BeginPush, WritePiece, EndPush)}
