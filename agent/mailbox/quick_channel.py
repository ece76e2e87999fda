"""HTTP for a process that may make just one call. Importing `http.client` takes longer than the call."""

import json
import os
import re
from _socket import AF_INET, AF_UNIX, socket  # `socket` itself spends milliseconds on enums
from contextlib import closing, suppress
from typing import Any, Optional

from ...client.channel import unwrap
from ...client.home import check_private
from ...rules.link.user_agent import USER_AGENT
from ...rules.shapes import encode

_TIMEOUT = 5
_LENGTH = re.compile(rb"\r\ncontent-length: ([0-9]+)")
# One connection to each hub is kept for the next call, which an MCP server makes.
_idle: dict[str, socket] = {}


class QuickChannel:
    """Makes only the simple call: one that is safe to repeat, to this machine, with a clean answer.

    All else, errors and retries included, is left to `HttpChannel`.
    """

    def __init__(self, address: str, token: str) -> None:
        self._address = address
        self._token = token

    def call(
        self, method: str, path: str, body: object = None, *, key: Optional[str] = None, wait: float = 0
    ) -> Any:
        if (key or method == "GET") and not wait and re.fullmatch("[!-~]+", self._token):
            with suppress(OSError, OverflowError, ValueError, LookupError, TypeError):
                status, answer = self._exchange(self._request(method, path, body, key))
                if status < 500:
                    return unwrap(status, json.loads(answer))
        from ...client.http import HttpChannel

        with closing(HttpChannel(self._address, self._token)) as channel:
            return channel.call(method, path, body, key=key, wait=wait)

    def _request(self, method: str, path: str, body: object, key: Optional[str]) -> bytes:
        payload = b"" if body is None else encode(body)
        lines = [
            f"{method} {path} HTTP/1.1",
            f"Host: {'localhost' if self._address.startswith('/') else self._address.removeprefix('http://')}",
            f"Authorization: Bearer {self._token}",
            "Content-Type: application/json",
            f"User-Agent: {USER_AGENT}",
            f"Content-Length: {len(payload)}",
            *([f"Idempotency-Key: {key}"] if key else []),
        ]
        return "\r\n".join([*lines, "", ""]).encode() + payload

    def _exchange(self, request: bytes) -> tuple[int, bytes]:
        if kept := _idle.pop(self._address, None):
            with suppress(ConnectionError):  # the hub has closed it meanwhile
                return self._ask(kept, request)
        return self._ask(self._connect(), request)

    def _connect(self) -> socket:
        port = re.fullmatch(r"http://127\.0\.0\.1:([0-9]+)", self._address)
        if not port:
            if not self._address.startswith("/"):
                raise ValueError
            check_private(os.path.dirname(self._address))
        connection = socket(AF_INET if port else AF_UNIX)
        connection.settimeout(_TIMEOUT)
        if connection.connect_ex(("127.0.0.1", int(port[1])) if port else self._address):
            connection.close()
            raise ConnectionRefusedError
        return connection

    def _ask(self, connection: socket, request: bytes) -> tuple[int, bytes]:
        try:
            connection.sendall(request)
            received = b""
            while True:
                if not (more := connection.recv(256 * 1024)):
                    raise ConnectionResetError
                head, has_head, answer = (received := received + more).partition(b"\r\n\r\n")
                if has_head and len(answer) >= int(_LENGTH.findall(head)[0]):
                    status = int(head.split()[1])
                    break
        except BaseException:
            connection.close()
            raise
        if _idle.setdefault(self._address, connection) is not connection:
            connection.close()
        return status, answer
