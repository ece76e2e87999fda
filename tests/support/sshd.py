"""A real OpenSSH server on loopback, a relay that breaks connections, and a user who dials them."""

import asyncio
import getpass
import itertools
import os
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import asyncssh
import psutil

from runbus.actors.link import Route
from runbus.rules.link.greeting import Hello
from runbus.rules.refusal import Refusal
from runbus.transport.ssh.dialer import SshDialer
from runbus.transport.ssh.pipe import LocalPipe

from .programs import need
from .waiting import until

LOOPBACK = "127.0.0.1"


def make_key(path, kind="ssh-ed25519", passphrase=None):
    """Write a new private key to `path`, and its public half beside it."""
    key = asyncssh.generate_private_key(kind)
    Path(path).touch(0o600)
    key.write_private_key(
        path, passphrase=passphrase, **({"rounds": 2, "ignore_few_rounds": True} if passphrase else {})
    )
    key.write_public_key(f"{path}.pub")
    return key


class Sshd:
    """Runs as the current user, inside `folder`. Use it with `with`, or call `start` and `stop`.

    Logins get `home` as HOME, and `env`. Lines in `config` win over the defaults.
    """

    def __init__(self, folder, *config, env=None):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.identity = self.folder / "identity"
        self.authorized_keys = self.folder / "authorized_keys"
        self.authorized_keys.write_bytes(make_key(self.identity).export_public_key())
        self.host_key = make_key(self.folder / "host_key")
        self.log = self.folder / "log"
        self.config = list(config)
        self.env = {"HOME": self.home, **(env or {})}
        self.user = getpass.getuser()
        self.port = None
        self._process = None

    @property
    def target(self):
        return f"{self.user}@{LOOPBACK}:{self.port}"

    @property
    def fingerprint(self):
        return self.host_key.get_fingerprint()

    @property
    def public_key(self):
        """The host key, as a pin or the end of a known_hosts line."""
        return self.host_key.export_public_key().decode().strip()

    def start(self):
        """Start the server. A restart keeps the port."""
        if os.getuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)
        # Another process can take a free port before sshd does.
        for port in [self.port] if self.port else (free_port() for _ in range(5)):
            if self._listen(port):
                self.port = port
                return self
        raise RuntimeError(f"sshd did not start: {self.log.read_text()}")

    def stop(self):
        """End the server and its connections. What a login started is left, as when a real link drops."""
        if self._process:
            servers = [psutil.Process(self._process.pid)]
            for child in servers[0].children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    servers += [child] if child.name().startswith("sshd") else []
            for server in servers:
                with suppress(psutil.NoSuchProcess):
                    server.kill()
            self._process.wait()
            self._process = None

    def change_host_key(self, kind="ssh-ed25519"):
        self.stop()
        self.host_key = make_key(self.folder / "host_key", kind)
        self.start()

    def _listen(self, port):
        lines = [
            f"ListenAddress {LOOPBACK}:{port}",
            f'HostKey "{self.folder}/host_key"',
            *self.config,
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.env.items()),
            "PidFile none",
            "StrictModes no",
            "UsePAM no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "PrintLastLog no",
        ]
        (self.folder / "config").write_text("\n".join(lines) + "\n")
        with self.log.open("w") as log:
            command = [need("sshd"), "-D", "-e", "-f", self.folder / "config"]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        until(lambda: process.poll() is not None or "Server listening" in self.log.read_text())
        self._process = process if process.poll() is None else None
        return self._process

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


