"""The two sockets that the API listens on, and the HTTP server on each."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from ...client.home import check_private, make_private, spare_socket, usual_socket
from ...rules.refusal import Refusal
from .protocol import Protocol
from .settings import ServerSettings

DEFAULT_PORT = 7411


class OwnerSocket:
    """The owner's Unix socket and its file, which a cleaner of temporary folders may remove at any time."""

    def __init__(self, state: Path) -> None:
        """Refuse if a controller still runs on a deleted state folder. The caller holds the state lock."""
        self._usual, self._spare = Path(usual_socket(str(state))), Path(spare_socket(str(state)))
        self.path, self._inode = self._usual, 0
        if _is_listening(self._spare):
            cause = f"A controller still runs on files that were deleted from {state}."
            raise Refusal("already-running", cause, "Run `runbus stop` first.")
        with suppress(OSError):
            self._spare.unlink()

    def bind(self, *, state_lost: bool = False) -> socket.socket:
        """Listen at the usual path or, if the state folder was deleted or replaced, at the spare one."""
        path = self._spare if state_lost else self._usual
        make_private(str(path.parent))
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            os.chmod(path, 0o600)
            listener.listen()
            self.path, self._inode = path, path.lstat().st_ino
            return listener.dup()

    def is_gone(self) -> bool:
        with suppress(OSError):
            return self.path.lstat().st_ino != self._inode
        return True

    def close(self) -> None:
        if not self.is_gone():
            self.path.unlink()


def _is_listening(path: Path) -> bool:
    with suppress(OSError, Refusal), socket.socket(socket.AF_UNIX) as probe:
        check_private(str(path.parent))
        probe.settimeout(1)
        probe.connect(str(path))
        return True
    return False


def tcp_socket(server: ServerSettings, last_port: int | None) -> socket.socket:
    """Listen on the chosen port, or else on the last one. A new hub takes the default, or any free port."""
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


def url_of(server: ServerSettings, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(server.host, server.host)
    return f"http{'s' if server.tls_cert else ''}://{f'[{host}]' if ':' in host else host}:{port}"


class Listener(uvicorn.Server):
    """A uvicorn server without its main loop, which wakes ten times a second to see if it should exit."""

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

    async def move_to(self, listener: socket.socket) -> None:
        """Accept new connections on `listener` instead. Open connections stay open."""
        before = self.servers
        with listener:
            await self.startup([listener.dup()])
        for server in before:
            server.close()
