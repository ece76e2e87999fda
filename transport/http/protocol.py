"""uvicorn's HTTP protocol, with the limits on header size and idle time that it lacks."""

import asyncio
import time
from email.utils import formatdate
from functools import lru_cache

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 64 * 1024


@lru_cache(1)
def _date_header(second: int) -> list[tuple[bytes, bytes]]:
    return [(b"date", formatdate(second, usegmt=True).encode())]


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
        super().on_headers_complete()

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
