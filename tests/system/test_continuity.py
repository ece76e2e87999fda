"""Copies that are put back or run twice: of the hub's state, of a spool, and of a node's whole folder."""

import shutil
import subprocess
from contextlib import closing, contextmanager
from sqlite3 import connect

import pytest

from support.hub import Hub, note, refused
from support.waiting import until


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def copy_while_running(hub, target):
    """The database is copied as of one moment, as a snapshot of its disk would."""
    target.mkdir(exist_ok=True)
    hub.node_becomes("local", "connected")
    # A file that is renamed meanwhile fails the copy.
    until(lambda: not subprocess.run(["cp", "-af", hub.state / "local", target], check=False).returncode)
    with hub.database() as source, closing(connect(target / "runbus.db")) as snapshot:
        source.backup(snapshot)
    return target


def put_back(saved, place):
    """Returns where the newer folder went."""
    newer = place.rename(saved.with_name(f"{saved.name}-newer"))
    shutil.move(saved, place)
    return newer


def deliver(hub, run, agent, text, *, read=False):
    sent = hub.client.send(note(text, agent.name), run)
    hub.reaches(run, sent, "node-stored")
    if read:
        assert agent.mail.read(sent.id).body["text"] == text
        hub.reaches(run, sent, "tool-read")
    return sent


def unread(agent):
    return [each.body["text"] for each in agent.mail.inbox()]


def settled(hub, node):
    until(lambda: hub.node(node).state not in ("connecting", "unreachable"))
    return hub.node(node).state


@contextmanager
def twin_of(hub):
    twin = Hub(hub.folder / "twin")
    copy_while_running(hub, twin.state)
    with twin:
        yield twin


@pytest.mark.parametrize("running", [False, True])
def test_an_older_copy_of_the_hub_sends_nothing_however_much_new_mail_it_takes(hub, far, run, running):
    agent = hub.puppet(run, "far")
    if running:
        saved = copy_while_running(hub, hub.folder / "saved")
    else:
        hub.kill()
        saved = copy(hub.state, hub.folder / "saved")
        hub.start()
    first = deliver(hub, run, agent, "deploy", read=True)
    far.unplug()
    hub.kill()
    newer = put_back(saved, hub.state)
    hub.start("--port", "0")
    again = [hub.client.send(note("do not deploy", agent.name), run) for _ in range(20)]
    assert again[0].id == first.id
    far.relay.refusing = False

    assert settled(hub.restart(), "far") == "diverged"
    assert set(hub.states(run).values()) == {"host-uncertain"}
    assert unread(agent) == []
    for command in (["status"], ["node", "list"], ["doctor"]):
        assert "older copy" in hub.runbus(*command, "--json").out
    assert refused(hub.client.login, "far").code == "diverged"

    hub.kill()
    put_back(newer, hub.state)
    deliver(hub.start(), run, agent, "carry on", read=True)


def test_a_second_controller_on_a_copy_leaves_the_first_and_its_agents_alone(hub, far, run):
    remote, local = hub.puppet(run, "far"), hub.puppet(run)
    deliver(hub, run, remote, "before")
    helpers = remote.spool.parent.parent / "staging"
    helper = list(helpers.iterdir())
    with twin_of(hub) as twin:
        assert (settled(twin, "far"), settled(twin, "local")) == ("diverged", "diverged")
        twin.client.send(note("from the twin", remote.name, local.name), run)
        assert twin.client.stop_agent(local.name).state == "stopping"
        for agent in (remote, local):
            deliver(hub, run, agent, "from the first")
        assert (unread(remote), unread(local)) == (["before", "from the first"], ["from the first"])
        assert local.processes()
        assert list(helpers.iterdir()) == helper


def test_a_state_folder_that_was_moved_keeps_its_nodes(hub, far, run):
    agent = hub.puppet(run, "far")
    hub.puppet(run)
    hub.kill()
    moved = Hub(hub.folder / "moved")
    shutil.rmtree(moved.state)
    hub.state.rename(moved.state)
    with moved:
        assert (settled(moved, "far"), settled(moved, "local")) == ("connected", "connected")
        deliver(moved, run, agent, "after the move")


def test_mail_under_a_used_id_is_not_taken_for_the_first_on_a_node_with_no_mark(hub, far, run):
    agent = hub.puppet(run, "far")
    saved = copy_while_running(hub, hub.folder / "saved")
    deliver(hub, run, agent, "deploy", read=True)
    hub.kill()
    shutil.rmtree(agent.spool.parent.parent / "mark", ignore_errors=True)
    put_back(saved, hub.state)
    assert settled(hub.start("--port", "0"), "far") == "connected"

    hub.client.send(note("do not deploy", agent.name), run)
    hub.node_becomes("far", "diverged")
    hub.client.login("far")
    hub.node_becomes("far", "diverged")
    assert set(hub.states(run).values()) == {"host-uncertain"}

    missing = hub.runbus("node", "adopt", "far", "--confirm", "--json").ok["missing"]
    assert "another message under the id operator-1" in missing[0]
    assert hub.states(run)["operator-1", agent.name] == "failed"
    deliver(hub, run, agent, "do not deploy", read=True)
    hub.client.finish(run)
    assert hub.client.archive(run, str(hub.folder / "archive")).step == "done"


@pytest.mark.parametrize("what", ["the spool", "the spool, over the newer one", "the node's folder"])
def test_an_older_copy_of_a_spool_is_refilled(hub, far, run, what):
    agent = hub.puppet(run, "far")
    place = agent.spool.parent.parent if what == "the node's folder" else agent.spool
    early, withdrawn = (deliver(hub, run, agent, text) for text in ("read", "withdrawn"))
    far.unplug()
    agent.mail.send(note("once", "operator"))
    until(lambda: not list(agent.spool.parent.parent.glob("staging/*/bell")))
    saved = copy(place, hub.folder / "saved")
    far.plug_in()
    agent.mail.read(early.id)
    hub.client.cancel(withdrawn.deliveries[0].id)
    hub.reaches(run, withdrawn, "cancelled")
    later = deliver(hub, run, agent, "read later", read=True)
    waiting = [deliver(hub, run, agent, f"unread {number}") for number in range(10)]
    agent.mail.send(note("not in the copy", "operator"))
    until(lambda: not agent.files("outbox"))

    if what == "the spool, over the newer one":
        copy(f"{saved}/.", place)
    else:
        put_back(saved, place)
    until(lambda: unread(agent) == [f"unread {number}" for number in range(10)])
    until(lambda: not agent.files("outbox"))
    assert agent.mail.read(later.id).body["text"] == "read later"
    assert hub.texts(run).count("once") == 1
    agent.mail.read(waiting[0].id)
    hub.reaches(run, waiting[0], "tool-read")

    hub.client.finish(run)
    assert hub.client.archive(run, str(hub.folder / "archive")).step == "done"
