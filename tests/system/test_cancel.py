"""Withdrawing a delivery in each state that it can be in."""

import pytest

from support.hub import note, refused
from support.waiting import until


def cancel(client, sent):
    return client.cancel(sent.deliveries[0].id)


def test_host_stored_mail_is_cancelled_at_once_and_never_reaches_the_node(shared, room, node):
    agent = shared.puppet(room, node.name)
    node.unplug()
    sent, later = (shared.client.send(note(text, agent.name), room) for text in ("oops", "later"))
    assert cancel(shared.client, sent).state == "cancelled"
    node.plug_in()
    shared.reaches(room, later, "node-stored")
    assert agent.files("inbox") == [f"{later.id}.json"]
    assert shared.history(sent) == ["host-stored", "cancelled"]


def test_a_sender_withdraws_one_copy_from_a_node_and_leaves_the_others(shared, room):
    sender, first, second = (shared.puppet(room) for _ in range(3))
    sent = sender.mail.send(note("oops", first.name, second.name)).sent
    shared.reaches(room, sent, "node-stored")
    assert refused(cancel, second.mail.client, sent).code == "unknown-delivery"
    for _ in range(2):
        assert cancel(sender.mail.client, sent).state == "cancelled"
    assert refused(first.mail.read, sent.id).code == "cancelled"
    assert refused(first.mail.client.peek, sent.id).code == "unknown-message"

    second.mail.read(sent.id)
    assert refused(shared.client.cancel, sent.deliveries[1].id).code == "too-late"
    assert shared.states(room) == {(sent.id, first.name): "cancelled", (sent.id, second.name): "tool-read"}


@pytest.mark.parametrize(
    "lost, read, outcome",
    [("up", False, "cancelled"), ("down", False, "cancelled"), ("down", True, "tool-read")],
)
def test_the_node_decides_a_cancel_of_uncertain_mail(shared, room, node, lost, read, outcome):
    agent = shared.puppet(room, node.name)
    sent = node.strand(room, agent, lost)
    until(lambda: bool(agent.files("inbox")) == (lost == "down"))
    node.unplug()
    pending = cancel(shared.client, sent)
    assert pending.state == "host-uncertain" and "cancel waits" in pending.detail
    if read:
        agent.mail.read(sent.id)

    node.plug_in()
    shared.reaches(room, sent, outcome)
    assert shared.history(sent) == ["host-stored", "host-uncertain", outcome]
    assert agent.files("inbox") == []
    until(lambda: f"{sent.id}.{outcome}" in agent.files("kept"))
