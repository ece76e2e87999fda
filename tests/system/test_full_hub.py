"""Outboxes that wait at a limit, and move again."""

from support.hub import note, refused
from support.waiting import until


def test_an_outbox_waits_for_room_and_moves_in_order_as_mail_is_read(hub, run):
    hub.restart("[limits]\nunresolved = 2")
    agent = hub.puppet(run)
    incoming = hub.client.send(note("in", agent.name), run)
    assert agent.mail.send(note("0", "operator")).sent
    for text in "123":
        assert "`unresolved` limit" in agent.mail.send(note(text, "operator")).waiting
    assert refused(hub.client.send, note("more", agent.name), run).code == "capacity"
    until(lambda: "`unresolved` limit" in (hub.client.agent(agent.name).waiting or ""))
    assert len(agent.mail.client.receipts()) == 1  # a request is not held up

    agent.mail.read(incoming.id)
    for seq in range(1, 5):
        assert hub.client.read(f"{agent.name}-{seq}", run).body == {"text": str(seq - 1)}
        until(lambda seq=seq: len(hub.texts(run)) >= min(seq + 2, 5))
    until(lambda: not agent.files("outbox") and not hub.client.agent(agent.name).waiting)
    assert agent.mail.rejects() == []


def test_a_hub_that_is_full_for_good_still_reads_stops_and_closes(hub, run):
    hub.restart("[limits]\nmessages = 1\nrejects = 1")
    patient, hasty, sloppy = (hub.puppet(run) for _ in range(3))
    only = hub.client.send(note("only", patient.name), run)
    for agent in (patient, hasty, hasty):
        assert "`messages` limit" in agent.mail.send(note("held", "operator")).waiting
    assert refused(sloppy.mail.send, note("first", "nobody")).code == "unknown-recipient"
    assert "`rejects` limit" in sloppy.mail.send(note("second", "nobody")).waiting
    patient.mail.read(only.id)
    hub.reaches(run, only, "tool-read")

    assert hub.client.stop_agent(hasty.name).state == "stopping"
    stopped = hub.client.stop_agent(hasty.name, reject_waiting=True)
    assert (stopped.state, [each.code for each in stopped.rejects]) == ("stopped", ["capacity"] * 2)

    hub.restart("[limits]\nmessages = 2")
    until(lambda: hub.texts(run) == ["only", "held"] and len(sloppy.mail.rejects()) == 2)
    for agent in (patient, sloppy):
        assert hub.client.stop_agent(agent.name).state == "stopped"
    hub.client.read(f"{patient.name}-1")
    assert hub.client.close_run(run).state == "closed"
