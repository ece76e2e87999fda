"""A JSON-RPC client over WebSocket on a Unix socket, with a thread that reads what the server sends."""

import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Optional, cast

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError

from ....rules.refusal import Refusal

MOST_MESSAGE_CHARACTERS = 32 * 1024 * 1024
_REPLY_SECONDS = 20

Listener = Callable[[dict[str, Any]], None]


class WebSocketRpc:
    """Connects, and sends `initialize` with `hello`, whenever it has no connection.

    `listener` gets the server's requests and notifications, on the reading thread. `connections` counts the
    connections made, since a subscription ends with its connection. Only one thread may make calls.
    """

    def __init__(self, address: Callable[[], str], hello: dict[str, Any], listener: Listener) -> None:
        self._address, self._hello, self._listener = address, hello, listener
        self._ids = count(1)
        self._connection: Optional[_Connection] = None
        self.connections = 0

    def call(self, method: str, **params: object) -> Any:
        """Call a method. An error reply raises `Refusal`; after an `OSError`, the outcome is unknown."""
        try:
            if self._connection is None:
                path = self._address()
                self._connection = _Connection(self._listener)
                self._connection.open(path)
                self.connections += 1
                self.call("initialize", **self._hello)
                self._connection.send({"method": "initialized"})
            reply = self._connection.ask({"id": next(self._ids), "method": method, "params": params})
        except OSError as error:
            if self._connection:
                self._connection.close()
            self._connection = None
            raise ConnectionError(error) from None
        if "error" in reply:
            raise Refusal(
                str(reply["error"].get("code")), f"{method} was refused: {reply['error'].get('message')}"
            )
        return reply["result"]

    def reply(self, request: object, result: object) -> None:
        """Answer a request of the server's."""
        if self._connection is None:
            raise ConnectionError("the server closed the connection")
        self._connection.send({"id": request, "result": result})


class _Connection:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_REPLY_SECONDS)
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._sending = threading.Lock()
        self._changed = threading.Condition()
        self._reply: dict[str, Any] = {}
        self._is_open = self._has_ended = False

    def open(self, path: str) -> None:
        self._socket.connect(path)
        self._send(events.Request(host="localhost", target="/"))
        threading.Thread(target=self._read, daemon=True).start()
        self._wait_for(lambda: self._is_open)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this ends the reading thread
        self._socket.close()

    def send(self, message: object) -> None:
        self._send(events.TextMessage(json.dumps(message)))

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.send(request)
        self._wait_for(lambda: self._reply.get("id") == request["id"])
        return self._reply

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._has_ended, _REPLY_SECONDS)
        if not condition():
            raise ConnectionError("the server did not answer")

    def _send(self, event: events.Event) -> None:
        try:
            with self._sending:
                self._socket.sendall(self._protocol.send(event))
        except ProtocolError as error:
            raise ConnectionError(error) from None

    def _read(self) -> None:
        try:
            with suppress(OSError, ProtocolError):
                for message in self._messages():
                    if "method" in message:
                        self._listener(message)
                    elif "result" in message or isinstance(message.get("error"), dict):
                        self._reply = message
                        self._notify()
        finally:
            self._has_ended = True
            self._notify()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _messages(self) -> Iterator[dict[str, Any]]:
        """Yield each message that is a JSON object. Others, and those that are too long, are skipped."""
        parts: list[str] = []
        size = 0
        for event in self._events():
            if isinstance(event, events.AcceptConnection):
                self._is_open = True
                self._notify()
            elif isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, (events.RejectConnection, events.CloseConnection)):
                return
            elif isinstance(event, events.TextMessage):
                size += len(event.data)
                parts.append(event.data)
                if size > MOST_MESSAGE_CHARACTERS:
                    parts.clear()
                if event.message_finished:
                    message = None
                    with suppress(ValueError, RecursionError):
                        message = json.loads("".join(parts))
                    parts, size = [], 0
                    if isinstance(message, dict):
                        yield cast("dict[str, Any]", message)

    def _events(self) -> Iterator[events.Event]:
        while True:
            try:
                data = self._socket.recv(256 * 1024)
            except socket.timeout:  # the limit is meant for sending
                continue
            if not data:
                return
            self._protocol.receive_data(data)
            yield from self._protocol.events()
