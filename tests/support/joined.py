"""Shells in which the real `runbus-agent` runs as a process, and a node to launch agents on."""

import json
import secrets
import subprocess
from pathlib import Path

import pytest

from runbus.rules.joining import NewInvite

from .hub import BIN, run_command
from .programs import need
from .sshd import Sshd

TOOL = str(BIN / "runbus-agent")


class Shell:
    """A shell with a home and a workspace of its own. Calling it runs `runbus-agent ... --json`."""

    def __init__(self, folder, **env):
        self.folder = Path(folder)
        self.home, self.workspace = self.folder / "home", self.folder / "work"
        self.home.mkdir(parents=True, exist_ok=True)
        (self.workspace / ".git").mkdir(parents=True, exist_ok=True)
        self.env = {"HOME": str(self.home), "PATH": f"{BIN}:/usr/bin:/bin", "LANG": "C.UTF-8", **env}
        self.name = None

    def __call__(self, *arguments, **options):
        return self.text(*arguments, "--json", **options)

    def text(self, *arguments, **options):
        """Run `runbus-agent` without `--json`."""
        return run_command([TOOL, *arguments], self.env, **{"cwd": self.workspace, **options})

    def start(self, *arguments):
        """Start `runbus-agent` with three pipes, and return the process."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([TOOL, *arguments], env=self.env, cwd=self.workspace, text=True, **pipes)

    def beside(self, **env):
        """Return another shell of the same user, in the same workspace."""
        return Shell(self.folder, **self.env | env)

    def identity_files(self):
        found = (self.home / ".local/state/runbus-agent").glob("*.json")
        return sorted(path for path in found if not path.is_symlink())

    @property
    def token(self):
        saved = [json.loads(path.read_text()) for path in self.identity_files()]
        return next(each["token"] for each in saved if each["name"] == self.name)


def local_shell(hub, folder, **env):
    """Return a shell of the controller's own account, which has not joined."""
    return Shell(folder, RUNBUS_STATE_DIR=str(hub.state), **env)


def invited(hub, run, folder, label=None):
    """Return a shell that has joined over TCP with an invite."""
    shell = Shell(Path(folder, secrets.token_hex(4)))
    invite = hub.client.invite(NewInvite(run)).invite
    shell.name = shell("join", "--hub", hub.url, "--invite", invite, *["--label", label] * bool(label)).ok[
        "name"
    ]
    return shell


def launched(hub, run, node, folder, label=None):
    """Return a shell with the environment of a newly launched agent."""
    puppet = hub.puppet(run, node, label)
    shell = Shell(Path(folder, puppet.name))
    shell.env, shell.name = puppet.env, puppet.name
    shell.text = lambda *words, **options: run_command(["runbus-agent", *words], puppet.env, **options)
    return shell


@pytest.fixture(scope="module")
def node(_lasting_hub, tmp_path_factory):
    """The name of a node of the shared controller, behind real OpenSSH and on Python 3.9."""
    with Sshd(tmp_path_factory.mktemp("sshd")) as sshd:
        yield _lasting_hub.add_node(f"ssh-{secrets.token_hex(4)}", sshd, python=str(need("python3.9"))).name
