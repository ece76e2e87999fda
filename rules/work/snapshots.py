"""Snapshots: copies of a working hub, and the schedule on which the controller takes them."""

from dataclasses import field
from typing import Optional

from ..frozen import frozen


@frozen
class NewSnapshot:
    """A snapshot to write to `output`, an absolute path on the controller.

    `skip_damaged` leaves out attachments and repositories that are damaged on the hub.
    """

    output: str
    skip_damaged: bool = False


@frozen
class Snapshot:
    """A snapshot that was written whole. It has all that the hub had acknowledged by the time `taken`.

    Of its `size` in bytes, `shared` lie in files that an earlier snapshot has too. `left_out` were damaged on
    the hub. `damaged_earlier` are the earlier snapshot's files that had changed, and so were copied afresh.
    """

    path: str
    taken: str
    messages: int
    size: int
    shared: int
    left_out: list[str] = field(default_factory=list[str])
    damaged_earlier: list[str] = field(default_factory=list[str])


@frozen
class Schedule:
    """The [snapshots] table. With a `folder`, the controller takes snapshots there and keeps the newest."""

    folder: Optional[str] = None
    every_hours: float = 6
    keep: int = 4