class Relay:
    """Passes connections to its `port` on to another loopback port, on threads. Use it with `with`.

    "up" is towards the server. `passed` and `lost` count bytes in each direction. Once `passed` reaches
    `hold_at`, a direction stalls until that is raised or the connection is cut. `slow` allows 2 MB a second.
    """

    def __init__(self, port):
        self._upstream = port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.target = f"{getpass.getuser()}@{LOOPBACK}:{self.port}"
        self.refusing = False
        self.accepted = 0
        self.passed = {"up": 0, "down": 0}
        self.lost = {"up": 0, "down": 0}
        self.hold_at = {"up": float("inf"), "down": float("inf")}
        self.slow = False
        self._connections = []
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self, *directions):
        """Drop all that open connections send this way (default: both), even a close. New ones work."""
        for _, frozen in list(self._connections):
            frozen.update(directions or ("up", "down"))

    def cut(self):
        """Close the open connections. New ones work, unless `refusing` is set."""
        while self._connections:
            for end in self._connections.pop()[0]:
                _hang_up(end)

    def close(self):
        self.refusing = True
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                server = socket.socket()
                if self.refusing or server.connect_ex((LOOPBACK, self._upstream)):
                    client.close()
                    server.close()
                    continue
                frozen = set()
                self._connections.append(((client, server), frozen))
                for way in ((client, server, "up"), (server, client, "down")):
                    threading.Thread(target=self._pump, args=(*way, frozen), daemon=True).start()

    def _pump(self, source, sink, direction, frozen):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                while self.passed[direction] >= self.hold_at[direction] and source.fileno() >= 0:
                    time.sleep(0.005)
                if self.slow:
                    time.sleep(len(data) / 2e6)
                if direction in frozen:
                    self.lost[direction] += len(data)
                else:
                    self.passed[direction] += len(data)
                    sink.sendall(data)
        if direction not in frozen:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def _hang_up(end):
    # Closing alone would not wake a thread that is blocked on the socket.
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


class Operator:
    """A prompter that gives these answers in turn, then behaves as if there were no terminal."""

    def __init__(self, *answers):
        self._answers = iter(answers)
        self.prompts = []

    async def __call__(self, prompt):
        self.prompts.append(prompt)
        return next(self._answers, None)


class SshUser(ExitStack):
    """A user with a fresh HOME and one dialer. `async with` ends every server and link that it made."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder = folder
        self.home = folder / "user"
        self.ssh = self.home / ".ssh"
        self.ssh.mkdir(parents=True)
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        self.dialer = SshDialer()
        self._pipes, start = [], LocalPipe.start

        async def start_and_note(pipe, *arguments, **options):
            await start(pipe, *arguments, **options)
            self._pipes.append(pipe)

        monkeypatch.setattr(LocalPipe, "start", start_and_note)
        self._names = map(str, itertools.count())

    def sshd(self, *config, env=None):
        return self.enter_context(Sshd(self.folder / f"sshd{next(self._names)}", *config, env=env))

    def write(self, name, *lines):
        """Write a file in the user's .ssh folder."""
        (self.ssh / name).write_text("\n".join(lines) + "\n")

    @staticmethod
    def route(server, **changes):
        """Return the route to a server that is enrolled as a node."""
        pinned = {"target": server.target, "identity": str(server.identity), "pins": {"": server.public_key}}
        return Route(**pinned | changes)

    async def dial(self, route, ask=None, fingerprint=None):
        """Return a link whose helper has answered Hello, with its answer as `facts`."""
        link = await self.dialer.dial(route, ask, fingerprint)
        self.callback(link.close)
        link.facts = await link.call(Hello("hub", f"node{next(self._names)}"), 60)
        return link

    async def refusal(self, *arguments):
        """Return the `Refusal` that a dial must raise."""
        try:
            await self.dial(*arguments)
        except Refusal as refusal:
            return refusal
        raise AssertionError("the dial was not refused")

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.close()
        # The loop must outlive the local helpers and proxies, to reap them.
        await asyncio.to_thread(until, lambda: not self._children())
        # A process that is exiting shows no environment, and the loop has yet to close its pipes.
        await asyncio.gather(*(pipe.wait_ended() for pipe in self._pipes))

    def _children(self):
        found = (child.as_dict(["environ"], {}) for child in psutil.Process().children())
        with suppress(psutil.NoSuchProcess):
            return any(child["environ"].get("HOME") == str(self.home) for child in found)
        return True
