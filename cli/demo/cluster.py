"""The demo's controller and nodes, in one temporary folder that is removed afterwards."""

import os
import shutil
import signal
import site
import sys
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from ...client import Client
from ...client.home import socket_path, spare_socket
from ...node.launch import temporary
from ...node.layout import launches_in
from ...rules.records import Node
from ...rules.refusal import Refusal
from ...rules.requests import NewNode
from ..local.daemon import Started, shut_down, spawn
from .project import Project
from .ssh import Machines

_EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INHERITED = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONPATH", "USER", "LOGNAME")


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._machines = Machines()
        self._state = str(folder / "state")
        self.client = Client(socket_path(self._state))

    def start(self) -> Started:
        return spawn(self._state, self._make_home("controller"), host=None, port=0, public_url=None)

    def make_project(self) -> Project:
        return Project(self.folder / "project", {**self._make_home("you"), "RUNBUS_STATE_DIR": self._state})

    def add_node(self, name: str) -> Node:
        port, fingerprint = self._machines.add(self._make_home(name))
        identity = self.folder / "identity"
        identity.touch(0o600)
        self._machines.client_key.write_private_key(identity)
        request = NewNode(
            name,
            f"demo@127.0.0.1:{port}",
            identity=str(identity),
            fingerprint=fingerprint,
            ssh_config=os.devnull,
            python=sys.executable,
        )
        return self.client.add_node(request)

    def end(self) -> None:
        self.client.http.close()  # an interrupted call may have left its answer there
        with suppress(Refusal):
            shut_down(self.client)
        self._kill_remaining()  # the controller, if it could not be asked
        self._machines.close()
        self._kill_remaining()  # whatever a helper started in its last moment
        for launches in self.folder.glob("**/launches"):
            for launch in launches_in(str(launches.parent)):
                temporary.clear(launch)  # its folder for sockets, which must be in /tmp
        Path(spare_socket(self._state)).unlink(missing_ok=True)

    def _kill_remaining(self) -> None:
        """Kill what has its HOME or TMPDIR in the folder, since agents and git outlive what started them."""

        def is_ours(env: dict[str, str]) -> bool:
            return self.folder in (Path(env.get("HOME", "")).parent, Path(env.get("TMPDIR", "")))

        while ours := [it for it in psutil.process_iter(["environ"]) if is_ours(it.info["environ"] or {})]:
            for process in ours:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def _make_home(self, name: str) -> dict[str, str]:
        home = self.folder / name
        home.mkdir()
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return {
            **inherited,
            "HOME": str(home),
            "TMPDIR": str(self.folder),
            "SHELL": "/bin/sh",
            # The team file asks for `python3`, which may be nowhere else.
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            # The user's packages are found through HOME, and runbus may be one of them.
            "PYTHONUSERBASE": site.getuserbase(),
        }


@contextmanager
def temporary_cluster() -> Generator[Cluster]:
    with ExitStack() as undo:
        for number in _EXIT_SIGNALS:
            undo.callback(signal.signal, number, signal.signal(number, _exit_on_signal))
        folder = Path(tempfile.mkdtemp(prefix="runbus-demo-")).resolve()
        undo.callback(shutil.rmtree, folder)
        undo.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = str(folder)
        cluster = Cluster(folder)
        undo.callback(cluster.end)
        undo.callback(_ignore_signals)
        yield cluster


def _exit_on_signal(number: int, _: object) -> None:
    _ignore_signals()
    sys.exit(128 + number)


def _ignore_signals() -> None:
    """Ignore further exit signals, so that a second Ctrl-C cannot cut the clean-up short."""
    for number in _EXIT_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
