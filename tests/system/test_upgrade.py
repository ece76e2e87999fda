"""The controller is replaced by another version while agents run and mail is on its way."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from runbus.transport.ssh.bundle import bundle
from support.hub import Hub, note
from support.programs import PACKAGES, ROOT, need
from support.sshd import Sshd
from support.waiting import until

_FROM_FOLDER = """
import sys
sys.modules["runbus"] = package = type(sys)("runbus")
package.__path__, sys.argv = [sys.argv[1]], sys.argv[2:]
from runbus.cli.main import main
main()
"""


def other_version(folder):
    """A command prefix that runs a copy of these sources, whose helper differs by a comment."""
    for part in PACKAGES:
        shutil.copytree(ROOT / part, folder / part)
    with open(folder / "node/helper.py", "a") as helper:
        helper.write("# another version\n")
    return [sys.executable, "-c", _FROM_FOLDER, folder]


def has_this_version(agent):
    return bundle().digest in Path(shutil.which("runbus-agent", path=agent.env["PATH"])).read_text()


@pytest.mark.timeout(300)
def test_agents_and_their_mail_outlast_a_new_helper(tmp_path):
    need("tmux")
    hub = Hub(tmp_path / "hub")
    hub.prefix = other_version(tmp_path / "installed")
    with Sshd(tmp_path / "sshd") as sshd, hub:
        client = hub.client
        hub.add_node("far", sshd, python=need("python3.9"))
        run = client.create_run("work").name
        agents = [hub.puppet(run, "far", headless=False), hub.puppet(run, "far"), hub.puppet(run)]
        names = [agent.name for agent in agents]
        read, unread = (client.send(note(text, *names), run) for text in ("read", "unread"))
        hub.reaches(run, unread, "node-stored")
        sshd.stop()
        hub.node_becomes("far", "unreachable")
        held = client.send(note("held", *names), run)
        assert hub.runbus("stop").status == 0
        hub.kill()

        processes = [each for agent in agents for each in agent.processes()]
        for agent in agents:
            assert agent("read", read.id).ok
            for key in ("first", "second"):
                assert agent("send", "--to", "operator", "--key", key, key).ok
        shutil.rmtree(tmp_path / "installed")
        hub.prefix = []
        sshd.start()
        hub.start()

        hub.reaches(run, read, "tool-read")
        hub.reaches(run, held, "node-stored")
        assert bundle().digest in os.listdir(hub.folder / "node-far/helper")
        assert processes and all(each.is_running() for each in processes)
        assert "on-screen" in hub.runbus("agent", "logs", names[0]).out
        for agent in agents:
            assert not has_this_version(agent) and client.agent(agent.name).state == "ready"
            assert [message.id for message in agent.mail.inbox()] == [unread.id, held.id]
            assert agent("send", "--to", "operator", "--key", "first", "first").ok
            assert agent("reply", held.id, "third").ok and agent("agents").ok
        until(lambda: not any(agent.files("outbox") for agent in agents))
        for name in names:
            texts = [message.body["text"] for message in client.log(run) if message.agent == name]
            assert texts == ["first", "second", "third"]

        for process in agents[1].processes():
            if process.name() == "sleep":
                process.kill()
        hub.becomes(names[1], "exited")
        assert hub.runbus("agent", "resume", names[1], "--json").ok
        assert has_this_version(agents[1]) and agents[1]("read", unread.id).ok

        assert client.finish(run, archive=str(tmp_path / "archive")).state == "archived"
        assert not any(agent.processes() for agent in agents)

        folders = [hub.folder / "node-far/helper", hub.state / "local/helper"]
        assert [len(os.listdir(folder)) for folder in folders] == [2, 2]
        hub.restart()
        until(lambda: all(os.listdir(folder) == [bundle().digest] for folder in folders))
