"""Attachments in exports, archives and backups, and the space that archival frees."""

import hashlib
import json
import os
import tracemalloc
from pathlib import Path

import pytest

from runbus.client.files import upload
from runbus.store.retention import bundles
from support.history import lines_of
from support.hub import Hub, note, refused
from support.in_process import Agent, InProcessHub
from support.waiting import until


@pytest.fixture
def hub(tmp_path):
    with (
        InProcessHub(tmp_path / "hub", "[limits]\ntotal_file_bytes = 1_000_000") as running,
        running.checked(),
    ):
        yield running


def name_of(content):
    return f"files/{hashlib.sha256(content).hexdigest()}"


def attached(hub, **files):
    for name, content in files.items():
        (hub.home / name).write_bytes(content)
    return hub.client.attach(*(str(hub.home / name) for name in files))


def send(hub, run, to="operator", **files):
    return hub.client.send(note("see the files", to, attachments=attached(hub, **files)), run)


def blobs_in(folder):
    return {f"files/{each.name}" for each in folder.glob("files/*")}


def saved(hub, run, sent):
    found = hub.client.download(hub.client.peek(sent.id, run), str(hub.home / "saved"))
    return [Path(each.path).read_bytes() for each in found]


def space_used(hub):
    return next(it.used for it in hub.client.status().capacity if it.limit == "total_file_bytes")


def test_an_archive_holds_each_file_once_and_frees_what_no_other_run_uses(hub, run):
    other, output, own = hub.client.create_run("other").name, hub.folder / "out", os.urandom(900_000)
    first, second = send(hub, run, log=own, empty=b""), send(hub, run, again=own, both=b"shared")
    kept = send(hub, other, both=b"shared")
    status = " ".join(hub.runbus("status").out.split())
    assert "files 878.9 KiB/976.6 KiB" in status
    assert "Files take 878.9 KiB of 976.6 KiB, of which the run work holds 878.9 KiB." in status
    assert "runbus run finish work --archive" in status
    with hub.response("GET", "/metrics", token=hub.token("prometheus")) as response:
        assert b'runbus_capacity_used{limit="total_file_bytes"} 900006\n' in response.read()

    hub.client.finish(run, archive=str(output))
    lines = lines_of(output / "attachments.jsonl")
    assert [(it["message"], it["name"], (output / it["path"]).read_bytes()) for it in lines] == [
        *((first.id, "log", own), (first.id, "empty", b"")),
        *((second.id, "again", own), (second.id, "both", b"shared")),
    ]
    manifest = json.loads((output / "manifest.json").read_bytes())
    assert len(blobs_in(output)) == 3
    for it in lines:
        assert manifest["files"][it["path"]] == {"size": it["size"], "sha256": it["sha256"]}
    assert list(lines_of(output / "messages.jsonl")[0]) == ["v", "run", "agent", "seq", "ts", "type", "body"]
    assert {each.stat().st_mode & 0o077 for each in output.rglob("*")} == {0}
    assert (blobs_in(hub.state), space_used(hub)) == ({name_of(b"shared")}, 6)
    assert saved(hub, other, kept) == [b"shared"] and not hub.client.status().warnings

    assert hub.runbus("bus-verify", output, "--json").ok["kind"] == "archive"
    (output / name_of(own)).unlink()
    (output / name_of(b"shared")).write_bytes(b"Shared")
    (output / "files" / "extra").touch()
    refusal = hub.runbus("bus-verify", output, "--json").out
    assert f"{name_of(own)} is missing" in refusal and f"{name_of(b'shared')} has changed" in refusal
    assert "files/extra is not in the manifest" in refusal


def test_archival_frees_a_nodes_copies_but_those_of_another_run(hub, run):
    other, output = hub.client.create_run("other").name, hub.folder / "out"
    sender, reader, stays = hub.puppet(run), hub.puppet(run), hub.puppet(other)
    home, kept = reader.spool.parent.parent, send(hub, other, stays.name, both=b"shared")
    hub.reaches(other, kept, "node-stored")
    attached(hub, own=b"only in this run")
    command = Agent(sender.env, hub.home)
    read = command("send", "--to", reader.name, "--attach", "own", "--attach", "both", "t").ok["id"]
    hub.reaches(run, send(hub, run, reader.name, unread=b"unread"), "node-stored")
    until(lambda: (reader.spool / "inbox" / f"{read}.json").exists())
    assert Path(reader.mail.read(read).attachments[0].path).read_bytes() == b"only in this run"
    (home / "partials" / Path(name_of(b"unread")).name).write_bytes(b"unr")  # as a broken push leaves it
    (sender.spool / "outgoing" / ".copy-of-a-killed-send").write_bytes(b"only in")

    assert hub.client.finish(run, archive=str(output)).archive.spools == 2
    left = {each.read_bytes() for each in hub.state.rglob("*") if each.is_file() and each.stat().st_size < 99}
    assert not left & {b"only in this run", b"only in", b"unread", b"unr"}
    assert blobs_in(output) == set(map(name_of, (b"only in this run", b"shared", b"unread")))
    assert Path(stays.mail.read(kept.id).attachments[0].path).read_bytes() == b"shared"


