"""What outlives an archived run."""

from contextlib import closing

from runbus.client.http import HttpChannel
from runbus.client.joined import JoinedClient, join
from runbus.rules.joining import Join, NewInvite
from runbus.store.db.sql import Session
from runbus.store.roster import identities
from support.hub import note, refused
from support.waiting import until


def test_a_joined_agent_can_still_be_revoked_and_rekeyed(hub, tmp_path):
    run = hub.client.create_run("work")
    me = join(HttpChannel(hub.url), Join(hub.client.invite(NewInvite(run.id)).invite))
    hub.client.finish(run.id)
    hub.client.archive(run.id, str(tmp_path / "archive"))
    assert hub.client.revoke_agent(me.name).state == "left"
    assert refused(JoinedClient(HttpChannel(hub.url, me.token)).whoami).code == "unauthenticated"
    back = join(HttpChannel(hub.url), Join(hub.client.invite(NewInvite(agent=me.name)).invite))
    assert (back.name, back.run) == (me.name, "general")


def test_the_name_of_an_archived_agent_stays_taken(hub, run, tmp_path):
    name = hub.puppet(run).name
    hub.client.finish(run, archive=str(tmp_path / "archive"))
    with closing(Session(hub.state / "runbus.db")) as db:
        assert not identities.is_free(db, name)


def test_an_outbox_file_name_that_was_used_twice_keeps_both_records(hub, run, tmp_path):
    agent = hub.puppet(run)
    for number in (1, 2):
        agent.drop("mail.json", {"key": f"k{number}", **vars(note(f"text {number}", "operator"))})
        until(lambda: not agent.files("outbox"))
    assert {"mail.json", "mail~2.json"} <= set(agent.files("sent"))
    hub.client.finish(run)
    assert hub.client.archive(run, str(tmp_path / "archive")).messages == 2
