"""Mail both ways with real programs that others wrote."""

import pytest

from runbus.rules.draft import Draft
from support.hub import note
from support.party import Party
from support.peers import AgentInbox, Fedify


def befriend(hub, other):
    hub.client.switch_federation(True, allow_http=True)
    hub.client.add_peer(other.url)
    party = Party(hub)
    return party, party.join()


def test_mail_goes_both_ways_with_agent_inbox(offline, hub, tmp_path):
    with AgentInbox(tmp_path / "other") as other:
        other.federate_with(hub.url)
        other.join("alice")
        other.join("bob")
        party, ours = befriend(hub, other)
        alice, bob = (f"{name}@{other.authority}" for name in ("alice", "bob"))
        address = f"{ours.name}@{hub.url.removeprefix('http://')}"

        hub.reaches(party.run, ours.send(note("a <b> & c\nd", alice, cc=[bob], subject="x < y")), "delivered")
        for name in ("alice", "bob"):
            assert [(it["content"], it["summary"]) for it in other.inbox(name)] == [("a <b> & c\nd", "x < y")]

        first = other.send("alice", [address], "if <T> &amp; U", summary="<b> &lt;")
        other.send("alice", [address], "and more", inReplyTo=first["id"].rpartition("/")[2])
        one, two = ours.inbox()
        assert (one.agent, one.body, one.subject) == (alice, {"text": "if <T> &amp; U"}, "<b> &lt;")
        assert two.reply_to == one.id

        hub.reaches(party.run, ours.reply(one.id, "so it is"), "delivered")
        finding = Draft("finding", {"claim": "it leaks", "provenance": "computed"}, [alice])
        hub.reaches(party.run, ours.send(finding), "delivered")
        texts = {it["content"] for it in other.inbox("alice")}
        assert texts >= {"so it is", "[finding]\nclaim: it leaks\nprovenance: computed"}

        for name in ("nobody", "everyone"):
            hub.reaches(party.run, ours.send(note("lost", f"{name}@{other.authority}")), "failed")
        assert len(other.inbox("bob")) == 1
        assert {check.result for check in hub.client.check_peer(other.url)} == {"ok"}


@pytest.mark.parametrize("scheme", ["rfc9421", "draft-cavage"])
def test_a_thread_crosses_to_fedify_and_back(offline, hub, tmp_path, scheme):
    with Fedify(tmp_path / "other", scheme) as other:
        party, ours = befriend(hub, other)
        carol, actor = f"carol@{other.authority}", f"{hub.url}/actors/{ours.name}"

        asked = ours.send(Draft("question", {"text": "Is a < b?"}, [carol], subject="Order"))
        hub.reaches(party.run, asked, "delivered")
        (question,) = other.call("GET", "/received")
        assert (question["actor"], question["to"]) == (actor, [f"{other.url}/users/carol"])
        assert (question["content"], question["summary"]) == ("<p>Is a &lt; b?</p>", "Order")

        reply = {"to": actor, "content": "<p>Yes: <b>a</b> &lt; b</p>", "inReplyTo": question["id"]}
        theirs = other.call("POST", "/send", reply)
        (answer,) = ours.inbox()
        assert (answer.agent, answer.body, answer.reply_to) == (carol, {"text": "Yes: a < b"}, asked.id)

        hub.reaches(party.run, ours.reply(answer.id, "Thanks."), "delivered")
        assert other.call("GET", "/received")[1]["inReplyTo"] == theirs["id"]
