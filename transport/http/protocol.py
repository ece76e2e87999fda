"""One HTTP connection. What uvicorn leaves open here, anyone can use before being authenticated."""

import asyncio
import time
from email.utils import formatdate
from functools import lru_cache

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 64 * 1024


@lru_cache(1)
def _dated(second: int) -> list[tuple[bytes, bytes]]:
    return [(b"date", formatdate(second, usegmt=True).encode())]


class Protocol(HttpToolsProtocol):
    _room = _MOST_HEADER_BYTES

    def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().connection_made(transport)
        self._close_if_idle()

    def data_received(self, data: bytes) -> None:
        self._room -= len(data)
        super().data_received(data)
        if self.transport.is_closing() or self.transport.get_protocol() is not self:  # a WebSocket now
            return
        if self._room < 0:  # httptools gathers headers and trailers without limit
            self.send_400_response("The request's headers are over 64 KiB.")
        elif not self.cycle or self.cycle.response_complete:
            self._close_if_idle()

    def on_headers_complete(self) -> None:
        self._room = _MOST_HEADER_BYTES
        # uvicorn sets Date in its main loop, which does not run. A peer checks its clock by it.
        self.server_state.default_headers = _dated(int(time.time()))
        if self.parser and self.parser.should_upgrade() and not self._should_upgrade() and self._has_body():
            # httptools would skip the body, and the route would act on its defaults.
            self.send_400_response("A request with a body cannot upgrade. Use plain HTTP/1.1.")
            raise ConnectionAbortedError
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = _MOST_HEADER_BYTES
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def _has_body(self) -> bool:
        headers = dict(self.headers)
        return b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"

    def _close_if_idle(self) -> None:
        """uvicorn starts this timer only after a response, and any byte stops it."""
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
