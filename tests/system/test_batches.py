"""Many sends in one request."""

from runbus.client import Client
from runbus.client.http import HttpChannel
from runbus.client.joined import JoinedClient, join
from runbus.rules.batch import Keyed
from runbus.rules.draft import Draft
from runbus.rules.joining import Join, NewInvite
from support.hub import note, refused


def test_each_message_has_its_own_result_and_a_refusal_leaves_no_gap(shared, room):
    drafts = [
        note("one", "operator"),
        note("two", "nobody"),
        note("x" * 9000, "operator"),
        note("3", "operator"),
    ]
    batch = [Keyed(f"{room}-{number}", draft) for number, draft in enumerate(drafts)]
    first = shared.client.send_batch(room, batch)
    assert [each.sent.id if each.sent else each.error.code for each in first] == [
        "operator-1",
        "unknown-recipient",
        "too-large",
        "operator-2",
    ]
    assert shared.client.send_batch(room, batch) == first
    assert shared.client.send(drafts[0], room, key=batch[0].key) == first[0].sent
    assert [message.body["text"] for message in shared.client.log(room)] == ["one", "3"]


def test_a_message_may_repeat_or_answer_an_earlier_one_of_its_batch(shared, room):
    ask, answer = note("ask", "operator"), Draft("answer", {"re": "operator-1", "text": "yes"}, ["operator"])
    batch = [Keyed(room, ask), Keyed(room, ask), Keyed(room, answer), Keyed(f"{room}-answer", answer)]
    outcomes = shared.client.send_batch(room, batch)
    found = [each.sent.id if each.sent else each.error.code for each in outcomes]
    assert found == ["operator-1", "operator-1", "key-reused", "operator-2"]


def test_a_full_batch_of_the_largest_bodies_fits_and_one_more_does_not(shared, room):
    batch = [Keyed(f"{room}-{number}", note("x" * 8000, "operator")) for number in range(65)]
    assert "1 to 64" in refused(shared.client.send_batch, room, batch).message
    assert all(each.sent for each in shared.client.send_batch(room, batch[:64]))


def test_a_closed_run_still_answers_for_its_keys(shared, room):
    old, new = (Keyed(f"{room}-{key}", note("hello", "operator")) for key in ("old", "new"))
    (first,) = shared.client.send_batch(room, [old])
    shared.client.finish(room)
    again, late = shared.client.send_batch(room, [old, new])
    assert (again, late.error.code) == (first, "run-closed")


def test_a_repeat_after_a_move_or_a_leave_gets_its_first_result(shared, room):
    me = join(HttpChannel(shared.url), Join(shared.client.invite(NewInvite(room)).invite))
    agent, draft = JoinedClient(HttpChannel(shared.url, me.token)), note("once", "operator")
    first = agent.send(draft, key="k")
    shared.client.move_agent(me.name, shared.client.create_run(f"{room}-next").id)
    assert agent.send(draft, key="k") == first
    assert refused(agent.send, note("other", "operator"), key="k").code == "key-reused"
    agent.leave()
    again, new = Client(shared.url, me.token).send_batch("-", [Keyed("k", draft), Keyed("new", draft)])
    assert (again.sent, new.error.code) == (first, "unknown-run")
    shared.client.revoke_agent(me.name)
    assert refused(shared.client.move_agent, me.name, room).code == "agent-gone"
