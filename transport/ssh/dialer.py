"""Opens links to nodes: over pinned SSH, or over a pipe for this machine."""

import asyncio
import os
import sys
from contextlib import ExitStack
from functools import partial

import asyncssh

from ...actors.link import Link, Prompter, Route, Screen
from ...rules.refusal import Refusal
from .bootstrap import BOOTSTRAP_SECONDS, Bootstrap
from .connect import Connector
from .hops import plan
from .link import PipeLink
from .pipe import ChannelPipe, LocalPipe, excerpt
from .screen import ChannelScreen, LocalScreen
from .target import parse_target
from .window import MailActivity

# About what sshd would give a login. The controller's tokens and ssh-agent stay out of agents' reach.
_INHERITED = {"USER", "LOGNAME", "PATH", "SHELL", "LANG", "TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"}


class SshDialer:
    def __init__(self) -> None:
        self._connector = Connector()
        self._mail = MailActivity()

    async def dial(self, route: Route, ask: Prompter | None = None, fingerprint: str | None = None) -> Link:
        if route.target is None:
            return await _dial_local(route, self._mail)
        hops = await asyncio.to_thread(plan, route, parse_target(route.target))
        pins: dict[str, str] = {}
        connection = key = None
        with ExitStack() as cleanup:
            for hop in hops:
                wanted = None if hop.pin else fingerprint
                connection = await self._connector.connect(hop, connection, route, ask, wanted, cleanup)
                key = connection.get_server_host_key()
                assert key, "only GSS key exchange has no host key"
                pins[hop.pin] = key.export_public_key().decode().strip()
            assert connection and key
            pipe = ChannelPipe()
            bootstrap = Bootstrap(pipe)
            await _start_shell(connection, pipe)
            await bootstrap.run(route.python, route.node_dir)
            open_screen = partial(ChannelScreen.open, connection)
            return PipeLink(
                pipe, cleanup.pop_all().close, open_screen, pins, key.get_fingerprint(), self._mail
            )


async def _start_shell(connection: asyncssh.SSHClientConnection, pipe: ChannelPipe) -> None:
    try:
        async with asyncio.timeout(BOOTSTRAP_SECONDS):
            await connection.create_session(lambda: pipe, "sh", encoding=None)  # pyright: ignore[reportUnknownMemberType]
    except (asyncssh.Error, OSError) as error:
        raise Refusal(
            "node-unreachable",
            f"The node took the login, but ran no command: {excerpt(str(error)) or 'no answer'}.",
            "Check that `ssh HOST true` works.",
        ) from None


async def _dial_local(route: Route, mail: MailActivity) -> Link:
    env = {name: value for name, value in os.environ.items() if name in _INHERITED or name.startswith("LC_")}
    env["HOME"] = os.path.expanduser("~")
    pipe = LocalPipe()
    bootstrap = Bootstrap(pipe)
    try:
        await pipe.start(["/bin/sh"], cwd=env["HOME"], env=env)
    except OSError as error:
        cause = f"The helper cannot start in {env['HOME']}: {error.strerror}."
        raise Refusal("node-unreachable", cause, "Check the controller's HOME.") from None
    with ExitStack() as cleanup:
        cleanup.callback(pipe.close)
        await bootstrap.run(route.python or sys.executable, route.node_dir)
        resources = cleanup.pop_all()

    async def open_screen(command: list[str], term: str, columns: int, rows: int) -> Screen:
        screen = await LocalScreen.open(command, env | {"TERM": term}, columns, rows)
        resources.callback(screen.close)
        return screen

    return PipeLink(pipe, resources.close, open_screen, {}, None, mail)
