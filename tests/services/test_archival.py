"""Archival removes a run only once its copy and its spools are verified."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from runbus.rules.draft import new_key
from runbus.rules.link.inventory import spool_digest
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from support.history import History, lines_of
from support.hub import ACP_AGENT, Hub, note, refused
from support.party import Party
from support.waiting import until


def test_an_archive_holds_the_run_its_receipts_and_its_refusals(hub, far):
    past = History(hub, "far")
    done = past.archive().ok
    assert (done["id"], done["step"], done["messages"], done["spools"]) == (past.id, "done", 3, 2)
    past.check_archived()
    assert past.archive().ok == done
    for name, entry in json.loads((past.output / "manifest.json").read_bytes())["files"].items():
        content = (past.output / name).read_bytes()
        assert entry == {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    about = json.loads((past.output / "run.json").read_bytes())
    assert (about["run"]["id"], [each["name"] for each in about["agents"]]) == (
        past.id,
        [past.first.name, past.second.name],
    )
    audience = lines_of(past.output / "audiences.jsonl")[0]
    assert (audience["to"], audience["subject"]) == ([past.first.name], "é")

    states = [each["state"] for each in lines_of(past.output / "receipts.jsonl")]
    assert states == ["tool-read", "cancelled", "cancelled"]
    (rejection,) = lines_of(past.output / "rejections.jsonl")
    refusals = past.check_copy()[past.second.name]["refusals"]
    shelf = past.shelf(past.second)
    assert refusals == {
        f"rejected/{each.name}": hashlib.sha256(each.read_bytes()).hexdigest()
        for each in shelf.glob("rejected/*")
    }
    assert rejection["digest"] in refusals.values()
    assert {each.stat().st_mode & 0o077 for each in (past.output, *past.output.iterdir())} == {0}
    subprocess.run(["sha256sum", "--check", "--quiet", "archive.sha256"], cwd=past.output, check=True)
    assert hub.client.search("twin") == [] and hub.node("far").archives == 2


def test_an_archive_records_the_hash_of_each_spool_as_its_node_keeps_it(hub):
    past = History(hub)
    assert past.archive().ok
    recorded = past.check_copy()
    for agent in (past.first, past.second):
        shelf = past.shelf(agent)
        files = [
            (str(each.relative_to(shelf)), hashlib.sha256(each.read_bytes()).hexdigest())
            for each in sorted(shelf.rglob("*"))
            if each.is_file()
        ]
        about = recorded[agent.name]
        assert (about["files"], about["sha256"]) == (len(files), spool_digest(files))


def test_keys_and_names_from_an_archived_run_admit_nothing_again(hub):
    party = Party(hub)
    member = party.join()
    member.send(note("mine", "operator"), key="joined")
    hub.client.send(note("yours", member.name), party.run, key="sent")
    launch = NewLaunch("local", ["true"], headless=True)
    launched = hub.client.launch(party.run, launch, key="launched").name
    hub.client.finish(party.run, successor=party.run, cancel_unread=True, archive=str(hub.folder / "out"))
    hub.restart()

    assert refused(member.send, note("mine", "operator"), key="joined").code == "archived"
    assert refused(hub.client.send, note("yours", member.name), party.run, key="sent").code == "archived"
    assert refused(hub.client.launch, party.run, launch, key="launched").code == "archived"
    assert refused(hub.client.resume_agent, launched).code == "unknown-agent"
    assert (
        refused(hub.client.launch, party.run, NewLaunch("local", ["true"], label=launched)).code
        == "name-taken"
    )
    assert hub.client.log(party.run) == []


def test_archival_refuses_a_run_that_is_in_use_and_changes_nothing(hub, run):
    agent, output = hub.puppet(run), hub.folder / "out"
    archive = ("bus-archive", "--run", run, "--output", output, "--json")
    assert f"runbus agent stop {agent.name}" in hub.runbus(*archive, "--confirm").out
    assert agent.mail.send(note("unread", "operator")).sent
    assert hub.client.stop_agent(agent.name).state == "stopped"
    assert "runbus delivery cancel 1" in hub.runbus(*archive, "--confirm").out
    hub.client.cancel(1)
    assert hub.runbus(*archive).code == "unconfirmed"
    admin = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada", "admin")}
    assert hub.runbus(*archive, "--confirm", env=admin).code == "forbidden"
    assert refused(hub.client.archive, run, str(hub.home)).code == "exists"
    assert refused(hub.client.archive, run, str(hub.state / "lock" / "out")).code == "bad-path"
    hub.kill()
    assert hub.runbus(*archive, "--confirm").status == 3
    hub.start()
    assert hub.client.run(run).state == "open" and not output.exists() and hub.client.archives() == []
    assert hub.runbus(*archive, "--confirm").ok["step"] == "done"


def test_a_node_that_is_offline_holds_the_rows_until_it_returns(hub, far):
    past = History(hub, "far")
    far.unplug()
    assert past.archive().code == "node-down"
    assert past.rows() == past.whole
    assert any(f"--run {past.id} --output {past.output}" in each for each in hub.client.status().warnings)
    assert refused(hub.client.archive, past.id, str(hub.folder / "second")).code == "archiving"

    # The name passes to a new run, and the folder moves. The command follows the id that the folder holds.
    newer = hub.client.create_run(past.name)
    past.output = past.output.rename(hub.folder / "moved")
    far.plug_in()
    assert past.archive().ok["id"] == past.id
    assert hub.client.run(past.name) == newer
    hub.client.archive(newer.id, str(hub.folder / "newer"))
    past.check_archived()


def _replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def _first(spool, pattern):
    return min(spool.glob(pattern))


TAMPERINGS = {
    "a body": (
        lambda one, _: _replace(_first(one, "kept/*"), "Gr", "Fr"),
        "the message operator-1 is missing",
    ),
    "a sender": (lambda one, _: _replace(_first(one, "kept/*"), '"agent":"o', '"agent":"x'), "operator-1"),
    "lost mail": (lambda one, _: _first(one, "kept/*").unlink(), "the message operator-1 is missing"),
    "a lost twin": (lambda one, _: _first(one, "sent/*.json").unlink(), "the sent record of"),
    "a key": (
        lambda one, _: _replace(_first(one, "sent/*.json"), '"key":"', '"key":"x'),
        "the sent record of",
    ),
    "refused bytes": (
        lambda _, two: _first(two, "rejected/rejected-*").write_text("{}"),
        "the rejected item",
    ),
    "a late item": (lambda one, _: (one / "outbox" / "late.json").write_text("{}"), "holds 1 item"),
    "an open seal": (lambda one, _: (one / "tmp").mkdir(), "no longer sealed"),
    "no spool": (lambda one, _: shutil.rmtree(one), "There is no spool"),
}


@pytest.mark.parametrize("what", TAMPERINGS)
def test_a_tampered_spool_is_named_and_holds_the_rows_until_it_is_mended(hub, what):
    past, (tamper, words) = History(hub), TAMPERINGS[what]
    agents = (past.first, past.second)
    for agent in agents:
        shutil.copytree(agent.spool, hub.folder / agent.name)
    tamper(past.first.spool, past.second.spool)
    for _ in range(2):
        assert words in refused(hub.client.archive, past.name, str(past.output)).message
        assert past.rows() == past.whole

    for agent in agents:
        place = past.shelf(agent) if past.shelf(agent).exists() else agent.spool
        shutil.rmtree(place, ignore_errors=True)
        (hub.folder / agent.name).rename(place)
    assert past.archive().ok["step"] == "done"
    past.check_archived()


def test_a_damaged_spool_that_is_written_off_is_recorded_as_such(hub):
    past = History(hub)
    shutil.rmtree(past.first.spool)
    assert "write-off AGENT --spool" in past.archive().out
    write_off = ("agent", "write-off", past.first.name, "--spool", "--reason", "scratch was purged", "--json")
    assert hub.runbus(*write_off).code == "unconfirmed" and past.archive().code == "no-spool"
    assert hub.runbus(*write_off, "--confirm").ok["state"] == "stopped"
    assert past.archive().ok["spools"] == 1
    assert past.check_copy()[past.first.name]["write_off"].startswith("scratch was purged (operator, ")
    assert ("spool.write-off", "scratch was purged") in [
        (each.action, each.detail) for each in hub.client.audit()
    ]


def test_a_spool_with_direct_deliveries_verifies_whether_or_not_they_were_proved(hub, run, far):
    launch = NewLaunch("far", [sys.executable, "-c", ACP_AGENT], adapter="acp", headless=True)
    agent, output = hub.client.launch(run, launch).name, hub.folder / "out"
    hub.becomes(agent, "ready")
    for text, state in (("t", "session-included"), ("hang-on", "adapter-submitted"), ("t", "node-stored")):
        draft = note(text, agent)
        hub.reaches(run, hub.client.confirm(draft, hub.client.preview(draft, run)), state)
    assert "runbus delivery write-off 2" in refused(hub.client.finish, run, archive=str(output)).message
    assert hub.client.agent(agent).state == "ready"
    hub.client.stop_agent(agent)
    hub.client.write_off(2, "never proved")

    (claimed,) = hub.folder.glob(f"node-far/*/far/spools/{agent}/kept/operator-1.uncertain")
    _replace(claimed, '"text":"t"', '"text":"u"')
    refusal = refused(hub.client.finish, run, archive=str(output))
    assert "operator-1 is missing or changed" in refusal.message and "operator-2" not in refusal.message
    (claimed,) = hub.folder.glob(f"node-far/*/far/archive/*/{agent}/kept/operator-1.uncertain")
    _replace(claimed, '"text":"u"', '"text":"t"')
    assert hub.client.finish(run, archive=str(output)).archive.spools == 1
    states = [each["state"] for each in lines_of(output / "receipts.jsonl")]
    assert states == ["session-included", "adapter-submitted", "cancelled"]


def test_mail_to_and_from_a_peer_is_archived_with_the_senders_address(hub, run, tmp_path):
    agent, output = hub.puppet(run), hub.folder / "out"
    with Hub(tmp_path / "peer") as peer:
        party = Party(peer)
        member = party.join()
        for each in (hub, peer):
            each.client.switch_federation(True, allow_http=True)
        hub.client.add_peer(peer.url)
        peer.client.add_peer(hub.url)
        there, here = (
            f"{who.name}@{at.url.removeprefix('http://')}" for who, at in ((member, peer), (agent, hub))
        )
        hub.reaches(run, agent.mail.send(note("out", there)).sent, "delivered")
        member.send(note("in", here))
        (arrived,) = agent.mail.wait(timeout=30)
        agent.mail.read(arrived.id)
    assert hub.client.finish(run, archive=str(output)).archive.messages == 2
    assert json.loads((output / "run.json").read_bytes())["remote_senders"] == {
        arrived.id.removesuffix("-1"): there
    }
    other = Hub(tmp_path / "other")
    assert other.runbus("bus-import", "--input", output / "messages.jsonl", "--json").ok["messages"] == 2


def test_an_export_that_was_changed_while_archival_waited_is_not_trusted(hub, far):
    past = History(hub, "far")
    far.unplug()
    assert past.archive().code == "node-down"
    far.plug_in()
    _replace(past.output / "messages.jsonl", "twin", "twig")
    assert "messages.jsonl has changed" in past.archive().out
    assert past.rows() == past.whole
    shutil.rmtree(past.output)
    assert past.archive().ok["step"] == "done"
    past.check_archived()


@pytest.mark.parametrize("how", ["close", "archive", "finish"])
def test_a_send_that_races_the_end_of_its_run_is_stored_or_refused(hub, how):
    output = hub.folder / "out"

    def keep_sending(client, stored):
        """Each message is read at once, which leaves moments in which the run can close."""
        while True:
            text = new_key()
            try:
                sent = client.send(note(text, "operator"), run)
            except Refusal as refusal:
                return refusal.code
            stored[sent.id] = text
            _attempt(client.read, sent.id, run)

    end = {
        "close": lambda: hub.client.close_run(run),
        "archive": lambda: hub.client.archive(run, str(output)),
        "finish": lambda: hub.client.finish(run, archive=str(output)),
    }[how]
    run, stored, clients = hub.client.create_run("raced").id, {}, [hub.new_client() for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        senders = [pool.submit(keep_sending, client, stored) for client in clients]
        until(lambda: len(stored) > 20)
        until(lambda: any(_attempt(end) for _ in range(50)))
        assert {each.result(60) for each in senders} <= {"run-closed", "archived"}
    hub.client.archive(run, str(output))
    assert {
        f"operator-{each['seq']}": each["body"]["text"] for each in lines_of(output / "messages.jsonl")
    } == stored


def _attempt(call, *arguments):
    try:
        return call(*arguments)
    except Refusal as refusal:
        assert refusal.code in ("run-busy", "archived", "unknown-message")
        return None


def test_history_is_retired_only_for_runs_that_are_archived(hub, far):
    past = History(hub, "far")
    home = past.first.spool.parent.parent
    early = hub.runbus("archive-history", "--json")
    assert (early.status, early.json["retired"], len(early.json["refused"])) == (1, [], 2)
    assert past.id in early.json["refused"][0]

    assert past.archive().ok
    running, stopped = (hub.puppet(hub.client.create_run(name).id, "far") for name in "ab")
    hub.client.stop_agent(stopped.name)
    outcome = hub.runbus("archive-history", "--json").ok
    names = sorted([past.first.name, past.second.name])
    assert outcome["retired"] == names and [stopped.name in each for each in outcome["refused"]] == [True]
    assert "its run is open" in outcome["refused"][0]
    assert sorted(each.name for each in (home / "history").iterdir()) == [f"{name}.log.gz" for name in names]
    assert {each.name for each in (home / "launches").iterdir()} == {running.name, stopped.name}

    hub.client.archive("b", str(hub.folder / "b"))
    assert hub.runbus("archive-history").out == "Retired the history of 1 agent.\n"
    assert hub.runbus("archive-history", "--json").ok == {"retired": [], "refused": []}


def test_pulling_frees_the_spools_whose_copies_verify_and_makes_room(hub, far):
    hub.restart("[limits]\nnode_archives = 2")
    old, pulled = History(hub, "far", "old"), hub.folder / "pulled"
    assert old.archive().ok
    assert any("node archives pull" in each for each in hub.client.status().warnings)
    new = History(hub, "far", "new")
    assert new.archive().code == "capacity" and not new.output.exists()

    pull = ("node", "archives", "pull", "far", "--output", pulled, "--json")
    stray = old.shelf(old.first) / "stray"
    os.mkfifo(stray)
    assert str(old.shelf(old.first)) in hub.runbus(*pull).json["error"]["message"]
    assert stray.exists() and not old.shelf(old.second).exists()
    assert [each.name for each in (pulled / old.id).iterdir()] == [f"{old.second.name}.tar"]
    stray.unlink()
    (file,) = hub.runbus(*pull).ok["files"]
    with tarfile.open(file) as tar:
        assert json.load(tar.extractfile("kept/operator-1.tool-read"))["body"] == {"text": "Grüße"}
    assert not old.shelf(old.first).parent.exists() and hub.runbus(*pull).ok == {"files": []}
    assert new.archive().ok["step"] == "done"
