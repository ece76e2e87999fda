"""The demo and its example agents, from the checkout and from installed copies."""

import ast
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import closing, suppress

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


def test_the_demo_computes_true_findings_across_two_nodes(account, hub):
    elsewhere = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": "wrong", "RUNBUS_STATE_DIR": str(account.home / "s")}
    outcome = account.demo(BIN / "runbus", "--json", env=elsewhere).ok
    account.assert_clean()
    assert outcome["run"]["state"] == "closed"
    assert list(outcome["run"]["deliveries"]) == ["tool-read"]
    assert {agent["state"] for agent in outcome["agents"]} == {"stopped"}

    nodes = {agent["name"]: agent["node"] for agent in outcome["agents"]}
    findings = [message for message in outcome["messages"] if message["type"] == "finding"]
    assert {nodes[finding["agent"]] for finding in findings} == {"north", "south"}
    for claim in (finding["body"]["claim"] for finding in findings):
        assert claim in outcome["report"]["body"]["text"]
        name, path, start, length = re.match(r"(\w+)\(\) at (.+):(\d+) has (\d+) lines", claim).groups()
        tree = ast.parse((ROOT / path).read_text())
        spans = [(it.lineno, it.end_lineno) for it in ast.walk(tree) if getattr(it, "name", None) == name]
        assert (int(start), int(start) + int(length) - 1) in spans


def test_the_demo_shows_mail_moving_and_what_to_do_next(account):
    shown = account.demo(BIN / "runbus")
    assert (shown.status, shown.err) == (0, "")
    steps = ["question  lead -> worker-1", "node-stored", "tool-read", "rank  reviewer"]
    steps += ["make install", "runbus node add"]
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
    [(signal.SIGINT, "Starting"), (signal.SIGINT, "worker-2 is"), (signal.SIGTERM, "question")],
)
def test_an_interrupted_demo_leaves_nothing(account, ending, moment):
    with account.start_demo() as demo:
        read_until(demo, moment)
        demo.send_signal(ending)
        assert (demo.communicate()[1], demo.returncode) == ("", 128 + ending)
    account.assert_clean()


@pytest.mark.parametrize(("victim", "words"), [("reviewer.py", "reviewer failed"), (".daemon", "controller")])
def test_the_demo_fails_and_cleans_up_if_a_part_dies(account, victim, words):
    with account.start_demo() as demo:
        read_until(demo, "reviewer is")
        for process in account.processes():
            with suppress(psutil.NoSuchProcess):
                if any(word.endswith(victim) for word in process.cmdline()):
                    process.kill()
        assert words in demo.communicate()[1]
    assert demo.returncode == 1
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


def test_the_examples_run_on_python_39_in_any_order(hub, run, tmp_path):
    for folder, source in {
        "a": "def long():\n" + "    pass\n" * 9 + "def knotty(x):\n    return [y for y in x if y] or x\n",
        "b": "def plain():\n    pass\n",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "m.py").write_text(source)
    (tmp_path / "b" / "broken.py").write_text("def (")
    for label in ("lead", "worker-1", "reviewer", "worker-2"):
        command = [need("python3.9"), "-B", str(ROOT / "examples" / f"{label.split('-')[0]}.py"), "a", "b"]
        hub.client.launch(run, NewLaunch("local", command, label, workspace=str(tmp_path), headless=True))
    report = hub.client.wait(run, sender="lead", type="note", exited="lead", timeout=60).message
    assert report.body["text"].splitlines() == [
        "0.60  knotty() at a/m.py:11 has 2 lines and 2 branches",
        "0.50  long() at a/m.py:1 has 10 lines and 0 branches",
        "0.10  plain() at b/m.py:1 has 2 lines and 0 branches",
    ]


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
    assert all(agent["workspace"].startswith(str(venv)) for agent in outcome["agents"])
    assert " lines and " in outcome["report"]["body"]["text"]
    account.assert_clean()
