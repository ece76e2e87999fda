"""A process's standard streams, with one interface for an SSH channel and a local subprocess."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import asyncssh

from ...rules.platform.system import cork_option
from ...rules.text.wrapper import printable

TAIL = 2000
GRACE_SECONDS = 5
_CORK_BYTES = 32 * 1024


def excerpt(text: str) -> str:
    """Return the end of another machine's output as one printable line, for an error message."""
    return printable(" ".join(text[-TAIL:].split()))


class Pipe(ABC):
    """A process's streams. The reader sets `on_data`, and `on_end`, which is called once with the reason."""

    def __init__(self) -> None:
        self.on_data: Callable[[bytes], None] = lambda data: None
        self.on_end: Callable[[str], None] = lambda reason: None
        self.ended: str | None = None
        self._errors = b""
        self._end_event = asyncio.Event()

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Write to stdin. This never raises: a broken pipe is reported through `on_end`."""

    def complaint(self) -> str:
        """Return the end of stderr as a sentence, or "" if there is none."""
        said = excerpt(self._errors.decode(errors="replace"))
        return f"It said: {said}" if said else ""

    async def wait_ended(self) -> None:
        await self._end_event.wait()

    def _receive(self, data: bytes, stderr: bool) -> None:
        if stderr:
            self._errors = (self._errors + data)[-TAIL:]
        else:
            self.on_data(data)

    def _end(self, reason: str = "the helper ended") -> None:
        if self.ended is None:
            self.ended = reason
            self._end_event.set()
            self.on_end(reason)


class ChannelPipe(Pipe, asyncssh.SSHClientSession[bytes]):
    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        self._socket = chan.get_extra_info("socket")

    def write(self, data: bytes) -> None:
        # asyncssh makes two small writes for each packet, and each would wake the server by itself.
        is_long = len(data) > _CORK_BYTES
        if is_long:
            self._cork(1)
        with suppress(BrokenPipeError):
            self._channel.write(data)
        if is_long:
            self._cork(0)

    def _cork(self, on: int) -> None:
        if self._socket and (option := cork_option()):
            with suppress(OSError, ValueError):  # it is no TCP socket, or is closed: uvloop raises the second
                self._socket.setsockopt(socket.IPPROTO_TCP, option, on)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._receive(data, datatype is not None)

    def eof_received(self) -> bool:
        self._end()
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(excerpt(str(exc or "")) or "the connection closed")


class LocalPipe(Pipe, asyncio.SubprocessProtocol):
    async def start(self, command: list[str], **options: Any) -> None:
        # In a session of its own, so that Ctrl-C at the controller's terminal does not reach it.
        loop = asyncio.get_running_loop()
        self._process, _ = await loop.subprocess_exec(
            lambda: self, *command, start_new_session=True, **options
        )
        self._stdin = cast(asyncio.WriteTransport | None, self._process.get_pipe_transport(0))

    def write(self, data: bytes) -> None:
        if self._stdin and not self._stdin.is_closing():
            self._stdin.write(data)

    def close(self) -> None:
        """Close stdin, as sshd would, and kill the process if it has not ended after a grace period."""
        if self._stdin:
            self._stdin.close()
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._process.close)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._receive(data, fd == 2)

    def process_exited(self) -> None:
        # Its last output may still arrive, but a child that holds the pipes must not hide the end.
        asyncio.get_running_loop().call_later(0.5, self._end)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._process.close()
