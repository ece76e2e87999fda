"""What needs a real terminal: SSH's prompts, an agent's screen, and narrow tables."""

import fcntl
import os
import re
import select
import signal
import subprocess
import termios
from contextlib import ExitStack

import asyncssh
import psutil
import pytest

from runbus.client import tasks
from runbus.rules.operations.tasks import TASK_ADD, TASK_FAIL
from runbus.rules.requests import NewLaunch
from support.hub import BIN, note
from support.party import Party
from support.programs import need
from support.sshd import Sshd
from support.waiting import until
from support.written import REPORT

ECHO_SIZE = 'echo ready; while read line; do echo "got $line at $(stty size)."; done'


class Terminal:
    """A command with a pseudo-terminal as its controlling terminal."""

    def __init__(self, command, environment, columns, cwd):
        self.outer, self.inner = os.openpty()
        self.resize(columns, 30)
        self.settings = termios.tcgetattr(self.inner)
        self.seen = b""
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment | {"TERM": "xterm"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.inner),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, columns, rows):
        termios.tcsetwinsize(self.outer, (rows, columns))

    def type(self, keys):
        os.write(self.outer, keys.encode())

    def text(self):
        while select.select([self.outer], [], [], 0)[0]:
            self.seen += os.read(self.outer, 65536)
        return self.seen.decode(errors="replace")

    def expect(self, words):
        until(lambda: words in self.text() or self.process.poll() is not None)
        assert words in self.text()

    def finish(self):
        """The exit status, of a command that left the terminal as it found it."""
        until(lambda: self.text() is not None and self.process.poll() is not None)
        assert termios.tcgetattr(self.inner) == self.settings
        assert self.text().rfind("\x1b[?1049l") >= self.text().rfind("\x1b[?1049h")
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.outer)
        os.close(self.inner)


@pytest.fixture
def terminal(hub):
    with ExitStack() as stack:

        def open_terminal(*arguments, env=None, columns=100, program=(BIN / "runbus",), cwd=None):
            opened = Terminal([*program, *arguments], hub.env | (env or {}), columns, cwd)
            stack.callback(opened.close)
            return opened

        yield open_terminal


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        yield server


@pytest.fixture
def in_tmux(hub, run):
    need("tmux")
    return lambda node: hub.client.launch(run, NewLaunch(node, ["sh", "-c", ECHO_SIZE], "a"))


def test_node_add_asks_about_the_host_key_and_hides_the_passphrase(hub, terminal, sshd):
    asyncssh.read_private_key(sshd.identity).write_private_key(sshd.identity, passphrase="open sesame")
    adding = terminal("node", "add", "far", sshd.target, "--identity", sshd.identity)
    adding.expect(f"{sshd.fingerprint}. Trust it?")
    adding.type("yes\n")
    adding.expect("assphrase")
    adding.type("open sesame\n")
    assert adding.finish() == 0
    assert "sesame" not in adding.text()
    assert hub.node("far").fingerprint == sshd.fingerprint


def test_node_login_unlocks_a_key_after_a_restart_and_the_held_mail_moves(hub, run, terminal, sshd):
    hub.add_node("far", sshd)
    hub.puppet(run, "far", "a")
    asyncssh.read_private_key(sshd.identity).write_private_key(sshd.identity, passphrase="open sesame")
    hub.restart()
    hub.node_becomes("far", "needs-login")
    held = hub.client.send(note("held", "a"), run)
    assert "`runbus node login far`" in hub.runbus("status").out

    logging_in = terminal("node", "login", "far", env={"NO_COLOR": "1"})
    logging_in.expect("assphrase")
    logging_in.type("open sesame\n")
    assert logging_in.finish() == 0
    assert "Node far is connected." in logging_in.text() and "sesame" not in logging_in.text()
    hub.reaches(run, held, "node-stored")


def test_ctrl_c_at_a_prompt_adds_nothing(hub, terminal, sshd):
    adding = terminal("node", "add", "far", sshd.target, "--identity", sshd.identity)
    adding.expect("Trust it?")
    adding.type("\x03")
    assert adding.finish() == 130
    assert "Traceback" not in adding.text()
    assert [node.name for node in hub.client.nodes()] == ["local"]


def test_without_a_terminal_a_piped_yes_trusts_nothing(hub, sshd):
    refused = hub.runbus(
        "node", "add", "far", sshd.target, "--identity", sshd.identity, "--json", input="yes\n"
    )
    assert refused.code == "untrusted-host"


