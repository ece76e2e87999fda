"""The demo and its example agents, from the checkout and from installed copies."""

import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import closing, suppress
from glob import glob
from pathlib import Path

import asyncssh
import psutil
import pytest

from runbus.cli.demo.ssh import Machines
from runbus.client import Client
from runbus.client.http import HttpChannel
from runbus.rules.requests import NewLaunch
from support.hub import BIN, run_command
from support.programs import ROOT, need
from support.screen import Screen
from support.waiting import until


class Account:
    """A user who has nothing, and should be left with nothing."""

    def __init__(self, folder):
        self.home, self.tmp = folder / "home", folder / "tmp"
        self.home.mkdir()
        self.tmp.mkdir()
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "PATH": "/usr/bin:/bin"}

    def demo(self, runbus, *flags, env=None):
        return run_command([runbus, "demo", *flags], self.env | (env or {}), cwd=self.home)

    def start_demo(self):
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([BIN / "runbus", "demo"], env=self.env, text=True, **pipes)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.environ().get("HOME", "").startswith(f"{self.tmp}/") else []
        return found

    def assert_clean(self):
        until(lambda: not self.processes())
        assert [*self.home.iterdir(), *self.tmp.iterdir()] == []


@pytest.fixture
def account(tmp_path):
    yield (account := Account(tmp_path))
    for process in account.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def read_until(demo, words):
    assert any(words in line for line in demo.stdout), demo.stderr.read()


def test_the_demo_takes_failing_tests_to_a_pulled_branch_that_passes(account, hub):
    elsewhere = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": "wrong", "RUNBUS_STATE_DIR": str(account.home / "s")}
    outcome = account.demo(BIN / "runbus", "--json", env=elsewhere).ok
    account.assert_clean()
    assert outcome["run"]["state"] == "closed"
    assert [agent["state"] for agent in outcome["agents"]] == ["stopped"] * 3
    assert {agent["node"] for agent in outcome["agents"]} == {"north", "south"}
    tasks = [(task["state"], task["after"]) for task in outcome["tasks"]]
    assert tasks == [("done", []), ("done", []), ("done", ["t1", "t2"])]
    landings = [(landing["state"], landing["checked"]) for landing in outcome["landings"]]
    assert landings == [("landed", True), ("conflict", False), ("landed", True), ("landed", True)]
    logs = {file["name"] for message in outcome["messages"] for file in message["attachments"]}
    assert logs == {"mean.log", "median.log", "summary.log"}
    assert (outcome["before"], outcome["after"]) == ({"ran": 3, "failed": 3}, {"ran": 3, "failed": 0})
    exec(outcome["library"], library := {})
    assert library["summary"]([9, 1, 2]) == "mean 4, median 2"


def test_the_demo_shows_the_story_and_what_to_do_next(account):
    shown = account.demo(BIN / "runbus")
    assert (shown.status, shown.err) == (0, "")
    steps = [
        "3 of 3 tests fail",
        "[agents.lead]",
        "after t1 and t2",
        "claims t1",
        "file mean.log",
        "Land it.",
    ]
    steps += ["conflict back, in stats.py", "has done t3", "all 3 tests pass", "make install", "runbus init"]
    places = [shown.out.index(step) for step in steps]
    assert places == sorted(places)


@pytest.mark.parametrize("answer", ["y", "n"])
def test_in_a_terminal_the_demo_offers_the_console_on_its_open_run(account, answer):
    with Screen([BIN / "runbus", "demo"], account.env) as screen:
        screen.expect("web console? [Y/n]")
        screen.enter(answer)
        if answer == "y":
            screen.expect("Press Enter")
            url, code = re.search(r"(http://\S+)/#signin=(\S+)", screen.text()).groups()
            visitor = Client(url, HttpChannel(url).call("POST", "/v1/session", {"code": code})["token"])
            assert visitor.run("demo").state == "open"
            visitor.launch("demo", NewLaunch("local", ["sleep", "600"], headless=True))
            screen.enter("")
        screen.expect("[status 0]")
        assert ("closing the run" in screen.text()) == (answer == "n")
    account.assert_clean()


@pytest.mark.parametrize(
    ("ending", "moment"),
    [(signal.SIGINT, "Starting"), (signal.SIGINT, "adds t1"), (signal.SIGTERM, "May I land")],
)
def test_an_interrupted_demo_leaves_nothing(account, ending, moment):
    with account.start_demo() as demo:
        read_until(demo, moment)
        demo.send_signal(ending)
        assert (demo.communicate()[1], demo.returncode) == ("", 128 + ending)
    account.assert_clean()


@pytest.mark.parametrize(("victim", "words"), [("lead.py", "lead failed"), (".daemon", "controller")])
def test_the_demo_fails_and_cleans_up_if_a_part_dies(account, victim, words):
    with account.start_demo() as demo:
        read_until(demo, "claims t1")
        (folder,) = account.tmp.iterdir()
        records = glob(f"{folder}/*/**/launches/*/temporary", recursive=True, include_hidden=True)
        outside = [Path(Path(each).read_text()) for each in records]
        assert outside
        for process in account.processes():
            with suppress(psutil.NoSuchProcess):
                assert process.environ().get("TMPDIR", str(folder)) == str(folder)
                if any(word.endswith(victim) for word in process.cmdline()):
                    process.kill()
        assert words in demo.communicate()[1]
    assert demo.returncode == 1
    assert not any(each.exists() for each in outside)
    account.assert_clean()


async def test_a_machine_of_the_demo_admits_only_the_demos_key(account):
    async def log_in(key):
        alone = {"known_hosts": None, "config": None, "agent_path": None}
        async with asyncssh.connect("127.0.0.1", port, username="demo", client_keys=key, **alone):
            pass

    with closing(Machines()) as machines:
        port, _ = machines.add(account.env)
        for key in (None, asyncssh.generate_private_key("ssh-ed25519")):
            with pytest.raises(asyncssh.PermissionDenied):
                await log_in(key and [key])
        await log_in([machines.client_key])


@pytest.mark.timeout(600)
def test_a_copy_installed_from_a_git_url_runs_the_demo(account, tmp_path):
    def call(*command):
        done = subprocess.run(command, cwd=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    source, venv = tmp_path / "source", tmp_path / "venv"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for folder in project["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *step)
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    call(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", f"git+{source.as_uri()}")
    shutil.rmtree(source)

    outcome = account.demo(venv / "bin" / "runbus", "--json").ok
    assert outcome["run"]["state"] == "closed"
    assert outcome["after"] == {"ran": 3, "failed": 0}
    account.assert_clean()