def test_a_send_under_way_keeps_a_file_that_archival_would_free(hub, run):
    other = hub.client.create_run("other").name
    send(hub, run, log=b"bytes")
    (file,) = attached(hub, log=b"bytes")
    upload(hub.client.http, file)  # the hub answers that it has them
    os.unlink(file.path)
    hub.client.finish(run, archive=str(hub.folder / "out"))
    assert saved(hub, other, hub.client.send(note("t", "operator", attachments=[file]), other)) == [b"bytes"]


def test_a_damaged_file_is_named_and_is_left_out_only_on_request(hub, run):
    output, sent = hub.folder / "out", send(hub, run, good=b"good", changed=b"changed", gone=b"gone")
    (hub.state / name_of(b"changed")).write_bytes(b"Changed")
    (hub.state / name_of(b"gone")).unlink()
    hub.client.finish(run)
    hub.kill()
    for command in (["backup"], ["bus-export", "--run", run]):
        arguments = [*command, "--output", hub.folder / command[0]]
        assert hub.runbus(*arguments, "--json").code == "damaged"
        assert "without 2 damaged files" in hub.runbus(*arguments, "--skip-damaged").out
    hub.start()

    refusal = refused(hub.client.archive, run, str(output)).message
    assert f"{name_of(b'changed')} ('changed' of {sent.id}) has changed" in refusal
    assert f"{name_of(b'gone')} ('gone' of {sent.id}) is missing" in refusal
    assert not list(hub.folder.glob("*out*")) and len(hub.client.log(run)) == 1
    (hub.state / name_of(b"changed")).write_bytes(b"changed")
    assert hub.runbus(
        "bus-archive", "--run", run, "--output", output, "--confirm", "--skip-damaged", "--json"
    ).ok
    paths = [it["path"] for it in lines_of(output / "attachments.jsonl")]
    assert paths == [name_of(b"good"), name_of(b"changed"), None]
    assert bundles.verify(output).left_out == [name_of(b"gone")] and space_used(hub) == 0


def test_a_restored_hub_has_the_files_of_its_messages(hub, run, tmp_path):
    sent, backup = send(hub, run, log=b"bytes"), tmp_path / "backup"
    upload(hub.client.http, *attached(hub, unsent=b"never sent"))
    hub.kill()
    assert hub.runbus("backup", "--output", backup, "--json").ok and blobs_in(backup) == {name_of(b"bytes")}
    restored = InProcessHub(tmp_path / "restored")
    (backup / name_of(b"bytes")).write_bytes(b"Bytes")
    assert name_of(b"bytes") in restored.runbus("restore", "--input", backup, "--json").out
    assert not list(restored.state.glob("runbus.db*"))

    (backup / name_of(b"bytes")).write_bytes(b"bytes")
    assert restored.runbus("restore", "--input", backup, "--json").ok
    with restored:
        assert (saved(restored, run, sent), space_used(restored)) == ([b"bytes"], 5)
    hub.start()


def test_files_that_a_killed_archival_had_yet_to_free_go_at_the_next_start(tmp_path):
    """A file lies where the trash belongs, so the rows are deleted and the blob cannot be moved."""
    with Hub(tmp_path / "hub") as hub:
        run = hub.client.create_run("work").name
        send(hub, run, log=b"bytes")
        (hub.state / "trash").touch()
        hub.client.finish(run, archive=str(tmp_path / "out"))
        hub.kill()
        (hub.state / "trash").unlink()
        assert blobs_in(hub.state) == blobs_in(tmp_path / "out") == {name_of(b"bytes")}
        hub.start()
        until(lambda: not blobs_in(hub.state))


def test_a_large_file_is_added_and_verified_in_little_memory(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "bundle"
    source.touch()
    os.truncate(source, 16 * 2**20)
    tracemalloc.start()
    try:
        bundles.add(folder, "a/b/large", source)
        bundles.seal(folder, "export", "r1", 0)
        assert bundles.verify(folder).files == ["a/b/large", "manifest.json"]
        assert tracemalloc.get_traced_memory()[1] < 2 * 2**20
    finally:
        tracemalloc.stop()
