"""A client of OpenCode's HTTP API, on loopback and behind a password."""

import json
import socket
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, Optional
from urllib.parse import quote

from ....rules.platform.processes import is_own_listener
from ....rules.refusal import Refusal
from ....rules.shapes import encode

Json = dict[str, Any]

# What reading a reply of an unexpected shape raises.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError)
HOST = "127.0.0.1"
_REPLY_SECONDS = 20


class Api:
    """A client of one server. Making one raises `OSError` until the server answers."""

    def __init__(self, port: int, password: str) -> None:
        self._port = port
        credentials = b64encode(f"opencode:{password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {credentials}", "Content-Type": "application/json"}
        socket.create_connection((HOST, port), 1).close()
        _check_listener(port)
        # A request in the server's first moments is never answered.
        self.request("GET", "/global/health", timeout=0.5).close()

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self._exchange(method, path, body)[0]

    def messages(self, session: str) -> Iterator[Json]:
        """Yield a session's messages, newest first. Older ones are fetched only when they are reached."""
        query: Optional[str] = "limit=4"
        while query:
            page, cursor = self._exchange("GET", f"/session/{session}/message?{query}", None)
            yield from reversed(page)
            query = cursor and f"limit=32&before={quote(cursor)}"

    def _exchange(self, method: str, path: str, body: object) -> tuple[Any, Optional[str]]:
        try:
            with closing(self.request(method, path, body)) as response:
                data = response.read()
            if 400 <= response.status < 500:
                raise Refusal("runtime", f"OpenCode refused {method} {path} with status {response.status}.")
            if response.status >= 500:
                raise ConnectionError(f"status {response.status}")
            return json.loads(data) if data else None, response.getheader("X-Next-Cursor")
        except (HTTPException, ValueError, RecursionError) as error:
            raise ConnectionError(error) from None

    def request(
        self, method: str, path: str, body: object = None, timeout: float = _REPLY_SECONDS
    ) -> HTTPResponse:
        connection = HTTPConnection(HOST, self._port, timeout)
        connection.request(method, path, None if body is None else encode(body), self._headers)
        assert connection.sock
        with connection.sock:  # the response keeps it open for as long as it is read
            return connection.getresponse()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _check_listener(port: int) -> None:
    """Raise `ConnectionError` if another user took the port before OpenCode did."""
    if is_own_listener(port) is False:
        raise ConnectionError(f"port {port} is not this account's")
