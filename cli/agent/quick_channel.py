"""HTTP for a process that makes one call and exits. Importing `http.client` takes longer than the call."""

import json
import os
import re
from _socket import AF_INET, AF_UNIX, socket  # `socket` itself spends milliseconds on enums
from contextlib import suppress
from typing import Any, Optional

from ...client.channel import unwrap
from ...client.home import check_private
from ...rules.shapes import encode

_TIMEOUT = 5


class QuickChannel:
    """Takes only the plain case: a call that is safe to repeat, to this machine, with a clean answer.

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
                head, _, answer = self._exchange(method, path, body, key).partition(b"\r\n\r\n")
                if (status := int(head.split()[1])) < 500:
                    return unwrap(status, json.loads(answer))
        from ...client.http import HttpChannel

        channel = HttpChannel(self._address, self._token)
        try:
            return channel.call(method, path, body, key=key, wait=wait)
        finally:
            channel.close()

    def _exchange(self, method: str, path: str, body: object, key: Optional[str]) -> bytes:
        port = re.fullmatch(r"http://127\.0\.0\.1:([0-9]+)", self._address)
        if not port:
            if not self._address.startswith("/"):
                raise ValueError
            check_private(os.path.dirname(self._address))
        payload = b"" if body is None else encode(body)
        lines = [
            f"{method} {path} HTTP/1.0",
            f"Host: {f'127.0.0.1:{port[1]}' if port else 'localhost'}",
            f"Authorization: Bearer {self._token}",
            "Content-Type: application/json",
            f"Content-Length: {len(payload)}",
            *([f"Idempotency-Key: {key}"] if key else []),
        ]
        connection = socket(AF_INET if port else AF_UNIX)
        try:
            connection.settimeout(_TIMEOUT)
            connection.connect(("127.0.0.1", int(port[1])) if port else self._address)
            connection.sendall("\r\n".join([*lines, "", ""]).encode() + payload)
            return b"".join(iter(lambda: connection.recv(65536), b""))
        finally:
            connection.close()
