"""A JSON-RPC client over WebSocket on a Unix socket. It ignores the server's requests and notifications."""

import json
import socket
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Optional

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError

from ....rules.refusal import Refusal

_REPLY_SECONDS = 20


class WebSocketRpc:
    """Connects, and sends `initialize` with `hello`, whenever it has no connection."""

    def __init__(self, address: Callable[[], str], hello: dict[str, Any]) -> None:
        self._address, self._hello = address, hello
        self._ids = count(1)
        self._connection: Optional[_Connection] = None

    def call(self, method: str, **params: object) -> Any:
        """Call a method. An error reply raises `Refusal`; after an `OSError`, the outcome is unknown."""
        try:
            if self._connection is None:
                path = self._address()
                self._connection = _Connection()
                self._connection.open(path)
                self.call("initialize", **self._hello)
                self._connection.send({"method": "initialized"})
            number = next(self._ids)
            self._connection.send({"id": number, "method": method, "params": params})
            reply = next(
                each
                for each in self._connection.messages()
                if each.get("id") == number and "method" not in each
            )
        except (OSError, ProtocolError) as error:
            if self._connection:
                self._connection.socket.close()
            self._connection = None
            raise ConnectionError(error) from None
        if "error" in reply:
            raise Refusal(
                str(reply["error"].get("code")), f"{method} was refused: {reply['error'].get('message')}"
            )
        return reply["result"]


class _Connection:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(_REPLY_SECONDS)
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._events = self._receive()

    def open(self, path: str) -> None:
        self.socket.connect(path)
        self._send(events.Request(host="localhost", target="/"))
        if not isinstance(next(self._events), events.AcceptConnection):
            raise ConnectionError("the server does not speak WebSocket")

    def send(self, message: object) -> None:
        self._send(events.TextMessage(json.dumps(message)))

    def messages(self) -> Iterator[dict[str, Any]]:
        parts: list[str] = []
        for event in self._events:
            if isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.TextMessage):
                parts.append(event.data)
                if event.message_finished:
                    yield json.loads("".join(parts))
                    parts.clear()

    def _send(self, event: events.Event) -> None:
        self.socket.sendall(self._protocol.send(event))

    def _receive(self) -> Iterator[events.Event]:
        while data := self.socket.recv(256 * 1024):
            self._protocol.receive_data(data)
            yield from self._protocol.events()
        raise ConnectionError("the server closed the connection")
