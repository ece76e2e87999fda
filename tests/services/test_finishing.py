"""Finishing a run, giving up on a machine, and getting capacity back."""

import json

import pytest

from support.history import History, lines_of
from support.hub import note, refused
from support.party import Party
from support.waiting import until


def test_finishing_shows_its_plan_and_does_nothing_without_a_yes(hub):
    party, output = Party(hub), hub.folder / "out"
    agent, member = hub.puppet(party.run, label="scout"), party.join("lead")
    member.send(note("t", "operator", "scout"))
    finish = ("run", "finish", party.run)
    asked = hub.runbus(*finish, "--archive", output)
    assert asked.status == 1 and "--confirm" in asked.err
    for step in (
        f"stop scout in {party.run} ({agent.name})",
        f"remove lead in {party.run} ({member.name})",
        "1 unread message to operator",
        str(output),
    ):
        assert step in asked.err

    admin = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada", "admin")}
    for flags, env, code in (
        (["--archive", hub.home], {}, "exists"),
        (["--archive", hub.state / "lock" / "out"], {}, "bad-path"),
        (["--archive", output], admin, "forbidden"),
        (["--successor", "no good"], {}, "invalid"),
    ):
        assert hub.runbus(*finish, "--confirm", *flags, "--json", env=env).code == code
    assert refused(hub.operator("ada", "admin").finish, party.run, archive=str(output)).code == "forbidden"
    assert {each.state for each in hub.client.agents(party.run)} == {"ready"}

    done = hub.runbus(*finish, "--confirm", "--json", env=admin).ok
    assert done["state"] == "closed" and hub.runbus(*finish, "--confirm", "--json").ok == done
    assert [each.state for each in hub.client.agents(party.run)] == ["stopped", "left"]
    assert set(hub.states(party.run).values()) == {"cancelled"} and not agent.processes()
    for _ in range(2):
        assert hub.runbus(*finish, "--confirm", "--archive", output, "--json").ok["state"] == "archived"


def test_a_successor_takes_the_joined_agents_once_their_mail_is_read_or_given_up(hub):
    party = Party(hub, wake=True)
    agent, member = hub.puppet(party.run), party.join("lead")
    hub.client.set_role(member.name, "host")
    hub.client.send(note("unread", "lead"), party.run)
    finish = ("run", "finish", party.run, "--confirm", "--successor", "next", "--json")
    assert hub.runbus(*finish).code == "unread-mail" and hub.client.agent(agent.name).state == "ready"

    done = hub.runbus(*finish, "--cancel-unread").ok
    assert hub.runbus(*finish).ok == done and done["successor"]["wakes"]["by_default"]
    me = member.whoami()
    assert (me.run, me.label, me.role, member.inbox()) == ("next", "lead", "host", [])
    assert member.send(note("on we go", "operator")).id == f"{member.name}-1"


def test_finishing_again_resumes_and_never_takes_a_successor_of_the_same_name(hub, far):
    party, output = Party(hub), hub.folder / "out"
    old, member, agent = hub.client.run(party.run).id, party.join(), hub.puppet(party.run, "far")
    finish = (
        "run",
        "finish",
        party.run,
        "--confirm",
        "--successor",
        party.run,
        "--archive",
        output,
        "--json",
    )
    far.unplug()
    assert "far is not connected" in hub.runbus(*finish).out and hub.client.run(old).state == "open"
    far.plug_in()
    hub.client.stop_agent(agent.name)
    far.unplug()
    assert hub.runbus(*finish).code == "node-down"
    heir = member.whoami().run_id
    far.plug_in()
    done = hub.runbus(*finish).ok
    assert (done["id"], done["state"], done["successor"]["id"]) == (old, "archived", heir)
    assert hub.runbus(*finish).code == "exists"
    assert [(each.id, each.state) for each in hub.client.runs()] == [(heir, "open")]


def test_a_lost_node_publishes_nothing_and_its_mail_blocks_until_it_is_written_off(hub, run, far):
    agent = hub.puppet(run, "far")
    for text in "ab":
        hub.reaches(run, hub.client.send(note(text, agent.name), run), "node-stored")
    assert refused(hub.client.write_off, 1, "too soon").code == "agent-busy"
    far.unplug()
    agent.mail.send(note("never fetched", "operator"))

    lost = ("node", "lost", "far", "--reason", "flood", "--json")
    assert hub.runbus(*lost).code == "unconfirmed" and hub.node("far").state == "unreachable"
    assert hub.runbus(*lost, "--confirm").ok["state"] == "lost"
    far.relay.refusing = False
    hub.restart()
    assert (
        hub.client.agent(agent.name).state == "lost" and refused(hub.client.login, "far").code == "node-lost"
    )
    hub.client.remove_node("far")
    hub.add_node("far", far.sshd)
    assert hub.puppet(run, "far").mail.send(note("from a new agent", "operator")).sent
    assert hub.texts(run) == ["a", "b", "from a new agent"] and len(agent.files("outbox")) == 1

    blocked = hub.runbus("run", "finish", run, "--confirm")
    assert blocked.status == 1 and blocked.err.count("runbus delivery write-off 2") == 1
    one = ("delivery", "write-off", "1", "--reason", "first", "--json")
    assert hub.runbus(*one).code == "unconfirmed" and refused(hub.client.write_off, 1, " ").code == "invalid"
    assert hub.runbus(*one, "--confirm").ok["state"] == "node-stored"
    rest = hub.runbus("agent", "write-off", agent.name, "--reason", "second", "--confirm", "--json").ok
    assert [each["id"] for each in rest] == [2]
    assert "written off: first (operator" in hub.runbus("receipts", "--run", run).out

    output = hub.folder / "out"
    assert hub.client.finish(run, archive=str(output)).archive.spools == 1
    kept = [(each["state"], each["write_off"].split()[0]) for each in lines_of(output / "receipts.jsonl")[:2]]
    assert kept == [("node-stored", "first"), ("node-stored", "second")]
    assert "flood" in json.loads((output / "run.json").read_bytes())["spool_write_offs"][agent.name]
    audited = [(each.action, each.detail) for each in hub.client.audit()]
    assert {("node.lost", "flood"), ("delivery.write-off", "first"), ("delivery.write-off", "second")} <= set(
        audited
    )


