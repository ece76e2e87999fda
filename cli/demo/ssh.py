"""SSH servers on loopback that stand in for the demo's machines, so that it needs no sshd."""

import asyncio
import threading
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import asyncssh

T = TypeVar("T")


class Machines:
    """Loopback SSH servers on one thread. Each has its own host key, and admits only `client_key`."""

    def __init__(self) -> None:
        self.client_key = _new_key()
        self._servers: list[asyncssh.SSHAcceptor] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def add(self, environment: Mapping[str, str]) -> tuple[int, str]:
        """Start a server whose commands run in `environment`. Return its port and host key fingerprint."""
        return self._call(self._listen(environment))

    def close(self) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, environment: Mapping[str, str]) -> tuple[int, str]:
        host_key = _new_key()
        server = await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(
                self.client_key.export_public_key().decode()
            ),
            process_factory=partial(_run, environment),
            encoding=None,
            allow_pty=False,
            agent_forwarding=False,
            gss_host=None,
        )
        self._servers.append(server)
        return server.get_port(), host_key.get_fingerprint()

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        # Sessions end by themselves once their commands have.
        if sessions := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(sessions, timeout=5)


def _new_key() -> asyncssh.SSHKey:
    return asyncssh.generate_private_key("ssh-ed25519")  # pyright: ignore[reportUnknownMemberType]


async def _run(environment: Mapping[str, str], session: asyncssh.SSHServerProcess[bytes]) -> None:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_shell(
        session.command or "exit 1",
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=environment["HOME"],
        env=environment,
        start_new_session=True,  # as under sshd: Ctrl-C in the demo's terminal does not reach it
    )
    assert process.stdin and process.stdout and process.stderr
    feeding = asyncio.create_task(_copy(session.stdin, process.stdin))
    feeding.add_done_callback(lambda _, stdin=process.stdin: stdin.close())
    await asyncio.gather(_copy(process.stdout, session.stdout), _copy(process.stderr, session.stderr))
    session.exit(await process.wait())
    feeding.cancel()


async def _copy(
    source: asyncio.StreamReader | asyncssh.SSHReader[bytes],
    sink: asyncio.StreamWriter | asyncssh.SSHWriter[bytes],
) -> None:
    with suppress(OSError, asyncssh.Error):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
