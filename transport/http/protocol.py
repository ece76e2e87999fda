"""uvicorn's HTTP protocol, with the limits on header size and idle time that it lacks, and fewer writes."""

import asyncio
import time
from email.utils import formatdate
from functools import lru_cache
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 64 * 1024


@lru_cache(1)
def _date_header(second: int) -> list[tuple[bytes, bytes]]:
    return [(b"date", formatdate(second, usegmt=True).encode())]


class _JoinedWrites:
    """One response's transport. Its first write waits for the second, or for the loop's next turn.

    uvicorn writes a head and its body apart, and each write would be a packet that wakes the client.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._head: bytes | None = None
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            self._loop.call_soon(self._flush)
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


class Protocol(HttpToolsProtocol):
    _header_bytes_left = _MAX_HEADER_BYTES

    def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().connection_made(transport)
        self._start_idle_timer()

    def data_received(self, data: bytes) -> None:
        self._header_bytes_left -= len(data)
        super().data_received(data)
        if self.transport.is_closing() or self.transport.get_protocol() is not self:  # a WebSocket now
            return
        if self._header_bytes_left < 0:  # httptools gathers headers and trailers without limit
            self.send_400_response("The request's headers are over 64 KiB.")
        elif not self.cycle or self.cycle.response_complete:
            self._start_idle_timer()

    def on_headers_complete(self) -> None:
        self._header_bytes_left = _MAX_HEADER_BYTES
        # uvicorn sets Date in its main loop, which does not run. A peer checks its clock by it.
        self.server_state.default_headers = _date_header(int(time.time()))
        if self.parser and self.parser.should_upgrade() and not self._should_upgrade() and self._has_body():
            # httptools would skip the body, and the route would act on its defaults.
            self.send_400_response("A request with a body cannot upgrade. Use plain HTTP/1.1.")
            raise ConnectionAbortedError
        earlier = self.cycle
        super().on_headers_complete()
        if self.cycle is not earlier and self.scope["method"] != "HEAD":  # which has no second write
            self.cycle.transport = cast(asyncio.Transport, _JoinedWrites(self.transport, self.loop))

    def on_body(self, body: bytes) -> None:
        self._header_bytes_left = _MAX_HEADER_BYTES
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def _has_body(self) -> bool:
        headers = dict(self.headers)
        return b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"

    def _start_idle_timer(self) -> None:
        """Start the keep-alive timer. uvicorn starts it only after a response, and any byte stops it."""
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
