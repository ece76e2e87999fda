"""A link that breaks, hangs or changes its key."""

from runbus.rules.requests import NodeLogin
from support.hub import note, refused
from support.waiting import until


def test_mail_cut_off_before_the_nodes_write_is_sent_again_once_the_node_disowns_it(shared, room, node):
    agent = shared.puppet(room, node.name)
    sent = node.strand(room, agent, "up")
    node.unplug()
    assert agent.files("inbox") == []
    assert shared.states(room)[sent.id, agent.name] == "host-uncertain"

    node.plug_in()
    shared.reaches(room, sent, "node-stored")
    assert shared.history(sent) == ["host-stored", "host-uncertain"] * 2 + ["node-stored"]
    assert agent.files("inbox") == [f"{sent.id}.json"]


def test_mail_cut_off_after_the_nodes_write_is_not_sent_again(shared, room, node):
    agent = shared.puppet(room, node.name)
    sent = node.strand(room, agent, "down")
    assert [message.id for message in agent.mail.wait(timeout=30)] == [sent.id]
    node.unplug()
    agent.mail.read(sent.id)
    later = shared.client.send(note("later", agent.name), room)

    node.plug_in()
    shared.reaches(room, later, "node-stored")
    assert shared.history(sent) == ["host-stored", "host-uncertain", "tool-read"]
    assert agent.files("inbox") == [f"{later.id}.json"]


def test_an_item_whose_verdict_was_lost_is_admitted_once(shared, room, node):
    agent = shared.puppet(room, node.name)
    assert agent.mail.send(note("once", "operator")).sent
    until(lambda: not agent.files("outbox"))
    node.unplug()
    # Had the verdict never arrived, the item would still be in the outbox.
    item, result = (agent.spool / "sent" / name for name in agent.files("sent"))
    verdict = result.read_bytes()
    result.unlink()
    item.rename(agent.spool / "outbox" / item.name)

    node.plug_in()
    assert agent.mail.send(note("next", "operator")).sent.id == f"{agent.name}-2"
    assert shared.texts(room) == ["once", "next"]
    assert result.read_bytes() == verdict


def test_a_hung_node_delays_no_other(shared, room, node):
    stuck, lively = shared.puppet(room, node.name), shared.puppet(room)
    stranded = node.strand(room, stuck, "up")
    for number in range(10):
        sent = shared.client.send(note(str(number), stuck.name, lively.name), room)
        assert [message.id for message in lively.mail.wait(timeout=30)] == [sent.id]
        lively.mail.read(sent.id)
        assert lively.mail.send(note("seen", "operator")).sent
    assert shared.client.stop_agent(lively.name).state == "stopped"

    # All of that fitted into the one exchange that still hangs.
    assert shared.node(node.name).state == "connected"
    assert shared.history(stranded) == ["host-stored", "host-uncertain"]
    node.relay.cut()
    until(lambda: len(stuck.files("inbox")) == 11)


def test_a_changed_host_key_stops_all_traffic_until_it_is_pinned_again(hub, run, far):
    agent, bystander = hub.puppet(run, "far"), hub.puppet(run)
    old = far.sshd.fingerprint
    far.sshd.change_host_key()
    hub.node_becomes("far", "key-changed")
    dials = far.relay.accepted

    hub.restart()
    sent = hub.client.send(note("down", agent.name), run)
    assert agent.mail.send(note("up", "operator")).sent is None
    hub.reaches(run, hub.client.send(note("aside", bystander.name), run), "node-stored")
    assert any("repin" in warning for warning in hub.client.status().warnings)
    assert far.relay.accepted == dials

    assert refused(hub.client.login, "far").code == "key-changed"
    for fingerprint in (None, old):
        refused(hub.client.login, "far", NodeLogin(repin=True, fingerprint=fingerprint))
    assert (hub.node("far").state, hub.node("far").fingerprint) == ("key-changed", old)
    assert hub.history(sent) == ["host-stored"]
    assert "Accepted" not in far.sshd.log.read_text()

    pinned = hub.client.login("far", NodeLogin(repin=True, fingerprint=far.sshd.fingerprint))
    assert (pinned.state, pinned.fingerprint) == ("connected", far.sshd.fingerprint)
    hub.reaches(run, sent, "node-stored")
    until(lambda: hub.texts(run) == ["down", "aside", "up"])
    assert (hub.client.audit()[-1].action, hub.client.audit()[-1].detail) == (
        "node.repin",
        pinned.fingerprint,
    )


def test_a_node_that_refuses_the_login_waits_for_an_operator(shared, room, node):
    agent = shared.puppet(room, node.name)
    keys = node.sshd.authorized_keys.read_bytes()
    node.sshd.authorized_keys.write_bytes(b"")
    node.relay.cut()
    shared.node_becomes(node.name, "needs-login")
    dials = node.relay.accepted
    sent = shared.client.send(note("held", agent.name), room)
    assert not shared.client.agent(agent.name).reachable
    assert refused(shared.puppet, room, node.name).code == "node-down"

    node.sshd.authorized_keys.write_bytes(keys)
    assert shared.client.login(node.name).state == "connected"
    shared.reaches(room, sent, "node-stored")
    assert node.relay.accepted == dials + 1


def test_a_node_is_removed_only_when_its_agents_are_stopped(shared, room, node):
    shared.puppet(room, node.name)
    assert refused(shared.client.remove_node, node.name).code == "node-busy"
    assert refused(shared.client.remove_node, "local").code == "invalid"
    assert refused(shared.add_node, node.name.upper(), node.sshd).code == "name-taken"