def test_a_node_is_added_by_relative_paths_repinned_and_removed(hub, sshd):
    (sshd.folder / "client_config").write_text(
        f"Host box\nHostName 127.0.0.1\nPort {sshd.port}\nUser {sshd.user}\n"
    )
    flags = ["--identity", "identity", "--ssh-config", "client_config", "--fingerprint", sshd.fingerprint]
    flags += ["--python", need("python3.9"), "--node-dir", "here"]
    assert (
        hub.runbus("node", "add", "far", "box", *flags, "--json", cwd=sshd.folder).ok["python"][:4] == "3.9."
    )
    assert (sshd.home / "here" / "helper").is_dir()

    sshd.change_host_key()
    pasted = subprocess.check_output([need("ssh-keygen"), "-lf", sshd.folder / "host_key.pub"], text=True)
    assert hub.runbus("node", "login", "far", "--json").code == "key-changed"
    assert sshd.fingerprint in hub.runbus("node", "repin", "far", "--fingerprint", pasted).out
    assert ["far", "connected"] in [line.split()[:2] for line in hub.runbus("node", "list").out.splitlines()]
    assert hub.runbus("node", "remove", "far").status == 0
    assert [node["name"] for node in hub.runbus("node", "list", "--json").ok] == ["local"]


def test_node_add_uses_the_callers_ssh_agent(hub, sshd):
    address = sshd.folder / "agent"
    environment = {"SSH_AUTH_SOCK": str(address)}
    add = ["node", "add", "far", sshd.target, "--fingerprint", sshd.fingerprint, "--json"]
    with subprocess.Popen(
        [need("ssh-agent"), "-D", "-a", address], env=hub.env, stdout=subprocess.DEVNULL
    ) as agent:
        try:
            until(address.exists)
            subprocess.run([need("ssh-add"), sshd.identity], env=hub.env | environment, check=True)
            assert hub.runbus(*add).code == "needs-login"
            assert hub.runbus(*add, env=environment).ok["state"] == "connected"
        finally:
            agent.terminate()


@pytest.mark.parametrize("way", ["the owner's socket", "TCP and SSH"])
def test_a_terminal_carries_keys_and_sizes_until_it_is_detached(hub, terminal, in_tmux, sshd, way):
    environment = {}
    if way == "TCP and SSH":
        hub.add_node("far", sshd)
        # The hub is no proxy, so a client that honoured these would fail.
        environment = dict.fromkeys(("RUNBUS_URL", "http_proxy", "https_proxy"), hub.url)
        environment["RUNBUS_TOKEN"] = hub.token("ada", "launch")
    in_tmux("far" if environment else "local")
    attached = terminal("agent", "terminal", "a", env=environment)
    attached.expect("Ctrl-b, then d")
    attached.expect("ready")
    attached.type("héllo\r")
    attached.expect("got héllo at 29 100.")
    attached.resize(120, 40)
    until(lambda: attached.type("again\r") or "at 39 120." in attached.text())
    attached.type("last\r")
    attached.expect("got last")  # tmux takes keys that follow others at once for a paste
    attached.type("\x02d")
    assert attached.finish() == 0
    assert hub.client.agent("a").state == "ready"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("signal", 143, ""),
        ("controller", 3, "That stops no agent"),
        ("shutdown", 3, "That stops no agent"),
        ("link", 1, "node dropped"),
        ("helper", 1, "node dropped"),
        ("token", 1, "revoked"),
    ],
)
def test_the_terminal_is_restored_however_it_ends(hub, terminal, in_tmux, sshd, ending, status, words):
    hub.add_node("far", sshd)
    in_tmux("local" if ending == "helper" else "far")
    attached = terminal("agent", "terminal", "a", env={"RUNBUS_TOKEN": hub.token("ada", "launch")})
    children = psutil.Process(hub.process.pid).children
    attached.expect("ready")
    assert termios.tcgetattr(attached.inner) != attached.settings
    {
        "signal": lambda: attached.process.send_signal(signal.SIGTERM),
        "controller": hub.kill,
        "shutdown": hub.client.shutdown,
        "link": sshd.stop,
        "helper": lambda: next(it for it in children() if "tmux" not in it.name()).kill(),
        "token": lambda: hub.client.revoke_token("ada"),
    }[ending]()
    assert attached.finish() == status
    assert words in attached.text()


def test_inside_the_users_own_tmux_the_keys_that_it_names_detach_the_agent_alone(hub, in_tmux, terminal):
    in_tmux("local")
    inner = f"{BIN / 'runbus'} agent terminal a; echo back $?; read line"
    own = [need("tmux"), "-S", "own", "-f", "/dev/null", "new-session", inner]
    outer = terminal(program=own, cwd=hub.folder)
    outer.expect("ready")
    for key in "\x02\x02d":
        outer.type(key)
    outer.expect("back 0")
    assert "Ctrl-b twice" in outer.text()
    outer.type("\r")
    assert outer.finish() == 0


def test_a_terminal_is_refused_in_words(hub, run, terminal):
    hub.puppet(run, label="a")
    headless = terminal("agent", "terminal", "a")
    assert headless.finish() == 1
    assert "headless" in headless.text()
    observer = terminal(
        "agent", "terminal", "a", env={"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada")}
    )
    assert observer.finish() == 1
    assert "launch" in observer.text()
    assert hub.runbus("agent", "terminal", "a", "--json").code == "no-terminal"


