"""Refused outbox items: who must hear of them, and what ends them."""

from functools import partial

from runbus.node.layout import Spool
from runbus.node.notify_fifo import notify_helper
from support.hub import note, refused
from support.offered import run_offered
from support.waiting import until


def drop(agent, name, key, to):
    agent.drop(f"{name}.json", {"key": key, **vars(note("t", to))})
    until(lambda: notify_helper(Spool(str(agent.spool))) and not agent.files("outbox"))


def warnings(hub, agent):
    return [each for each in hub.client.status().warnings if agent.name in each]


def test_only_a_refusal_that_the_agent_has_not_seen_needs_a_human(shared, room):
    agent, other = shared.puppet(room, label="builder"), shared.puppet(room)
    drop(agent, "0", "a", "nobody")
    (rejection,) = shared.client.agent(agent.name).rejects
    seen = "POST", "/v1/rejections/seen", {"digests": [rejection.digest]}
    other.mail.client.channel.call(*seen)
    (warning,) = warnings(shared, agent)
    assert f"builder in {room}" in warning
    agent.mail.client.channel.call(*seen)
    assert warnings(shared, agent) == []

    drop(agent, "1", "b", "nobody")
    assert run_offered(shared, *warnings(shared, agent), "clear-rejects")["cleared"] == 2
    assert warnings(shared, agent) == []

    clear = partial(shared.client.http.call, "POST", f"/v1/agents/{agent.name}/clear-rejects", key=room)
    first = clear()
    drop(agent, "2", "c", "nobody")
    assert clear() == first and warnings(shared, agent)  # a repeat clears nothing newer


def test_a_mistyped_recipient_that_the_agent_was_told_of_leaves_no_warning(shared, room):
    agent = shared.puppet(room)
    assert agent("send", "--to", "opertor", "hello").code == "unknown-recipient"
    until(lambda: warnings(shared, agent) == [])
    assert len(shared.client.agent(agent.name).rejects) == 1


def test_clearing_refusals_lets_the_outbox_move_and_keeps_them_for_the_archive(hub, run, tmp_path):
    hub.restart("[limits]\nrejects = 2")
    agent = hub.puppet(run)
    first = refused(agent.mail.send, note("t", "latecomer"), "k")
    refused(agent.mail.send, note("t", "nobody"))
    assert "`rejects` limit" in agent.mail.send(note("t", "nobody")).waiting
    agent.mail.send(note("heard", "operator"))
    (warning,) = (each for each in warnings(hub, agent) if "2 of 2" in each)
    run_offered(hub, warning, "clear-rejects")
    until(lambda: hub.texts(run) == ["heard"] and not (agent.spool / "waiting").exists())
    assert hub.client.audit()[-1].action == "agent.clear-rejects"

    hub.puppet(run, label="latecomer")
    assert refused(agent.mail.send, note("t", "latecomer"), "k").message == first.message
    assert hub.client.finish(run, archive=str(tmp_path / "archive")).archive.step == "done"
    assert len((tmp_path / "archive/rejections.jsonl").read_text().splitlines()) == 3


def test_a_key_that_met_a_full_inbox_succeeds_later(hub, run, tmp_path):
    hub.restart("[limits]\nunresolved_per_recipient = 1")
    agent, other = hub.puppet(run), hub.puppet(run)
    first = agent.mail.send(note("first", "operator")).sent
    drop(agent, "0", "k", "operator")
    assert refused(agent.mail.send, note("t", "operator"), "k").code == "recipient-full"
    assert agent.mail.send(note("not held up", other.name)).sent
    hub.client.read(first.id, run)

    drop(agent, "0", "k", "operator")  # the very item again, as after a verdict that was lost
    assert hub.texts(run) == ["first", "not held up"]
    sent = agent.mail.send(note("t", "operator"), "k").sent
    assert sent.id == f"{agent.name}-3" and agent.mail.send(note("t", "operator"), "k").sent == sent
    assert hub.client.finish(run, archive=str(tmp_path / "archive")).archive.step == "done"


def test_an_outbox_that_waits_for_its_share_moves_when_the_other_run_closes(hub, run):
    hub.restart("[limits]\nmessages = 10")
    hub.client.create_run("other")
    agent = hub.puppet(run)
    assert [bool(agent.mail.send(note("t", "operator")).sent) for _ in range(10)] == [True] * 9 + [False]
    hub.client.close_run("other")
    until(lambda: len(hub.texts(run)) == 10)
