"""What the released version made and left running goes on under this one."""

import shutil
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

from support.hub import ACP_AGENT, Hub, note, run_command
from support.joined import Shell
from support.programs import ROOT, missing, need
from support.sshd import Sshd
from support.waiting import until

RELEASE = "871d0dc"

_RUN_FROM_FOLDER = """
import importlib, sys
sys.modules["runbus"] = package = type(sys)("runbus")
package.__path__, module, sys.argv = [sys.argv[1]], sys.argv[2], sys.argv[3:]
sys.exit(importlib.import_module(module).main())
"""


class Released:
    """The released version's two commands, run against a hub's state."""

    def __init__(self, hub, folder="released"):
        self.hub, self.folder = hub, hub.folder / folder
        packed = subprocess.run([need("git"), "archive", RELEASE], cwd=ROOT, capture_output=True)
        if packed.returncode:
            missing(f"this clone lacks the commit {RELEASE}")
        with tarfile.open(fileobj=BytesIO(packed.stdout)) as tar:
            tar.extractall(self.folder, filter="data")
        self.prefix = [sys.executable, "-I", "-c", _RUN_FROM_FOLDER, self.folder, "runbus.cli.main"]

    def __call__(self, *words, command=()):
        rest = ["--", *command] if command else []
        return run_command([*self.prefix, "runbus", *words, "--json", *rest], self.hub.env).ok

    def tool(self, shell, *words):
        command = [*self.prefix[:-1], "runbus.cli.agent.main", "runbus-agent", *words, "--json"]
        return run_command(command, shell.env, cwd=shell.workspace).ok

    def puppet(self, label, *flags):
        words = ("launch", "--run", "work", "--label", label, *flags)
        return self.hub.puppet_by(lambda command: self(*words, command=command)["name"])

    def stop(self):
        self("stop")
        self.hub.kill()


def found(hub, words):
    return [message.body["text"] for message in hub.client.search(words)]


def older(hub):
    return {agent.label for agent in hub.client.agents("work") if agent.older_tool}


@pytest.mark.timeout(400)
def test_a_hub_and_its_running_agents_go_on(tmp_path):
    need("tmux")
    hub = Hub(tmp_path / "hub")
    released, window = Released(hub), Shell(tmp_path / "window", RUNBUS_STATE_DIR=str(hub.state))
    hub.prefix = released.prefix
    with Sshd(tmp_path / "sshd") as sshd, hub:
        hub.prefix = []
        released(
            *("node", "add", "far", sshd.target, "--identity", sshd.identity),
            *("--fingerprint", sshd.fingerprint, "--node-dir", hub.folder / "node-far"),
            *("--python", need("python3.9")),
        )
        released("run", "create", "work", "--wake")
        far, near = (
            released.puppet("far", "--node", "far"),
            released.puppet("near", "--node", "local", "--headless"),
        )
        launch = ("launch", "--run", "work", "--node", "far", "--label", "woken", "--adapter", "acp")
        released(*launch, "--headless", command=[sys.executable, "-c", ACP_AGENT])
        released.tool(window, "join", "--run", "work", "--label", "window")
        everyone = ("--run", "work", "--to", "far", "--to", "near", "--to", "window")
        texts = ("NullPointerException at 871d0dc5b1e4", "로그인을 고쳐")
        read, unread = (
            released("send", *everyone, "--key", str(n), text)["id"] for n, text in enumerate(texts)
        )
        for agent in (far, near):
            until(lambda agent=agent: len(agent("inbox").ok) == 2)
            assert agent("read", read).ok
        released.tool(window, "read", read)
        until(lambda: released("agent", "show", "woken")["state"] == "ready")
        released.stop()
        for agent in (far, near):
            assert (
                agent("send", "--to", "operator", "--key", "early", "while it was down").ok["state"]
                == "outbox"
            )
        processes = [each for agent in (far, near) for each in agent.processes()]
        shutil.rmtree(released.folder)

        client, released_again = hub.start().client, Released(hub, "joined")
        until(lambda: len(client.log("work")) == 4)
        assert found(hub, "NullPointer") == found(hub, "871d0dc") == [texts[0]]
        assert found(hub, "로그인") == [texts[1]]
        assert client.send(note(texts[0], "far", "near", "window"), "work", key="0").id == read
        later = client.send(note("after the upgrade", "far", "near", "window"), "work")
        assert released_again.tool(window, "whoami")
        until(lambda: older(hub) == {"far", "near", "woken", "window"})
        for agent in (far, near, window):
            until(lambda agent=agent: [each["id"] for each in agent("inbox").ok] == [unread, later.id])
            assert agent("read", later.id).ok["body"] == {"text": "after the upgrade"}
            assert agent("reply", unread, "answered").ok["id"]
            assert {each["label"] for each in agent("agents").ok} >= {"far", "near", "window", "woken"}
            assert agent("receipts").ok and agent("search", "upgrade").ok and agent("thread", unread).ok
        hub.reaches("work", later, "tool-read")
        assert far("send", "--to", "nobody", "lost").code == "unknown-recipient"
        assert (
            far("send", "--to", "operator", "--key", "early", "while it was down").ok["id"] == f"{far.name}-1"
        )

        wake = far("send", "--to", "woken", "wake up").ok
        until(
            lambda: (
                {each.state for each in client.receipts("work", message=wake["id"])} == {"session-included"}
            )
        )
        assert "on-screen" in hub.runbus("agent", "logs", "far").out
        assert processes and all(each.is_running() for each in processes)
        assert {agent.state for agent in client.agents("work")} == {"ready"}

        assert older(hub) == {"far", "near", "woken"}  # the window has called with this version since
        step = f"runbus agent restart {near.name}"
        listed = hub.runbus("agent", "list", "--run", "work")
        assert "older tool" in listed.out and step in " ".join((listed.out + listed.err).split())
        assert step in " ".join(hub.runbus("agent", "show", "near").out.split())
        assert hub.runbus(*step.split()[1:], "--json").ok["renewal"] is None
        hub.becomes(near.name, "ready")
        assert older(hub) == {"far", "woken"}

        archive = tmp_path / "archive"
        assert (
            hub.runbus("run", "finish", "work", "--confirm", "--archive", archive, "--json").ok["archive"][
                "spools"
            ]
            == 3
        )
        assert not far.processes() and not near.processes()
    assert "Traceback" not in hub.log(), hub.log()


def test_an_export_and_a_backup_open_whole_and_are_searched_anew(tmp_path):
    text, export, backup = "FAILED NullPointerException", tmp_path / "export", tmp_path / "backup"
    old = Hub(tmp_path / "old")
    released = Released(old)
    old.prefix = released.prefix
    with old:
        released("run", "create", "work")
        released("send", "--run", "work", "--to", "operator", text)
        released("search", "failed")  # so that the old index holds it
        released.stop()
    released("bus-export", "--run", "work", "--output", export)
    released("backup", "--output", backup)

    restored, imported = Hub(tmp_path / "restored"), Hub(tmp_path / "imported")
    assert restored.runbus("restore", "--input", backup, "--json").ok
    assert imported.runbus("bus-verify", export, "--json").ok["messages"] == 1
    assert imported.runbus("bus-import", "--input", export / "messages.jsonl", "--json").ok
    for hub in (restored, imported):
        with hub:
            assert hub.texts("work") == found(hub, "NullPointer") == [text]
