"""Archiving a node's spools, and fetching them from it."""

from typing import Any

from ..frozen import frozen
from .wire import Op

FETCH_BYTES = 1024 * 1024


@frozen
class ArchiveLocation:
    """A spool's place in the retained archive. `hub` is the id that the hub had at the launch."""

    hub: str
    run: str
    agent: str


@frozen
class Retain(Op[str]):
    """Move a sealed, drained spool to the node's archive, and prepare its inventory.

    Returns where it is. Safe to repeat: the inventory is made afresh each time.
    """

    location: ArchiveLocation


@frozen
class Pack(Op[bool]):
    """Prepare a tar file of an archived spool, or its agent's retired `log`. False if the node lacks it."""

    location: ArchiveLocation
    log: bool = False


@frozen
class Fetch(Op[str]):
    """Return the next piece of what `Retain` or `Pack` prepared, in base64. It is empty at the end."""

    location: ArchiveLocation
    offset: int


@frozen
class Discard(Op[bool]):
    """Delete an archived spool, of which the controller has a verified copy, and its retired `log`."""

    location: ArchiveLocation
    log: bool = False


@frozen
class RetireHistory(Op[list[str]]):
    """Compress the logs and remove the launch folders of stopped agents not in `keep`. Returns whose."""

    keep: list[str]


OPS: dict[str, Any] = {op.__name__: op for op in (Retain, Pack, Fetch, Discard, RetireHistory)}
