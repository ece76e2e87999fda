"""Files that vanish under a running controller."""

import json
import shutil
from pathlib import Path

import pytest

from runbus.client.home import socket_path
from support.hub import Hub, note
from support.waiting import until


def put_back(state, copy):
    shutil.rmtree(state)
    copy.rename(state)


MISHAPS = {
    "folder deleted": lambda state, _: shutil.rmtree(state),
    "folder replaced": put_back,
    "folder overwritten": lambda state, copy: shutil.copytree(copy, state, dirs_exist_ok=True),
    "database deleted": lambda state, _: (state / "runbus.db").unlink(),
    "database replaced": lambda state, copy: (copy / "runbus.db").rename(state / "runbus.db"),
    "database overwritten": lambda state, copy: shutil.copyfile(copy / "runbus.db", state / "runbus.db"),
    "log deleted": lambda state, _: (state / "runbus.db-wal").unlink(),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_controller_that_lost_its_files_refuses_writes_and_can_be_stopped(hub, run, tmp_path, mishap):
    hub.node_becomes("local", "connected")
    token, body = hub.token("ada", "send"), json.dumps(vars(note("t", "operator")))
    shutil.copytree(hub.state, tmp_path / "copy", ignore=shutil.ignore_patterns("api.sock", "local"))
    assert hub.http("POST", f"/v1/runs/{run}/messages", body, token=token)[0] == 201
    MISHAPS[mishap](hub.state, tmp_path / "copy")

    status, answer = hub.http("POST", f"/v1/runs/{run}/messages", body, token=token)
    assert status == 503 and "`runbus stop`" in answer["error"]["message"]
    until(lambda: hub.http("GET", "/health")[0] == 503)
    assert hub.runbus("stop", "--json").ok["pid"] == hub.process.pid
    assert hub.process.wait(30) == 0
    if mishap == "folder deleted":
        assert not hub.state.exists()
    if mishap == "log deleted":
        assert hub.restart().texts(run) == ["t"]


def test_status_and_a_second_start_tell_of_a_controller_without_its_folder(hub):
    hub.node_becomes("local", "connected")
    shutil.rmtree(hub.state)
    until(lambda: Path(socket_path(str(hub.state))).exists())
    assert "`runbus stop`" in hub.runbus("status", "--json").ok["warnings"][0]
    assert hub.runbus("serve", "--port", "0", "--json").code == "already-running"
    hub.runbus("stop", "--json").ok  # noqa: B018
    assert hub.restart().http("GET", "/health")[0] == 200


@pytest.mark.parametrize("name", ["short", "long " * 25], ids=["short", "long"])
def test_the_owners_socket_is_made_again(tmp_path, name):
    with Hub(tmp_path / name) as hub:
        socket = Path(socket_path(str(hub.state)))
        for _ in range(2):
            socket.unlink()
            assert hub.runbus("status", "--json").ok["pid"] == hub.process.pid
        assert socket.stat().st_mode & 0o077 == 0
        hub.runbus("stop", "--json").ok  # noqa: B018
        assert not socket.exists()


def test_other_programs_may_read_and_checkpoint_the_database_and_change_modes(hub, run):
    for path in hub.state.iterdir():
        path.chmod(path.stat().st_mode)
    assert hub.client.send(note("t", "operator"), run).id == "operator-1"
    with hub.database() as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert hub.client.send(note("t", "operator"), run).id == "operator-2"
