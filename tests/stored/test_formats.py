"""What each released format stored opens whole in this version."""

import json
import os
import tarfile
from pathlib import Path

import pytest

import runbus.store.migrations
from runbus.rules.draft import Draft
from support.hub import Hub
from support.waiting import until

FORMATS = sorted(Path(__file__).parent.glob("format-*.tar.gz"))
each_format = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name, indirect=True)


@pytest.fixture
def stored(request, tmp_path):
    """A hub that has not been started, on the stored state, as if that was made on this machine."""
    hub = Hub(tmp_path / "stored")
    with tarfile.open(request.param) as tar:
        tar.extractall(hub.folder, filter="tar")
    for attempt in hub.state.glob("local/*/local/launches/*/attempts/*.json"):
        attempt.write_text(json.dumps(json.loads(attempt.read_text()) | {"host": os.uname().nodename}))
    return hub


def test_every_format_has_a_sample():
    assert len(FORMATS) == len(list(Path(runbus.store.migrations.__file__).parent.glob("*.sql")))


@each_format
def test_a_database_and_its_spool_go_on_where_they_stopped(stored, tmp_path):
    with stored as hub:
        client = hub.client
        until(lambda: len(client.log("work")) == 5)
        texts = [message.body["text"] for message in client.log("work")]
        assert texts == ["what is it?", "it is café", "done", "left unread", "sent while it was down"]
        ask = Draft("question", {"text": "what is it?"}, ["worker"], subject="Ask")
        assert client.send(ask, "work", key="ask").id == "operator-1"
        assert [message.body["text"] for message in client.search("cafe")] == ["it is café"]
        assert [message.body["text"] for message in client.search("unrea*")] == ["left unread"]
        worker = client.agent("worker")
        assert (worker.state, [each.id for each in worker.rejects]) == ("exited", ["junk"])
        assert hub.states("work")["operator-2", worker.name] == "node-stored"
        assert client.channel.call("GET", "/v1/runs/work/pairs") == [
            {"sender": worker.name, "recipient": "operator", "messages": 3},
            {"sender": "operator", "recipient": worker.name, "messages": 2},
        ]
        boards = [client.channel.call("GET", f"/v1/runs/{run}/summary")["boards"] for run in ("old", "work")]
        assert [(each["findings"], each["questions"]) for each in boards] == [(1, 0), (0, 0)]
        # Archival holds every file of the spool against the rows.
        client.finish("work")
        assert client.archive("work", str(tmp_path / "archive")).spools == 1


@each_format
def test_an_export_verifies_and_imports(stored, tmp_path):
    export, again = stored.folder / "export", tmp_path / "again"
    assert stored.runbus("bus-verify", export, "--json").ok["messages"] == 1
    run = stored.runbus("bus-import", "--input", export / "messages.jsonl", "--json").ok["id"]
    assert stored.runbus("bus-export", "--run", run, "--output", again, "--json").ok
    assert (again / "messages.jsonl").read_bytes() == (export / "messages.jsonl").read_bytes()


@each_format
def test_a_backup_restores(stored, tmp_path):
    hub = Hub(tmp_path / "restored")
    assert hub.runbus("restore", "--input", stored.folder / "backup", "--json").ok
    with hub:
        assert [run.name for run in hub.client.runs()] == ["general", "old"]
        window = hub.client.agent("window").name
        assert hub.states("general") == {("operator-1", window): "host-stored"}
