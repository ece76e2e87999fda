"""What a node is asked for, and what it is given."""

import subprocess

import psutil
import pytest

from runbus.client import Client
from runbus.rules.requests import NewLaunch, NewNode
from support.hub import note
from support.programs import need
from support.sshd import Sshd, make_key
from support.waiting import until

PASSPHRASE = "open sesame"


def holders(folder, secret):
    return [path for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_a_node_needs_no_listener_or_tunnel_and_is_given_no_credential(hub, run, tmp_path):
    token = hub.token("ada", "launch")
    with Sshd(tmp_path / "sshd", "DisableForwarding yes") as sshd:
        hub.add_node("far", sshd)
        agent = hub.puppet(run, "far", client=Client(hub.url, token))
        hub.reaches(run, hub.client.send(note("down", agent.name), run), "node-stored")
        assert agent.mail.send(note("up", "operator")).sent
        on_the_node = [*psutil.Process(sshd._process.pid).children(recursive=True), *agent.processes()]
        assert [
            each for process in on_the_node for each in process.net_connections() if each.status == "LISTEN"
        ] == []
    for secret in (token.encode(), sshd.identity.read_bytes().splitlines()[2]):
        assert holders(hub.folder / "node-far", secret) == holders(sshd.home, secret) == []
        assert secret.decode() not in str(agent.env)


def test_a_node_shares_no_files_with_the_controller(hub, run, tmp_path):
    """Each login gets empty disks of its own, in place of the node's folder and of the hub's state."""
    (folder := hub.folder / "node-far").mkdir()
    mounts = [f"mount -t tmpfs -o mode=700 none {each}" for each in (folder, hub.state)]
    apart = f"{need('unshare')} -rm sh -c '{' && '.join(mounts)} && exec sh'"
    if subprocess.run(apart, shell=True, input=b"", capture_output=True).returncode:
        pytest.skip("this machine allows no private mounts")
    with Sshd(tmp_path / "sshd", f"ForceCommand {apart}") as sshd:
        hub.add_node("far", sshd)
        script = """runbus-agent reply "$(runbus-agent wait --json | cut -d '"' -f 4)" up"""
        name = hub.client.launch(run, NewLaunch("far", ["sh", "-c", script], headless=True)).name
        hub.reaches(run, hub.client.send(note("down", name), run), "tool-read")
        until(lambda: hub.texts(run) == ["down", "up"])
        assert hub.client.finish(run, archive=str(tmp_path / "archive")).archive.spools == 1
        assert list(folder.iterdir()) == []


def test_a_login_asks_for_the_passphrase_again_and_installs_this_versions_helper(hub, tmp_path):
    def ask(prompt):
        asked.append(prompt.kind)
        return PASSPHRASE

    asked, folder = [], hub.folder / "node"
    with Sshd(tmp_path / "sshd") as sshd:
        sshd.authorized_keys.write_bytes(make_key(sshd.identity, passphrase=PASSPHRASE).export_public_key())
        where = {"identity": str(sshd.identity), "fingerprint": sshd.fingerprint, "node_dir": str(folder)}
        hub.client.add_node(NewNode("far", sshd.target, **where), ask)
        hub.kill()
        (current,) = (folder / "helper").iterdir()
        current.rename(current.with_name("0" * len(current.name)))

        hub.start().node_becomes("far", "needs-login")
        assert hub.client.login("far", ask=ask).state == "connected"
    assert asked == ["secret", "secret"] and holders(tmp_path, PASSPHRASE.encode()) == []
    assert set((folder / "helper").iterdir()) == {current}  # no agent uses the older one
