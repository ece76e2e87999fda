"""Calls the API over HTTP, at the owner's socket or at a URL."""

import json
import os
import select
import socket
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, Optional
from urllib.parse import urlsplit

from ..rules.backoff import Backoff
from ..rules.draft import new_key
from ..rules.link.loopback import is_loopback
from ..rules.link.user_agent import USER_AGENT
from ..rules.refusal import Refusal, quote
from ..rules.shapes import encode
from .channel import Unreachable, unwrap
from .home import check_private

_TIMEOUT = 60
_RETRIES = 3


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        os.stat(self._path)  # no socket means no controller, whatever the folder is like
        check_private(os.path.dirname(self._path))
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_TIMEOUT)
        self.sock.connect(self._path)


class HttpChannel:
    """One kept-alive connection, for one thread. `address` is a URL or the path of a socket."""

    def __init__(self, address: str, token: Optional[str] = None) -> None:
        self.address = address.rstrip("/")
        self.headers = {"Content-Type": "application/json", "User-Agent": USER_AGENT}
        if token:
            token = token.strip()
            if not (token.isascii() and token.isprintable()):
                raise Refusal("invalid", "The token holds characters that no token has.", "Copy it again.")
            self.headers["Authorization"] = f"Bearer {token}"
        self._connection = self._new_connection()  # first, since it refuses a malformed URL
        self._prefix = "" if self.is_local else urlsplit(self.address).path

    @property
    def is_local(self) -> bool:
        return self.address.startswith("/")

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        key: Optional[str] = None,
        wait: float = 0,
        if_unknown: str = "It may have been done: look before you repeat it.",
    ) -> Any:
        """Make a call, with retries. A write gets a key if it has none, so a retry does nothing twice.

        `if_unknown` is the advice for such a write whose answer is lost.
        """
        sent_key = key or (None if method == "GET" else new_key())
        advice = _retry_with(key) if key else sent_key and if_unknown
        payload = None if body is None else encode(body)
        headers = {**self.headers, "Idempotency-Key": sent_key} if sent_key else self.headers
        reached, retries, backoff = False, _RETRIES, Backoff(0.3)
        while True:
            try:
                self._open(self._connection, _TIMEOUT + wait)
                reached = True
                self._connection.request(method, self._prefix + path, payload, headers)
                response = self._connection.getresponse()
                raw = response.read()
                if not (retries and response.getheader("Retry-After")):
                    return self._parse(response, raw, advice)
            except (OSError, HTTPException) as error:
                self._connection.close()
                if not (reached and retries) or isinstance(error, socket.timeout):
                    raise self._unreachable(error, advice if reached else None) from None
            retries -= 1
            time.sleep(backoff.next())

    def stream(self, path: str) -> Iterator[Any]:
        """Yield the data of each server-sent event, from a connection of its own."""
        with self.streaming("GET", path, {}) as response:
            for line in response:
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    yield json.loads(line[5:])

    @contextmanager
    def streaming(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        body: Optional[Iterable[bytes]] = None,
        wait: float = 0,
    ) -> Generator[HTTPResponse, None, None]:
        """Make one request on a connection of its own, and yield the unread response or raise its refusal."""
        connection = self._new_connection()
        try:
            self._open(connection, _TIMEOUT + wait)
            connection.request(method, self._prefix + path, body, {**self.headers, **headers})
            with connection.getresponse() as response:
                if response.status not in (200, 206):
                    self._parse(response, response.read(), None)
                yield response
        except (OSError, HTTPException) as error:
            raise self._unreachable(error, None) from None
        finally:
            connection.close()

    def close(self) -> None:
        self._connection.close()

    def _new_connection(self) -> HTTPConnection:
        if self.is_local:
            return _UnixConnection(self.address)
        try:
            url = urlsplit(self.address)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError
            secure = url.scheme == "https"
            port = url.port or (443 if secure else 80)
            connection = (HTTPSConnection if secure else HTTPConnection)(url.hostname, port, timeout=10)
        except (ValueError, HTTPException):
            remedy = "Use https://HOST[:PORT], or http://127.0.0.1:PORT on this machine."
            raise Refusal("invalid", f"{quote(self.address)} is not a URL.", remedy) from None
        if not secure and not is_loopback(url.hostname):
            raise Refusal(
                "insecure",
                f"{self.address} is plain HTTP beyond this machine, where a token could be read.",
                "Use https, or forward the port with `ssh -L` and use http://127.0.0.1:PORT.",
            )
        return connection

    @staticmethod
    def _open(connection: HTTPConnection, timeout: float) -> None:
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # the server ended it while it was idle
        if not connection.sock:
            connection.connect()
        connection.sock.settimeout(timeout)

    def _parse(self, response: HTTPResponse, raw: bytes, advice: Optional[str]) -> Any:
        """Return the response's JSON, or raise its refusal. `advice` is for a write of unknown outcome."""
        try:
            return unwrap(response.status, json.loads(raw) if raw else None)
        except (ValueError, KeyError, TypeError):
            raise self._unreachable(
                f"something else answered with status {response.status}", advice
            ) from None
        except Refusal as refusal:
            if advice and refusal.code in ("unavailable", "internal", "storage"):
                raise Refusal(refusal.code, refusal.message, advice) from None
            raise

    def _unreachable(self, error: object, advice: Optional[str]) -> Unreachable:
        if self.is_local and not advice and isinstance(error, (FileNotFoundError, ConnectionRefusedError)):
            cause = f"No controller is running at {self.address}."
            return Unreachable("unreachable", cause, "Start it with `runbus start`.")
        if not advice and isinstance(error, PermissionError):
            cause = f"This process may not connect to {self.address} ({error.strerror})."
            remedy = "In a sandbox, use the runbus MCP tools, or run the command outside it."
            return Unreachable("unreachable", cause, remedy)
        cause = f"The controller at {self.address} gave no answer ({error})."
        if advice:
            return Unreachable("outcome-unknown", cause, advice)
        remedy = "Start it with `runbus start`." if self.is_local else "Check the URL, and that it runs."
        return Unreachable("unreachable", cause, remedy)


def _retry_with(key: str) -> str:
    from shlex import quote as for_shell

    return f"The request may have been stored: repeat it with --key {for_shell(key)}"
