"""A snapshot copies a working hub, whole or not at all, and `restore` makes a hub of it."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from runbus.client import Client
from runbus.rules.joining import NewInvite
from runbus.rules.work.concerns import NewTarget
from runbus.server import offline
from runbus.store.retention import bundles
from runbus.transport.http.settings import read_settings
from support.disks import fill, small_disk
from support.hub import Hub, drifted_counters, note, refused
from support.landers import Gate, Lander, ended, is_running
from support.repos import Clone, controller_copy
from support.waiting import until


def send_file(hub, run, content):
    """Send a file, and return its name in the state folder and in a snapshot."""
    (path := hub.home / "file").write_bytes(content)
    hub.client.send(note("a file", "operator", attachments=hub.client.attach(str(path))), run)
    return f"files/{hashlib.sha256(content).hexdigest()}"


def faults(hub):
    return [it.cause for it in hub.client.concerns() if it.kind == "snapshot"]


def rows(folder, query):
    with closing(sqlite3.connect(f"file:{folder}/runbus.db?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


def spoil(path):
    path.chmod(0o600)
    path.write_bytes(bytes(path.stat().st_size))


class HeldGit:
    """Holds up the hub's `git for-each-ref` while armed, which a snapshot runs after copying the database.

    One that outlives its snapshot lets go, so that it cannot pass for the next one's.
    """

    def __init__(self, hub, folder):
        self.armed, self._reached = folder / "armed", folder / "reached"
        (git := folder / "bin/git").parent.mkdir()
        git.write_text(
            f'#!/bin/sh\ncase "$*" in *"%(objectname)") while [ -e {self.armed} ] && kill -0 $PPID; do\n'
            f'echo $PPID >> {self._reached}; sleep 0.05; done;; esac\nexec {shutil.which("git")} "$@"\n'
        )
        git.chmod(0o700)
        hub.env["PATH"] = f"{git.parent}:{hub.env['PATH']}"
        self._hub = hub

    def begin(self, output):
        """Start `runbus snapshot`, and return its process once the snapshot is held."""
        self._reached.unlink(missing_ok=True)
        self.armed.touch()
        command = psutil.Popen(["runbus", "snapshot", "--output", output], env=self._hub.env)
        until(lambda: self._reached.exists() and self._reached.read_text(), 60)
        return command

    def writer(self):
        """Return the process that writes the held snapshot."""
        return psutil.Process(int(self._reached.read_text().split()[0]))


def test_a_restored_snapshot_has_the_working_hub_but_no_secret(hub, clone, tmp_path):
    clone.write({".env": "a-copied-secret"})
    run = hub.client.create_run("work", repo=clone.path, copy=[clone.path / ".env"]).id
    token, ended_token = hub.token("ada", "admin"), hub.token("bob", "admin")
    agent = Lander(hub, run, "lead", client=Client(hub.url, token), env={"KEY": "a-launch-secret"})
    lapsed = hub.puppet(run, client=Client(hub.url, ended_token))
    hub.client.revoke_token("bob")
    invite = hub.client.invite(NewInvite(run)).invite
    hub.client.add_target(NewTarget(command=["true", "a-target-secret"]))
    hub.client.switch_federation(True, allow_http=True)
    file = send_file(hub, run, b"the bytes")
    ended(hub.client, agent.ask({"landed": "1"}))
    assert "newest snapshot" in hub.runbus("status").out and hub.client.status().snapshot is None

    output, restored = tmp_path / "snapshot", Hub(tmp_path / "restored")
    made = hub.runbus("snapshot", "--output", output, "--json").ok
    assert vars(hub.client.status().snapshot) == made
    with hub.response("GET", "/metrics", token=token) as metrics:
        assert b"\nrunbus_snapshot_age_seconds " in metrics.read()
    assert hub.runbus("bus-verify", output, "--json").ok["kind"] == "snapshot"
    assert refused(hub.client.snapshot, str(output)).code == "exists"
    assert refused(hub.client.snapshot, str(hub.state / "files/inside")).code == "invalid"

    words = [token, ended_token, invite, "a-copied-secret", "a-launch-secret", "a-target-secret"]
    secrets = [each.encode() for each in words]
    secrets += [*(hashlib.sha256(each).digest() for each in secrets), b"PRIVATE KEY"]
    content = b"".join(each.read_bytes() for each in output.rglob("*") if each.is_file())
    assert [each for each in secrets if each in content] == []
    assert {each.stat().st_mode & 0o077 for each in (output, *output.rglob("*"))} == {0}
    Clone(tmp_path).git("clone", "-q", output / f"code/{run}.git", tmp_path / "cloned")
    assert (tmp_path / "cloned/landed").read_text() == "1"

    assert "runbus node adopt" in restored.runbus("restore", "--input", output).out
    assert (restored.state / file).read_bytes() == b"the bytes"
    copy = Clone(restored.state / f"code/{run}.git")
    copy.git("fsck", "--full")
    assert copy.git("rev-parse", "main") == controller_copy(hub, run).git("rev-parse", "main")
    with restored.database() as db, hub.database() as former:
        assert drifted_counters(db) == []
        (instance,) = former.execute("SELECT instance FROM hub").fetchone()
        assert tuple(db.execute("SELECT instance, federation FROM hub").fetchone()) == (instance, 0)
        holding = "SELECT name, expires > strftime('%Y-%m-%dT%H:%M:%f+00:00') FROM launch"
        assert dict(map(tuple, db.execute(holding))) == {agent.name: 1, lapsed.name: 0}


def test_snapshots_share_what_is_unchanged_and_never_damage(hub, clone, tmp_path):
    run = hub.client.create_run("work", repo=clone.path).id
    agent, kept, spoilt = Lander(hub, run, "lead"), send_file(hub, run, b"1"), send_file(hub, run, b"2")
    first, second, third = (tmp_path / name for name in "123")
    hub.client.snapshot(str(first))
    ended(hub.client, agent.ask({"landed": "1"}))
    spoil(first / spoilt)
    made = hub.client.snapshot(str(second))
    assert made.damaged_earlier == [str(first / spoilt)] and str(first / spoilt) in faults(hub)[0]
    (pack,) = (each.relative_to(first) for each in first.glob("code/*/objects/pack/*.pack"))
    assert [(first / it).samefile(second / it) for it in (kept, pack, spoilt)] == [True, True, False]
    shutil.rmtree(first)
    bundles.verify(second)
    Clone(second / f"code/{run}.git").git("fsck", "--full")

    spoil(second / pack)
    (hub.state / kept).unlink()  # the earlier snapshot still has it
    assert hub.client.snapshot(str(third)).damaged_earlier == [str(second / pack)]
    bundles.verify(third)
    Clone(third / f"code/{run}.git").git("fsck", "--full")

    shutil.rmtree(second), shutil.rmtree(third)
    assert kept in refused(hub.client.snapshot, str(first)).message and not first.exists()
    shutil.rmtree(hub.state / f"code/{run}.git/objects/pack")
    assert hub.client.snapshot(str(first), skip_damaged=True).left_out == [kept, f"code/{run}.git"]
    assert offline.restore(tmp_path / "restored", first).left_out and faults(hub) == []


def test_a_snapshot_is_of_one_moment_and_a_kill_leaves_none(clone, tmp_path):
    hub, gate, folder = Hub(tmp_path / "hub"), Gate(tmp_path), tmp_path / "snapshots"
    git = HeldGit(hub, tmp_path)
    with hub:
        # The archived run's repository is copied after the other's, where the snapshot is held.
        first, last = sorted(
            hub.client.create_run(name, repo=clone.path, check=gate.command).id for name in ("a", "b")
        )
        base, landing = clone.head, Lander(hub, first, "lead").ask({"hold": ""})
        gate.reached()
        file = send_file(hub, last, b"archived meanwhile")
        command = git.begin(folder / "whole")
        assert refused(hub.client.snapshot, str(folder / "other")).code == "busy"
        gate.open()
        assert ended(hub.client, landing).state == "landed"
        hub.client.finish(last, archive=str(tmp_path / "archive"))
        assert (hub.state / file).exists()
        git.armed.unlink()
        assert command.wait(60) == 0
        assert file in bundles.verify(folder / "whole").files
        assert rows(folder / "whole", "SELECT state FROM landing") == [("checking",)]
        for run in (first, last):
            assert Clone(folder / f"whole/code/{run}.git").git("rev-parse", "main") == base
        assert not (hub.state / file).exists() and not (hub.state / f"code/{last}.git").exists()

        command = git.begin(folder / "killed")
        git.writer().kill()
        assert command.wait(60) == 1 and "snapshot failed" in faults(hub)[0]
        (left,) = {*folder.iterdir()} - {folder / "whole"}
        assert {refused(bundles.verify, it).code for it in (left, left / "partial")} == {"damaged"}
        git.armed.unlink()
        hub.client.snapshot(str(folder / "next"))
        assert sorted(os.listdir(folder)) == ["next", "whole"] and faults(hub) == []

        command = git.begin(folder / "stopped")
        hub.process.terminate()
        assert (command.wait(60), hub.process.wait(60)) == (1, 0) and "Traceback" not in hub.log()
        assert faults(hub.restart()) == []

        command, writer = git.begin(folder / "orphan"), git.writer()
        hub.kill()
        command.kill()
        command.wait()
        until(lambda: not is_running(writer.pid), 60)
        assert sorted(os.listdir(folder)) == ["next", "whole"]
        assert not [*hub.state.glob("runbus-scratch-*")]


def test_the_schedule_removes_only_its_own_and_a_full_disk_spares_the_earlier(offline, tmp_path):
    disk = small_disk(tmp_path / "disk")
    folder, paused = disk / "snapshots", "every_hours = 100"
    config = f'[snapshots]\nfolder = "{folder}"\nkeep = 1\n'

    def newest_after(path):
        until(lambda: (it := hub.client.status().snapshot) and it.path != str(path), 60)
        return Path(hub.client.status().snapshot.path)

    with Hub(tmp_path / "hub", config + paused) as hub:
        added_to = newest_after(None)
        shutil.copytree(added_to, copied := folder / "snapshot-20200101T000000Z")
        (added_to / "notes").write_text("mine")
        by_hand = folder / "by-hand"
        until(lambda: hub.runbus("snapshot", "--output", by_hand).status == 0, 60)  # once it is not busy
        fill(disk)
        hub.restart(config + "every_hours = 0.0001")
        assert "scheduled snapshot failed" in until(lambda: faults(hub), 60)[0]
        assert {*folder.iterdir()} >= {added_to, copied, by_hand} and bundles.verify(by_hand)

        (disk / "filler").unlink()
        oldest = newest_after(by_hand)
        until(lambda: not oldest.exists(), 60)
        assert {*folder.iterdir()} > {added_to, copied, by_hand} and faults(hub) == []
        assert bundles.verify(copied) and (added_to / "runbus.db").exists()


def test_a_damaged_partial_or_newer_snapshot_is_refused_by_name(shared, tmp_path):
    shared.client.snapshot(str(whole := tmp_path / "whole"))

    def newer_database(folder):
        with closing(sqlite3.connect(folder / "runbus.db")) as db:
            db.execute("PRAGMA user_version = 9999")
        (folder / bundles.MANIFEST).unlink()
        bundles.seal(folder, "snapshot", None, 0, snapshot="name")

    cases = {
        "changed": ("damaged", lambda it: spoil(it / "runbus.db")),
        "missing": ("damaged", lambda it: (it / "runbus.db").unlink()),
        "partial": ("damaged", lambda it: (it / bundles.MANIFEST).unlink()),
        "format": ("newer-format", lambda it: (it / bundles.MANIFEST).write_text(json.dumps({"format": 4}))),
        "database": ("newer-format", newer_database),
    }
    for name, (code, change) in cases.items():
        change(shutil.copytree(whole, tmp_path / name))
        refusal = refused(offline.restore, tmp_path / "state", tmp_path / name)
        assert refusal.code == code and str(tmp_path / name) in refusal.message
        assert os.listdir(tmp_path / "state") == ["lock"]
    offline.restore(tmp_path / "state", whole)
    assert refused(offline.restore, tmp_path / "state", whole).code == "exists"


@pytest.mark.parametrize(
    "line",
    ['folder = "here"', 'folder = ""', "evry = 1", "every_hours = 1"]
    + [f'folder = "/backups"\n{each}' for each in ("keep = 0", "every_hours = nan")],
)
def test_a_bad_schedule_is_refused(tmp_path, line):
    (tmp_path / "config.toml").write_text(f"[snapshots]\n{line}")
    assert refused(read_settings, tmp_path).code == "bad-settings"


@pytest.mark.parametrize("table", ["snapshots", "archive"])
def test_a_folder_that_would_be_lost_with_the_hub_is_refused(tmp_path, table):
    (tmp_path / "config.toml").write_text(f'[{table}]\nfolder = "{tmp_path}/inside"')
    assert "would be lost with it" in refused(read_settings, tmp_path).message


def test_the_schedules_folder_is_refused_with_the_name_of_its_newest_snapshot(tmp_path):
    for day in ("01", "03", "02"):
        (folder := tmp_path / f"snapshot-202701{day}T000000Z").mkdir()
        (folder / "manifest.json").touch()
    refusal = refused(offline.restore, tmp_path / "state", tmp_path)
    assert f"The newest is {tmp_path}/snapshot-20270103T000000Z" in refusal.message
