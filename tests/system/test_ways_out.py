"""When a node or its files are gone, each refusal names a step that works."""

import shutil

from runbus.client.http import HttpChannel
from support.hub import note, refused


def test_archived_spools_that_are_gone_can_be_given_up(hub, run, tmp_path):
    name = hub.puppet(run).name
    hub.client.finish(run, archive=str(tmp_path / "archive"))
    logs = hub.runbus("agent", "logs", name).err
    assert "archived" in logs and "runbus node archives pull local" in logs

    (shelf,) = hub.state.glob(f"local/**/archive/*/{name}")
    shutil.rmtree(shelf)
    pull = ("node", "archives", "pull", "local", "--output", tmp_path / "spools")
    assert "runbus node archives write-off local" in hub.runbus(*pull).err
    write_off = ("node", "archives", "write-off", "local", "--reason", "deleted")
    assert hub.runbus(*write_off).status == 1 and hub.node("local").archives == 1
    assert hub.runbus(*write_off, "--confirm").status == 0
    assert hub.node("local").archives == 0 and hub.runbus(*pull).status == 0


def test_a_node_stays_while_an_archival_waits_for_it(hub, far, run, tmp_path):
    hub.puppet(run, "far")
    hub.client.finish(run)
    far.unplug()
    refused(hub.client.archive, run, str(tmp_path / "archive"))
    assert "runbus bus-archive" in refused(hub.client.remove_node, "far").message
    far.plug_in()
    hub.client.archive(run, str(tmp_path / "archive"))
    removed = hub.runbus("node", "remove", "far")
    assert removed.status == 0 and "1 archived spool" in removed.out + removed.err


def test_what_a_diverged_node_holds_up_says_why_once(hub, far, run):
    agent = hub.puppet(run, "far")
    hub.kill()
    shutil.copytree(hub.state, older := hub.folder / "older", ignore=shutil.ignore_patterns("*.sock"))
    hub.start().node_becomes("far", "connected")
    hub.kill()
    shutil.rmtree(hub.state)
    older.rename(hub.state)
    hub.start().node_becomes("far", "diverged")

    hub.client.send(note("held", agent.name), run)
    assert "its node has diverged" in hub.client.receipts(run)[0].detail
    assert hub.runbus("run", "finish", run, "--confirm").err.count("far has diverged") == 1


def test_an_address_with_no_scheme_is_told_the_one_that_fits():
    assert "http://127.0.0.1:" in refused(HttpChannel, "127.0.0.1:8765").message
