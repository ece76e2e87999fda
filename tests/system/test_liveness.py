"""What is said of an agent follows its processes, whatever was done to its files."""

import re
import shutil
import subprocess
from contextlib import closing
from sqlite3 import connect

import pytest

from support.hub import Hub, note
from support.processes import is_running
from support.waiting import until


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def put_back(hub, saved):
    hub.kill()
    shutil.rmtree(hub.state)
    copy(saved, hub.state)
    hub.start("--port", "0")


def shown(hub, agent):
    return hub.runbus("agent", "show", agent.name, "--json").ok


def adopt_and_follow_advice_to_kill(hub):
    missing = hub.runbus("node", "adopt", "local", "--confirm", "--json").ok["missing"]
    subprocess.run(["sh", "-c", re.search("`(kill [^`]+)`", " ".join(missing))[1]], check=True)


def test_a_hub_that_was_put_back_names_the_agents_that_it_forgot_and_keeps_the_rest(hub, run):
    known = hub.puppet(run)
    hub.kill()
    saved = copy(hub.state, hub.folder / "saved")
    later = hub.start().puppet(run)
    put_back(hub, saved)
    hub.node_becomes("local", "diverged")
    assert later.name in hub.node("local").detail
    adopt_and_follow_advice_to_kill(hub)
    until(lambda: not later.processes())
    hub.reaches(run, hub.client.send(note("still there", known.name), run), "node-stored")
    assert shown(hub, known)["state"] == "ready"
    assert known.processes()


@pytest.mark.parametrize("move", [copy, shutil.move])
def test_an_agent_is_ended_from_a_state_folder_that_has_moved(hub, run, move):
    agent = hub.puppet(run)
    processes = agent.processes()
    hub.kill()
    moved = Hub(hub.folder / "moved")
    shutil.rmtree(moved.state)
    move(hub.state, moved.state)
    shutil.rmtree(hub.state, ignore_errors=True)
    with moved:
        moved.client.stop_agent(agent.name)
        until(lambda: shown(moved, agent)["state"] == "stopped")
        assert processes
        assert not any(is_running(each.pid) for each in processes)


def test_an_agent_whose_folder_was_given_up_is_unknown(hub, run):
    agent = hub.puppet(run)
    hub.kill()
    for process in agent.processes():
        process.kill()
    until(lambda: not agent.processes())
    agent.spool.parents[2].rename(hub.folder / "given up")
    hub.start()
    until(lambda: shown(hub, agent)["state"] == "unknown")
    hub.client.stop_agent(agent.name)
    until(lambda: shown(hub, agent)["state"] == "stopped")


def test_an_agent_that_began_on_another_host_is_not_called_stopped_once_its_folder_is_gone(hub, run):
    agent = hub.puppet(run)
    hub.kill()
    with closing(connect(hub.state / "runbus.db")) as db, db:
        elsewhere = "json_set(origin, '$.host', 'login1', '$.machine.id', 'b', '$.machine.boot', 'other')"
        db.execute(f"UPDATE launch SET origin = {elsewhere}")
    for process in agent.processes():
        process.kill()
    shutil.rmtree(agent.spool.parents[2])
    hub.start().client.stop_agent(agent.name)
    until(lambda: "login1" in (shown(hub, agent)["detail"] or ""))
    assert shown(hub, agent)["state"] == "stopping"
