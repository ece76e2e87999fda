"""The controller as a process: its state folder, its disk and its end."""

import json
import os
import resource
from pathlib import Path

import psutil
import pytest

from runbus.client.home import socket_path
from support.hub import Hub, drifted_counters, note
from support.waiting import until


def test_a_second_controller_on_the_same_state_is_refused(shared):
    second = shared.runbus("serve", "--port", "0", "--json")
    assert second.code == "already-running"
    assert str(shared.process.pid) in second.json["error"]["message"]
    client = shared.new_client()
    assert client.status().pid == shared.process.pid
    client.http.close()


def test_a_state_path_too_long_for_a_socket_works_and_sigterm_leaves_agents_running(tmp_path):
    with Hub(tmp_path / ("long and ünusual " * 8)) as hub:
        hub.client.create_run("work")
        agent = hub.puppet("work")
        assert agent("send", "--to", "operator", "hello").ok["id"] == f"{agent.name}-1"
        socket = Path(socket_path(str(hub.state)))
        assert socket.is_socket() and socket.parent.stat().st_mode & 0o777 == 0o700

        with hub.response("GET", "/v1/events", token=hub.token("watcher")):
            hub.process.terminate()
            assert hub.process.wait(30) == 0
        assert not socket.exists() and agent.processes()
        assert "Traceback" not in hub.log()


def test_only_the_owner_can_read_the_state_and_it_holds_no_token(shared):
    token = shared.token("keeper")
    assert shared.http("GET", "/v1/me", token=token)[0] == 200
    for path in (shared.state, *shared.state.iterdir()):
        assert path.name == "config.toml" or path.stat().st_mode & 0o077 == 0, path
        assert not path.is_file() or token.encode() not in path.read_bytes()


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="only Linux limits another process")
def test_a_failed_write_shows_in_health_and_leaves_no_gap(hub, run):
    agent = hub.puppet(run)
    first = hub.client.send(note("first", agent.name), run)
    hub.reaches(run, first, "node-stored")
    controller, token = psutil.Process(hub.process.pid), hub.token("ada", "send")
    usual = controller.rlimit(resource.RLIMIT_FSIZE)
    controller.rlimit(resource.RLIMIT_FSIZE, (os.path.getsize(hub.state / "runbus.db-wal"), usual[1]))

    until(lambda: hub.http("GET", "/health")[0] == 503)
    body = json.dumps(vars(note("lost", agent.name)))
    with hub.response("POST", f"/v1/runs/{run}/messages", body, token=token) as response:
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        assert json.load(response)["error"]["code"] == "storage"
    agent.mail.read(first.id)
    agent.drop("0.json", {"key": "k", **vars(note("patient", "operator"))})
    until(lambda: "in trouble" in hub.log())
    assert hub.client.doctor()[0].result == "failed"
    assert hub.texts(run) == ["first"]

    controller.rlimit(resource.RLIMIT_FSIZE, usual)
    until(lambda: hub.http("GET", "/health") == (200, {"status": "ok"}))
    until(lambda: hub.texts(run) == ["first", "patient"])
    assert hub.http("POST", f"/v1/runs/{run}/messages", body, token=token)[1]["id"] == "ada-1"
    hub.reaches(run, first, "tool-read")
    with hub.database() as db:
        assert drifted_counters(db) == []
