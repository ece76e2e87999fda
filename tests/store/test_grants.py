"""Who can give a grant, and how a child's grant follows its parent's."""

import pytest

from runbus.rules.authority import THE_OWNER, Access, Caller
from runbus.rules.draft import new_key
from runbus.rules.federation import Switch
from runbus.rules.joining import NewInvite
from runbus.rules.link.launches import Resolved
from runbus.rules.link.outbox import from_draft
from runbus.rules.link.wire import Item
from runbus.rules.requests import NewLaunch, NewRun, NewToken
from runbus.store.agents import invites, launches
from runbus.store.db import audit, topics
from runbus.store.db.sql import timestamp
from runbus.store.federation import outbound, peers
from runbus.store.mail import deliveries
from runbus.store.roster import credentials, members, signins
from runbus.store.runs import runs
from runbus.store.sending.admission import AdmissionBatch, Ledger
from support.hub import note, refused

DAY = 24 * 3600


def launch(store, by, run=None, **options):
    request, run = NewLaunch("local", ["true"], **options), run or store.run
    name = launches.create(store.tx, by, run, new_key(), request, Resolved("/bin/true", "/", "/bin"))
    return Caller(name, "launched", run=run)


def family(store, by, **options):
    """A parent, its child and its grandchild."""
    parent = launch(store, by, **options)
    child = launch(store, parent)
    return [parent, child, launch(store, child)]


def operator(store, name):
    token = credentials.create(store.tx, THE_OWNER, NewToken(name, ["launch"]))
    return credentials.authenticate(store.tx, token.token)


def revoke(store, caller):
    signins.revoke(store.tx, THE_OWNER, caller.credential, None)


def grant(store, agent):
    return launches.view(store.tx, members.find(store.tx, agent.name)).grant


def outboxes(store, agents, ledger=None):
    """What holds up each agent's outbox, or None where an item is published."""
    batch, held = AdmissionBatch(store.tx, store.run, ledger or Ledger()), []
    for agent in agents:
        key = new_key()
        submission = from_draft(agent.name, store.run, key, note("t", "operator"))
        waiting = batch.publish(agent.name, [(Item(key, key, ""), submission)]).waiting
        held.append(waiting and waiting.code)
    batch.write()
    return held


@pytest.mark.parametrize("kind", ["operator", "joined", "remote"])
def test_a_caller_without_a_credential_is_not_the_owner(store, kind):
    nobody = Caller("operator", kind, ("admin",))
    for act in (
        lambda: Access("owner").check(nobody),
        lambda: launch(store, nobody),
        lambda: launches.regrant(store.tx, nobody, store.agent().name, None),
        lambda: invites.create(store.tx, nobody, NewInvite()),
        lambda: signins.begin(store.tx, nobody),
    ):
        assert refused(act).code == "forbidden"


def test_a_launched_agent_can_neither_renew_its_grant_nor_invite(store):
    agent = store.agent()
    assert refused(launches.regrant, store.tx, agent, agent.name, None).code == "forbidden"
    assert refused(invites.create, store.tx, agent, NewInvite()).code == "forbidden"


def test_a_child_names_its_parent_and_is_audited(store):
    parent, child, grandchild = agents = family(store, THE_OWNER)
    assert [grant(store, each).by for each in agents] == ["operator", parent.name, child.name]
    entries = [(it.operator, it.target) for it in audit.page(store.tx, 0, 99) if it.action == "agent.launch"]
    assert entries == [("operator", parent.name), (parent.name, child.name), (child.name, grandchild.name)]


def test_an_agents_own_mail_is_not_audited(store):
    sender, woken = launch(store, THE_OWNER, may_wake=True), launch(store, THE_OWNER, adapter="claude")
    before = audit.page(store.tx, 0, 99)
    sent = store.send(sender, note("t", woken.name, mode="direct"))
    deliveries.cancel(store.tx, sender, sent.deliveries[0].id)
    assert audit.page(store.tx, 0, 99) == before


def test_descendants_expire_no_later_than_their_parent(store):
    agents = family(store, THE_OWNER, grant_seconds=DAY)
    assert len({grant(store, each).expires for each in agents}) == 1
    assert grant(store, launch(store, agents[0], grant_seconds=3600)).expires <= timestamp(3600)
    assert outboxes(store, agents) == [None] * 3
    store.tx.now = timestamp(DAY + 1)
    assert outboxes(store, agents) == ["grant-expired"] * 3


def test_a_child_has_no_right_that_its_parent_lacks(store):
    assert refused(launch, store, store.agent(), may_wake=True).code == "forbidden"
    child = launch(store, launch(store, THE_OWNER, may_wake=True), may_wake=True)
    assert members.find(store.tx, child.name)["may_wake"]
    assert (
        refused(launch, store, child, runs.create(store.tx, THE_OWNER, NewRun("other")).id).code
        == "forbidden"
    )


def test_revoking_a_token_ends_every_descendants_grant(store):
    ada = operator(store, "ada")
    agents = [*family(store, ada), store.agent()]
    cached = AdmissionBatch(store.tx, store.run, Ledger()).ledger
    revoke(store, ada)
    assert outboxes(store, agents, cached) == [*["grant-revoked"] * 3, None]
    assert refused(launch, store, agents[2]).code == "grant-revoked"
    assert refused(launches.regrant, store.tx, THE_OWNER, agents[1].name, None).code == "grant-revoked"


def test_descendants_follow_a_regrant_to_its_token(store):
    ada, bo = operator(store, "ada"), operator(store, "bo")
    agents = family(store, ada)
    revoke(store, ada)
    launches.regrant(store.tx, bo, agents[0].name, None)
    assert outboxes(store, agents) == [None] * 3
    assert {topics.grant(each.name) for each in agents} <= store.tx.topics
    entries = [(it.operator, it.target) for it in audit.page(store.tx, 0, 99) if it.action == "agent.regrant"]
    assert entries == [("bo", each.name) for each in agents]
    revoke(store, bo)
    assert outboxes(store, agents) == ["grant-revoked"] * 3


def test_no_regrant_lets_a_child_outlast_its_parent(store):
    parent, child, grandchild = agents = family(store, THE_OWNER)
    launches.regrant(store.tx, THE_OWNER, parent.name, DAY)
    (short,) = {grant(store, each).expires for each in agents}
    launches.regrant(store.tx, THE_OWNER, child.name, None)
    assert (grant(store, child).by, grant(store, child).expires) == (parent.name, short)
    launches.regrant(store.tx, THE_OWNER, parent.name, None)
    assert grant(store, child).expires == short
    launches.regrant(store.tx, THE_OWNER, child.name, None)
    assert grant(store, parent).expires == grant(store, child).expires > grant(store, grandchild).expires


def test_a_childs_mail_for_a_peer_fails_once_its_parents_token_is_revoked(store):
    tx, ada, peer = store.tx, operator(store, "ada"), "https://peer.example"
    tx.connection.execute("UPDATE hub SET public_url = 'https://home.example'")
    peers.switch(tx, THE_OWNER, Switch(True))
    peers.add(tx, THE_OWNER, peer)
    ended, _ = (
        store.send(sender, note("t", "someone@peer.example")).deliveries[0].id
        for sender in (family(store, ada)[2], THE_OWNER)
    )
    revoke(store, ada)
    assert [each.message.agent for each in outbound.claim(tx, peer, [])] == ["operator"]
    assert "revoked" in deliveries.find(tx, THE_OWNER, ended)["detail"]
