"""A backup carries every identity and no credential."""

import hashlib
import subprocess

from runbus.client import Client
from runbus.rules.joining import NewInvite
from runbus.store.retention import bundles
from support.history import History
from support.hub import Hub, drifted_counters, note, refused
from support.party import Party


def test_a_restored_hub_has_everything_but_the_secrets(hub, far, tmp_path):
    past, party = History(hub, "far"), Party(hub)
    used = party.invite().invite
    member, token = party.enter(used, key="k", label="lead"), hub.token("ada", "admin")
    waiting = hub.client.send(note("still unread", member.name), party.run, key="once")
    launched = hub.puppet(party.run, "far", env={"API_KEY": "a-launch-secret"})
    hub.client.stop_agent(launched.name)
    invites = [party.invite() for _ in range(200)]
    for invite in invites[1:]:  # their pages become free ones
        hub.client.revoke_invite(invite.id)
    hub.client.switch_federation(True, allow_http=True)
    hub.kill()
    backup = tmp_path / "backup"
    assert hub.runbus("backup", "--output", backup, "--json").ok["kind"] == "backup"

    secrets = [
        each.encode()
        for each in (token, member.token, used, "a-launch-secret", *(it.invite for it in invites))
    ]
    hashes = [hashlib.sha256(each).digest() for each in secrets]
    (signing,) = hub.state.glob("*.pem")
    keys = [file.read_bytes().splitlines()[2] for file in (far.sshd.identity, signing)]
    assert hashes[0] in (hub.state / "runbus.db").read_bytes()
    content = b"".join(file.read_bytes() for file in backup.iterdir())
    assert [each for each in (*secrets, *hashes, *keys, b"PRIVATE KEY") if each in content] == []
    assert {each.stat().st_mode & 0o077 for each in (backup, *backup.iterdir())} == {0}

    restored = Hub(tmp_path / "restored")
    assert restored.runbus("restore", "--input", backup, "--json").ok["messages"] == 4
    before, after = hub.tables(), restored.tables()
    assert {name for name in before if before[name] != after[name]} == {
        *("hub", "credential", "invite", "audit", "sqlite_sequence")
    }
    assert before["hub"][0][0] != after["hub"][0][0] and after["audit"][:-1] == before["audit"]

    with restored:
        for old in (token, member.token):
            assert refused(Client(restored.url, old).whoami).code == "unauthenticated"
        assert not restored.client.federation().enabled
        restored.client.switch_federation(True, allow_http=True)
        assert [file.read_bytes() == signing.read_bytes() for file in restored.state.glob("*.pem")] == [False]
        party.hub = restored
        assert refused(party.enter, invites[0].invite).code == "bad-invite"
        assert refused(party.enter, used, key="k", label="lead").code == "agent-gone"
        back = party.enter(restored.client.invite(NewInvite(None, member.name)).invite)
        assert (back.name, back.read(waiting.id).body) == (member.name, {"text": "still unread"})
        assert restored.client.send(note("still unread", member.name), party.run, key="once").id == waiting.id

        # New spools lie apart from the old hub's, and the old ones can still be archived.
        restored.node_becomes("far", "connected")
        fresh = restored.puppet(party.run, "far")
        assert fresh.spool.parent != launched.spool.parent
        restored.client.stop_agent(fresh.name)
        assert restored.client.archive(past.id, str(past.output)).spools == 2
        with restored.database() as db:
            assert drifted_counters(db) == []


def test_a_backup_refuses_while_anything_is_out_on_a_node(hub, run, far, tmp_path):
    agent = hub.puppet(run, "far")
    hub.reaches(run, hub.client.send(note("t", agent.name), run), "node-stored")
    backup = ("backup", "--output", tmp_path / "backup", "--json")
    assert hub.runbus(*backup).code == "already-running"
    hub.kill()
    assert f"runbus agent stop {agent.name}" in hub.runbus(*backup).out
    hub.start().client.lose_node("far", "gone")
    hub.kill()
    assert "runbus delivery write-off 1" in hub.runbus(*backup).out
    assert not (tmp_path / "backup").exists()
    hub.start().client.write_off(1, "gone")
    hub.kill()
    assert hub.runbus(*backup).ok and hub.runbus(*backup).code == "exists"


def test_a_restore_overwrites_nothing_and_takes_only_an_intact_backup(hub, run, tmp_path):
    hub.restart("[limits]\nruns = 7").client.send(note("unread", "operator"), run)
    backup, export, other = tmp_path / "backup", tmp_path / "export", Hub(tmp_path / "other")
    assert hub.runbus("restore", "--input", backup, "--json").code == "already-running"
    hub.kill()
    assert hub.runbus("backup", "--output", backup, "--json").ok
    assert hub.runbus("bus-export", "--run", run, "--output", export, "--json").ok
    before = hub.tables()
    assert hub.runbus("restore", "--input", backup, "--json").code == "exists"
    assert hub.tables() == before

    assert other.runbus("restore", "--input", export, "--json").code == "invalid"
    content = (backup / "runbus.db").read_bytes()
    (backup / "runbus.db").write_bytes(content[:-1])
    assert other.runbus("restore", "--input", backup, "--json").code == "damaged"
    (backup / "runbus.db").write_bytes(content)
    assert other.runbus("restore", "--input", backup, "--json").ok
    assert (other.state / "config.toml").read_text() == ""
    assert other.tables()["delivery"] == before["delivery"] != []

    new = tmp_path / "new"
    assert other.runbus("restore", "--input", backup, "--json", env={"RUNBUS_STATE_DIR": str(new)}).ok
    assert (new / "config.toml").read_text() == "[limits]\nruns = 7"


def test_a_restore_refuses_a_copy_with_work_out_on_a_node(hub, run, tmp_path):
    """`backup` makes no such copy, so this one is sealed here."""
    agent, copy, other = hub.puppet(run), tmp_path / "copy", Hub(tmp_path / "other")
    sent = hub.client.send(note("t", agent.name), run)
    hub.reaches(run, sent, "node-stored")
    copy.mkdir()
    with hub.database() as db:
        db.execute("VACUUM INTO ?", [str(copy / "runbus.db")])
    bundles.seal(copy, "backup", None, 1)
    refusal = other.runbus("restore", "--input", copy, "--json")
    assert (
        refusal.code == "hub-busy"
        and f"runbus agent stop {agent.name}" in refusal.out
        and sent.id in refusal.out
    )
    assert not list(other.state.glob("runbus.db*"))


def test_spools_of_the_node_local_are_archived_once_their_folder_is_copied(hub, tmp_path):
    past, restored = History(hub), Hub(tmp_path / "restored")
    hub.kill()
    assert hub.runbus("backup", "--output", tmp_path / "backup", "--json").ok
    assert restored.runbus("restore", "--input", tmp_path / "backup", "--json").ok
    subprocess.run(["cp", "-a", hub.state / "local", restored.state], check=True)
    with restored:
        assert restored.client.archive(past.id, str(past.output)).spools == 2
