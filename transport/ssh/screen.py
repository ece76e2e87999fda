"""Runs a command in a pseudo-terminal, on a second SSH channel or on this machine."""

import asyncio
import os
import re
import shlex
import sys
import termios
from contextlib import suppress

import asyncssh

from ...rules.refusal import Refusal
from .pipe import excerpt

CHUNK = 65536
OPEN_SECONDS = 20
# Only a controlling terminal passes on resizes and hang-ups, and it must be claimed after the fork.
_IN_TERMINAL = "import os,sys;os.login_tty(0);os.execvp(sys.argv[1],sys.argv[1:])"


def _for_any_shell(command: list[str]) -> str:
    """Quote a command for any login shell: sh, csh and fish all leave single-quoted octal escapes alone."""
    script = f"exec {shlex.join(command)}".encode()
    escaped = re.sub(rb"[^\w /.-]", lambda match: b"\\%03o" % match[0][0], script).decode()
    return f"""sh -c 'eval "$(printf "{escaped}")"'"""


def _link_lost() -> Refusal:
    return Refusal(
        "link-lost",
        "The link to the agent's node dropped, and the terminal with it.",
        "That stops no agent. See `runbus node list`, and attach again.",
    )


class ChannelScreen:
    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process

    @classmethod
    async def open(
        cls, connection: asyncssh.SSHClientConnection, command: list[str], term: str, columns: int, rows: int
    ) -> "ChannelScreen":
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                return cls(
                    await connection.create_process(
                        _for_any_shell(command),
                        request_pty="force",
                        term_type=term,
                        term_size=(columns, rows),
                        encoding=None,
                        stderr=asyncssh.STDOUT,
                    )
                )
        except (asyncssh.Error, OSError) as error:
            raise Refusal(
                "node-unreachable",
                f"The node opened no terminal: {excerpt(str(error)) or 'no answer'}.",
                "Check its sshd's MaxSessions and PermitTTY, or use `runbus agent logs AGENT`.",
            ) from None

    async def read(self) -> bytes:
        with suppress(asyncssh.Error, OSError):
            if data := await self._process.stdout.read(CHUNK):
                return data
            await self._process.wait_closed()
        if self._process.returncode is None:  # a command that ends by itself has a status
            raise _link_lost()
        return b""

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            self._process.stdin.write(data)

    def resize(self, columns: int, rows: int) -> None:
        with suppress(OSError):
            self._process.change_terminal_size(columns, rows)

    def close(self) -> None:
        self._process.close()


class LocalScreen:
    def __init__(self, master: int) -> None:
        self._master: int | None = master
        self._loop = asyncio.get_running_loop()
        self._readable = asyncio.Event()
        self._unsent = bytearray()
        os.set_blocking(master, False)

    @classmethod
    async def open(cls, command: list[str], env: dict[str, str], columns: int, rows: int) -> "LocalScreen":
        master, slave = os.openpty()
        screen = cls(master)
        try:
            screen.resize(columns, rows)
            await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", "-c", _IN_TERMINAL, *command),
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=env["HOME"],
                env=env,
            )
        except BaseException:
            screen.close()
            raise
        finally:
            os.close(slave)
        return screen

    async def read(self) -> bytes:
        while self._master is not None:
            try:
                return os.read(self._master, CHUNK)
            except BlockingIOError:
                self._readable.clear()
                self._loop.add_reader(self._master, self._on_readable, self._master)
                await self._readable.wait()
            except OSError:  # Linux says EIO once the command has ended.
                return b""
        raise _link_lost()

    def write(self, data: bytes) -> None:
        if self._master is not None:
            self._unsent += data
            self._loop.add_writer(self._master, self._drain, self._master)

    def resize(self, columns: int, rows: int) -> None:
        if self._master is not None:
            termios.tcsetwinsize(self._master, (rows, columns))

    def close(self) -> None:
        master, self._master = self._master, None
        if master is not None:
            self._on_readable(master)
            self._loop.remove_writer(master)
            os.close(master)

    def _on_readable(self, master: int) -> None:
        self._loop.remove_reader(master)
        self._readable.set()

    def _drain(self, master: int) -> None:
        try:
            del self._unsent[: os.write(master, self._unsent)]
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()
        if not self._unsent:
            self._loop.remove_writer(master)
