"""The two sockets that the API listens on, and the HTTP server on each."""

import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn

from ...client.home import make_private, socket_path
from ...rules.refusal import Refusal
from .protocol import Protocol
from .settings import Server

DEFAULT_PORT = 7411


@contextmanager
def owner_socket(state: Path) -> Generator[socket.socket]:
    """The caller holds the state lock, so a socket that is already there is stale."""
    path = Path(socket_path(str(state)))
    make_private(str(path.parent))
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        os.chmod(path, 0o600)
        listener.listen()
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def tcp_socket(server: Server, last_port: int | None) -> socket.socket:
    """With no port chosen, a hub keeps the one that it had. A new hub takes the default, or any."""
    port = last_port if server.port is None else server.port
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((server.host, DEFAULT_PORT), family=family)
    try:
        return socket.create_server((server.host, port or 0), family=family)
    except OSError as error:
        cause = f"The controller cannot listen on {server.host} port {port}: {error.strerror}."
        raise Refusal("cannot-listen", cause, "Choose another with --port or --host.") from None


def url_of(server: Server, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(server.host, server.host)
    return f"http{'s' if server.tls_cert else ''}://{f'[{host}]' if ':' in host else host}:{port}"


class Listener(uvicorn.Server):
    """uvicorn without its main loop, which wakes ten times a second to see whether it should exit."""

    def __init__(
        self, app: Any, listener: socket.socket, cert: str | None = None, key: str | None = None
    ) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=Protocol,
            ws="websockets-sansio",
            ws_max_size=2**20,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
            ssl_certfile=cert,
            ssl_keyfile=key,
        )
        try:
            config.load()
        except OSError as error:
            cause = f"The TLS certificate or key cannot be used: {error}."
            raise Refusal("bad-settings", cause, "Check tls_cert and tls_key under [server].") from None
        super().__init__(config)
        self._socket = listener

    async def open(self) -> None:
        self.lifespan = self.config.lifespan_class(self.config)
        await self.startup([self._socket.dup()])
