"""What a node actor needs from a transport. The coroutines run on the event loop."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ..rules.link.transfer import NodePath
from ..rules.link.wire import Op
from ..rules.records import Prompt

R = TypeVar("R")

# Puts one of SSH's questions to the operator. Returns None when nobody is there to answer.
Prompter = Callable[[Prompt], Awaitable[str | None]]


@dataclass(frozen=True)
class Route:
    """How to reach a node. No `target` means this machine.

    `pins` holds OpenSSH public keys: the node's under "", and each jump host's under its name.
    """

    target: str | None
    identity: str | None = None
    ssh_config: str | None = None
    agent_socket: str | None = None
    node_dir: str | None = None
    python: str | None = None
    pins: dict[str, str] = field(default_factory=dict[str, str])


@dataclass(frozen=True)
class Pull:
    """Copy a blob from a node to `target`, whose folder must exist, by way of the file `partial`.

    All its bytes come from `source`, whatever `target` holds, so give each sender a `partial` of its own.
    `progress` is called on the event loop with the number of bytes that have come.
    """

    source: NodePath
    size: int
    sha256: str
    target: str
    partial: str
    progress: Callable[[int], object] = lambda held: None


@dataclass(frozen=True)
class Push:
    """Copy a blob to a node, as a file of its own at `target`. Missing folders below the root are made."""

    source: str
    size: int
    sha256: str
    target: NodePath
    progress: Callable[[int], object] = lambda held: None


class Screen(Protocol):
    """A command on the node, in a pseudo-terminal."""

    async def read(self) -> bytes:
        """Return the next output, or nothing at the command's end. Raises `link-lost` if the link drops."""
        ...

    def write(self, data: bytes) -> None: ...

    def resize(self, columns: int, rows: int) -> None: ...

    def close(self) -> None: ...


class Link(Protocol):
    """An open channel to a node's helper. `pins` are the keys that it was opened with."""

    pins: dict[str, str]
    fingerprint: str | None

    async def call(self, op: Op[R], timeout: float) -> R:
        """Return the helper's answer, or raise its refusal. A time-out or bad frame gives `link-lost`."""
        ...

    async def transfer(self, job: Pull | Push) -> None:
        """Move a blob, and return once it is verified and durable. Cut short or cancelled, it can resume.

        Refusals: `storage` or `node-storage` (the controller's or the node's disk is full), `bad-source` (it
        is missing, no regular file, or not the blob), `bad-target` (a link or a file is in the way, or the
        root is gone), `node-error` or `disk-error` (another fault of either disk), and `link-lost`.
        """
        ...

    async def open_screen(self, command: list[str], term: str, columns: int, rows: int) -> Screen: ...

    def close(self) -> None:
        """Close the link, and fail every open call with `link-lost`."""
        ...


class Dialer(Protocol):
    async def dial(self, route: Route, ask: Prompter | None = None, fingerprint: str | None = None) -> Link:
        """Connect, install the helper if need be, and start it.

        With `ask`, an operator is present, and a host with no pin can earn one. Raises a `Refusal`:
        `key-changed`, `untrusted-host`, `needs-login`, `node-unreachable`, `no-python` or `invalid`.
        """
        ...
