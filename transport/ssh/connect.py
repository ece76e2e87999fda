"""Logs in to one hop: directly, through the hop before it, or through a ProxyCommand."""

import asyncio
import os
import socket
from collections import defaultdict
from contextlib import ExitStack, suppress

import asyncssh
from asyncssh import SSHClientConnection

from ...actors.link import Prompter, Route
from ...rules.backoff import Backoff
from ...rules.platform import remedies
from ...rules.refusal import Refusal
from .hops import Hop
from .keyring import Keyring
from .login import Handshake
from .options import options, unsupported
from .pipe import LocalPipe, excerpt
from .trust import Trust

CONNECT_SECONDS = 20
HANDSHAKES = 4  # at once, for one server; by default sshd begins to drop logins at 10
REDIALS = 5

_CHECK_SSH = "Check that `ssh` reaches it from the controller."
_NO_AGREEMENT = "Allow one of the sent algorithms in its sshd_config, or a received one in your SSH config."


class Connector:
    """Makes SSH connections. All dials share one, since it holds unlocked keys and limits handshakes."""

    def __init__(self) -> None:
        self._keyring = Keyring()
        self._slots: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(HANDSHAKES))

    async def connect(
        self,
        hop: Hop,
        via: SSHClientConnection | None,
        route: Route,
        ask: Prompter | None,
        fingerprint: str | None,
        cleanup: ExitStack,
    ) -> SSHClientConnection:
        trust = await asyncio.to_thread(Trust, hop, route.pins.get(hop.pin), ask, fingerprint)
        slots = self._slots[hop.host, hop.port, via and via.get_extra_info("host")]
        drops, backoff = 0, Backoff(0.15, jitter=2 / 3)
        while True:
            try:
                # A slot covers one handshake, so hung hosts cannot use up those of their jump host.
                async with slots, asyncio.timeout(None) as deadline:
                    seconds = int(hop.config.get("ConnectTimeout", "0")) or CONNECT_SECONDS
                    deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                    login = Handshake(hop, route, trust, self._keyring, ask, deadline)
                    return await _handshake(hop, via, trust, login, cleanup)
            except _KeyExchangeError as failure:
                try:
                    await trust.reconsider(failure.error)
                except asyncssh.KeyExchangeFailed as error:
                    raise _unreachable(hop, error.reason, _NO_AGREEMENT) from None
            except _Dropped:
                drops += 1
                if drops > REDIALS:
                    raise _unreachable(hop, "it closed the connection before the handshake") from None
                await asyncio.sleep(backoff.next())
            except TimeoutError:
                raise _unreachable(hop, "it did not answer in time") from None


class _KeyExchangeError(Exception):
    """The handshake failed on an untrusted host key, or for lack of a common algorithm."""

    def __init__(self, error: asyncssh.DisconnectError) -> None:
        self.error = error


class _Dropped(Exception):
    """The server hung up at once, as sshd does at MaxStartups. No login was tried."""


def _unreachable(hop: Hop, reason: str, fix: str = _CHECK_SSH) -> Refusal:
    return Refusal(
        "node-unreachable",
        f"Cannot reach {hop.name} ({hop.host} port {hop.port}): {excerpt(reason).rstrip('.')}."
        + unsupported(hop.config, "BindInterface"),
        fix,
    )


async def _handshake(
    hop: Hop, via: SSHClientConnection | None, trust: Trust, login: Handshake, cleanup: ExitStack
) -> SSHClientConnection:
    proxy: LocalPipe | None = None
    with ExitStack() as attempt:
        try:
            sock = None
            if hop.proxy_command:
                proxy = LocalPipe()
                sock = await _start_proxy(hop.proxy_command, proxy, attempt)
                if hop.config.get("ProxyUseFdpass") == "yes":
                    sock = await _passed_socket(sock)
            connection = await asyncssh.connect(
                hop.host,
                hop.port,
                tunnel=via,
                sock=sock,
                client_factory=lambda: login,
                known_hosts=((), (), trust.revoked),  # `login` judges every other key.
                server_host_key_algs=trust.algorithms(),
                **options(hop.config),
            )
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
            raise _KeyExchangeError(error) from None
        except (asyncssh.Error, OSError) as error:
            reason = str(error) or type(error).__name__
            # OpenSSH reports "Too many authentication failures" as a protocol error.
            if isinstance(error, asyncssh.PermissionDenied) or (login.greeted and "authentication" in reason):
                raise login.refusal(excerpt(reason)) from None
            dropped = isinstance(error, asyncssh.ConnectionLost | ConnectionResetError | BrokenPipeError)
            if dropped and proxy:
                with suppress(TimeoutError):
                    await asyncio.wait_for(proxy.wait_ended(), 1)
                reason = f"its ProxyCommand ended. {proxy.complaint()}".strip()
            elif dropped and not login.greeted:
                raise _Dropped from None
            raise _unreachable(hop, reason, _CHECK_SSH + remedies.for_connection(error)) from None
        except ValueError as error:
            cause = f"The SSH settings for {hop.name} cannot be used: {excerpt(str(error))}."
            raise Refusal("invalid", cause, "Fix them, or name other ones with --ssh-config.") from None
        finally:
            login.close()
        attempt.callback(connection.close)
        cleanup.push(attempt.pop_all())
        return connection


async def _start_proxy(command: str, proxy: LocalPipe, cleanup: ExitStack) -> socket.socket:
    """Run a ProxyCommand and return its socket. asyncssh's own uses no shell, and takes stderr for data."""
    shell = os.environ.get("SHELL") or "/bin/sh"
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            await proxy.start([shell, "-c", f"exec {command}"], stdin=theirs.fileno(), stdout=theirs.fileno())
        except BaseException:
            ours.close()
            raise
    cleanup.callback(proxy.close)
    return ours


async def _passed_socket(ours: socket.socket) -> socket.socket:
    """Receive the connected socket that a command sends back under ProxyUseFdpass."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with ours:
        loop.add_reader(ours, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(ours)
        _, passed, _, _ = socket.recv_fds(ours, 1, 1)
    if not passed:
        raise ConnectionResetError("no socket was passed")
    os.set_inheritable(passed[0], False)
    return socket.socket(fileno=passed[0])