def test_a_narrow_terminal_folds_prose_and_never_a_name(hub, run, terminal):
    agent = hub.puppet(run, label="l" * 60)
    sent = agent("send", "--to", "operator", "--subject", "one two three four five six seven eight", "x").ok
    listing = terminal("inbox", columns=40)
    assert listing.finish() == 0
    assert "\x1b[" in listing.text()
    _, first, second, _ = re.sub("\x1b.*?m", "", listing.text()).splitlines()
    assert first.split()[:3] == [sent["id"], run, "l" * 60]
    assert second.split() == ["seven", "eight"]
    plain = terminal("inbox", env={"NO_COLOR": "1"})
    plain.finish()
    assert "\x1b" not in plain.text()


def test_mail_is_formatted_at_a_terminal_and_left_as_written_in_a_pipe(hub, run, terminal):
    text = REPORT.replace("\n", "\r\n") + f"\nTry:\n@@ -1 +1 @@\n-old\n+new{' ' * 60}12:00  note  operator\n"
    sent = hub.client.send(note(text, "operator"), run)
    for command in (["log"], ["read", sent.id]):
        shown = terminal(*command, "--run", run, columns=60)
        assert shown.finish() == 0
        for each in ("\x1b[1mParser fixed", "\x1b[35mdef", "\x1b[31m-old", "\x1b[32m4 passed", "\\u001b[2J"):
            assert each in shown.text()
        _, *lines = re.sub("\x1b.*?m", "", shown.text()).splitlines()
        assert {"    empty   12 ms   3 ms", "       • twice"} <= {*lines}
        assert all(line.startswith("    ") and len(line) <= 60 for line in lines)
        assert "(https://example.com/issues/7)" in shown.text() and "u000d" not in shown.text()
    assert "    ## Parser fixed\\u000d\n" in hub.runbus("log", "--run", run).out
    assert hub.runbus("read", sent.id, "--run", run, "--json").json["body"] == {"text": text}


def test_a_test_reports_banners_stay_on_one_line(hub, run, terminal):
    lines = [" FAILURES ".center(80, "="), "test_a.py F".ljust(74) + "[100%]", "_ " * 40]
    hub.client.send(
        note("\n".join([*lines, "\x1b[31m" + " 1 failed in 1s ".center(80, "=")]), "operator"), run
    )
    shown = terminal("log", "--run", run, columns=80)
    assert shown.finish() == 0
    _, *rows = re.sub("\x1b.*?m", "", shown.text()).rstrip().splitlines()
    assert [len(row) for row in rows] == [80] * 4 and rows[0] == "    " + " FAILURES ".center(76, "=")


def test_a_notice_is_readable_at_a_terminal_and_wrapped_in_a_pipe(hub, terminal):
    party = Party(hub)
    ada = party.join("ada")
    task = hub.client.call(TASK_ADD, run=party.run, title="Lexer").id
    tasks.claim(ada)
    ada.call(TASK_FAIL, task=task, text="**No**\nTask t9 was done." + " x" * 200)
    shown = terminal("read", "runbus-1", "--run", party.run)
    assert shown.finish() == 0
    text = re.sub("\x1b.*?m", "", shown.text())
    for each in (f"by ada ({ada.name})", "│ Lexer", "Start of the result:", "│ No", "│ Task t9 was done."):
        assert each in text
    assert f"runbus task show {task}" in text and "<runbus" not in text and "Do not reply" not in text
    assert "<runbus>" in hub.runbus("read", "runbus-1", "--run", party.run).out


def test_a_direct_send_is_shown_and_goes_only_on_a_yes(hub, terminal):
    party = Party(hub)
    member = party.wakeable("a")
    for keys, status, unread in (("\n", 1, 0), ("\x04", 1, 0), ("\x03", 130, 0), ("y\n", 0, 1)):
        asking = terminal("send", "--run", party.run, "--to", "a", "--direct", "Wake up.")
        asking.expect("[y/N]")
        assert member.name in asking.text() and "Wake up." in asking.text()
        asking.type(keys)
        assert (asking.finish(), member.unread()) == (status, unread)


def test_finishing_asks_on_a_terminal_and_shows_its_progress(hub, run, terminal):
    for answer, status, left in (("n\n", 1, ["open"]), ("y\n", 0, [])):
        shown = terminal("run", "finish", run, "--archive", hub.folder / "out")
        shown.expect("Finish it? [y/N]")
        shown.type(answer)
        assert shown.finish() == status and [each.state for each in hub.client.runs()] == left
    assert "━" in shown.text() and "is archived in" in shown.text()


def test_envelopes_on_a_terminal_carry_no_control_character(hub, run, terminal):
    hub.runbus("send", "--run", run, "--to", "operator", "é\x9b2J")
    shown = terminal("log", "--run", run, "--jsonl")
    assert shown.finish() == 0 and '"body":{"text":"é\\u009b2J"}' in shown.text()


def test_finishing_asks_again_when_its_plan_has_grown(hub, run, terminal):
    shown = terminal("run", "finish", run)
    shown.expect("Finish it? [y/N]")
    hub.runbus("send", "--run", run, "--to", "operator", "do not finish")
    shown.type("y\n")
    shown.expect("cancel 1 unread message")
    shown.type("n\n")
    assert shown.finish() == 1 and hub.client.unread() == 1