def test_a_write_off_makes_room_for_an_outbox_that_waited(hub, run, far):
    hub.restart("[limits]\nunresolved = 1").node_becomes("far", "connected")
    gone, patient = hub.puppet(run, "far"), hub.puppet(run)
    stuck = hub.client.send(note("stuck", gone.name), run)
    hub.reaches(run, stuck, "node-stored")
    hub.client.lose_node("far", "flood")
    assert "`unresolved` limit" in patient.mail.send(note("held", "operator")).waiting
    assert hub.client.write_off(stuck.deliveries[0].id, "flood").state == "node-stored"
    until(lambda: hub.texts(run) == ["stuck", "held"])


def test_a_lost_nodes_archived_spools_stop_counting(hub, far):
    assert History(hub, "far").archive().ok and hub.node("far").archives == 2
    assert hub.client.lose_node("far", "flood").archives == 0


@pytest.mark.parametrize("limit", ["messages", "deliveries"])
def test_a_full_hub_reads_stops_and_archives_and_then_admits_what_waited(hub, limit):
    hub.restart(f"[limits]\n{limit} = 5")
    for name in ("old", "new"):
        hub.client.create_run(name)
    stuck, patient = hub.puppet("old"), hub.puppet("new")
    sent = [hub.client.send(note(text, "operator"), "old") for text in "1234"]
    assert "4 of 5" in hub.client.status().warnings[0]
    hub.client.send(note("5", "operator"), "new")
    refusal = refused(hub.client.send, note("6", "operator"), "new")
    assert f"`{limit}` limit of 5" in refusal.message and "run finish" in refusal.message
    for agent, text in ((stuck, "never"), (patient, "6"), (patient, "7")):
        assert agent.mail.send(note(text, "operator")).waiting
    assert hub.client.read(sent[0].id, "old").body == {"text": "1"}
    status = hub.runbus("status").out
    assert f"{limit} 5/5" in status and "old (open, 4 messages), new (open, 1 message)" in status

    finish = ("run", "finish", "old", "--confirm", "--archive", hub.folder / "out", "--json")
    assert f"runbus agent stop {stuck.name} --reject-waiting" in hub.runbus(*finish).out
    assert hub.client.stop_agent(stuck.name, reject_waiting=True).state == "stopped"
    assert hub.runbus(*finish).ok["state"] == "archived"
    until(lambda: hub.texts("new") == ["5", "6", "7"])
    assert hub.client.send(note("8", "operator"), "new")


def test_a_hub_full_of_runs_takes_a_new_one_after_an_archival(hub, run):
    hub.restart("[limits]\nruns = 1")
    assert "`runs` limit of 1" in refused(hub.client.create_run, "next").message
    hub.client.finish(run)
    assert refused(hub.client.create_run, "next").code == "capacity"
    hub.client.archive(run, str(hub.folder / "out"))
    assert hub.client.create_run("next").state == "open"


def test_finishing_a_run_frees_the_unread_mail_that_held_up_another(hub, run):
    hub.restart("[limits]\nunresolved = 1")
    other = hub.client.create_run("other").id
    hub.client.send(note("unread", "operator"), run)
    assert "`unresolved` under [limits]" in refused(hub.client.send, note("t", "operator"), other).message
    hub.client.finish(run, archive=str(hub.folder / "out"))
    assert hub.client.send(note("t", "operator"), other)


def test_an_agent_at_its_limit_of_refusals_is_stopped_and_archived_with_all_of_them(hub, run):
    hub.restart("[limits]\nrejects = 1")
    agent, output = hub.puppet(run), hub.folder / "out"
    agent.drop("1.json", b"\xff not JSON")
    (agent.spool / "outbox" / "2.json").mkdir()
    agent.drop("3.json", b" " * 200_000)
    until(lambda: "`rejects` limit" in (hub.client.agent(agent.name).waiting or ""))
    hub.client.stop_agent(agent.name, reject_waiting=True)
    assert hub.client.finish(run, archive=str(output)).state == "archived"
    assert len(lines_of(output / "rejections.jsonl")) == 3
