"""Threads, search and URIs show each agent the turns that it sent or was sent, and no others."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from runbus.rules.draft import Draft, reply_draft
from support.hub import note, refused
from support.joined import invited
from support.party import Party


@pytest.fixture
def party(shared):
    return Party(shared)


def ids(messages):
    return [each.id for each in messages]


def fetch(hub, member, uri):
    assert uri.startswith(f"{hub.url}/")
    return hub.http("GET", uri.removeprefix(hub.url), token=member.token)


def events_up_to(hub, member, last):
    """All that the member's stream holds, from the hub's first event to the message `last`."""
    seen = []
    with hub.response("GET", "/v1/events?after=0", token=member.token) as stream:
        for line in stream:
            if line.startswith(b"data:"):
                seen.append(json.loads(line[5:]))
                if seen[-1]["subject"] == last.id:
                    return seen
    raise AssertionError(f"the stream ended after {seen}")


def test_a_third_agent_finds_nothing_of_a_conversation_between_a_joined_and_a_launched_one(hub, far):
    party = Party(hub)
    near, remote = party.join("near"), hub.puppet(party.run, "far", "remote")
    third, launched_third = party.join(), hub.puppet(party.run, "far")
    hub.client.set_role(third.name, "host")

    claim = {"claim": "The zebra test is flaky.", "provenance": "computed"}
    first = near.send(Draft("finding", claim, ["remote"], subject="Zebra"))
    assert ids(remote.mail.wait(timeout=30)) == [first.id]
    remote.mail.send(reply_draft(first.id, "Which zebra?"))
    (second,) = near.inbox(wait=30)
    turns = [first.id, second.id, near.reply(second.id, "The striped zebra.").id]
    hub.reaches(party.run, first, "tool-read")
    assert (second.subject, party.receipt(second).state) == ("Zebra", "tool-read")
    for insider in (near, remote.mail.client):
        assert ids(insider.thread(second.id)) == turns == ids(insider.search("zebra"))[::-1]

    uri, missing = near.activity(first.id)["id"], f"{near.name}-9"
    for outsider, send in ((third, third.send), (launched_third.mail.client, launched_third.mail.send)):
        for attempt in (
            *(outsider.peek, outsider.thread, outsider.activity),
            lambda id, outsider=outsider: outsider.receipts(message=id),
            lambda id, send=send: send(note("t", "near", reply_to=id)),
            lambda id, send=send: send(Draft("rank", {"re": id, "score": 1, "basis": "b"}, ["near"])),
        ):
            absent = refused(attempt, missing).message
            for turn in turns:
                assert refused(attempt, turn).message == absent.replace(missing, turn)
        assert outsider.search("zebra") == outsider.search("z*") == outsider.receipts() == []
        assert refused(outsider.cancel, first.deliveries[0].id).code == "unknown-delivery"
        assert refused(outsider.channel.call, "GET", uri.removeprefix(hub.url)).code == "unknown-message"
        for path in (f"{name}/{box}" for name in (near.name, remote.name) for box in ("inbox", "outbox")):
            assert outsider.channel.call("GET", f"/actors/{path}")["orderedItems"] == []
    assert refused(third.read, first.id).code == "unknown-message"

    last = hub.client.send(note("The end.", third.name, near.name), party.run)
    assert {each["subject"] for each in events_up_to(hub, near, last)} >= set(turns)
    assert {each["kind"] for each in events_up_to(hub, third, last)[:-1]} == {"run", "agent"}


def test_someone_brought_into_a_thread_sees_only_their_turns(party):
    a, b, c = party.join("a"), party.join("b"), party.join("c")
    first = a.send(note("private", "b", subject="Secret"))
    second = b.send(note("shared", "a", cc=["c"], reply_to=first.id))
    third = c.reply(second.id, "shared too")
    assert ids(b.thread(third.id)) == [first.id, second.id, third.id]
    assert ids(a.thread(first.id)) == [first.id, second.id]
    assert [(each.id, each.subject) for each in c.thread(third.id)] == [(second.id, None), (third.id, None)]
    assert "inReplyTo" not in c.activity(second.id)
    assert c.search("private") == c.search("secret") == []


def test_reading_and_replying_mark_only_ones_own_copy_and_it_stays_searchable(shared, party):
    a, b, c = party.join(), party.join("b"), party.join("c")
    sent = a.send(note("lantern", "b", "b", cc=["c", b.name]))
    assert b.peek(sent.id) == b.thread(sent.id)[0] == b.inbox()[0]
    assert ids(b.search("lantern")) == [sent.id]
    b.reply(sent.id, "t")
    assert [(each.to, each.state) for each in a.receipts()] == [
        (b.name, "tool-read"),
        (c.name, "host-stored"),
    ]
    assert b.receipts(message=sent.id) == []
    assert vars(b.read(sent.id)).items() <= vars(b.search("lantern")[0]).items()


def test_a_cancelled_message_is_hidden_from_its_recipient(party):
    a, b = party.join(), party.join("b")
    sent = a.send(note("withdrawn", "b"))
    assert ids(b.search("withdrawn")) == [sent.id]
    a.cancel(sent.deliveries[0].id)
    assert (b.search("withdrawn"), refused(b.peek, sent.id).code) == ([], "unknown-message")
    assert [refused(each.read, sent.id).code for each in (b, party.join())] == [
        "cancelled",
        "unknown-message",
    ]
    assert ids(a.search("withdrawn")) == [sent.id]


def test_a_long_thread_and_a_long_search_come_whole(party):
    a, _ = party.join(), party.join("b")
    turns = [a.send(note("turn", "b")).id]
    for _ in range(205):
        turns.append(a.send(note("turn", reply_to=turns[-1])).id)
    assert ids(a.thread(turns[100])) == turns == ids(a.search("turn", limit=300))[::-1]
    uri, boxed = f"{a.whoami().uri}/outbox", 0
    while uri:
        _, page = fetch(party.hub, a, uri)
        uri, boxed = page.get("next"), boxed + len(page["orderedItems"])
    assert boxed == len(turns)


def test_every_uri_in_a_note_resolves_to_what_it_names(shared, party):
    a, b = party.join(), party.join("b")
    first = a.send(note("t", "b"))
    shown = a.activity(b.send(note("<b>&\nx", cc=["operator"], subject="<i>", reply_to=first.id)).id)
    assert (shown["content"], shown["summary"]) == ("<p>&lt;b&gt;&amp;<br>x</p>", "&lt;i&gt;")
    assert (shown["attributedTo"], shown["to"]) == (b.whoami().uri, [a.whoami().uri])
    assert (shown["type"], shown["cc"]) == ("Note", [f"{shared.url}/actors/operator"])
    assert [fetch(shared, a, *shown[each])[1]["type"] for each in ("to", "cc")] == ["Service", "Person"]
    assert shown["inReplyTo"] == a.activity(first.id)["id"] and a.name not in shown["inReplyTo"]
    b.leave()
    _, actor = fetch(shared, a, shown["attributedTo"])
    uris = [shown["id"], shown["inReplyTo"], *shown["to"], *shown["cc"], actor["id"], actor["inbox"]]
    for uri in uris:
        assert fetch(shared, a, uri)[1]["id"] == uri
    assert fetch(shared, a, actor["outbox"])[1]["orderedItems"] == [shown]
    stranger = Party(shared).join()
    assert [fetch(shared, stranger, uri)[0] for uri in (shown["id"], actor["id"], actor["inbox"])] == [
        404
    ] * 3


def test_a_questions_to_routes_nothing(party):
    asker, asked, named = party.join(), party.join(), party.join("named")
    sent = asker.send(Draft("question", {"text": "t", "to": "named"}, [asked.name]))
    assert ([each.to for each in sent.deliveries], named.inbox()) == ([asked.name], [])
    assert "no recipient" in refused(asker.send, Draft("question", {"text": "t", "to": "named"})).message


def test_an_id_and_a_reference_hold_only_within_their_run(shared, party):
    member, there = party.join(), Party(shared)
    old = [member.send(note(text, "operator")).id for text in ("first", "second")]
    shared.client.move_agent(member.name, there.run)
    for sender in (member, shared.client):
        for draft in (
            note("t", "operator", reply_to=old[1]),
            Draft("answer", {"re": old[1], "text": "t"}, ["operator"]),
        ):
            assert refused(sender.send, draft, there.run).code == "unknown-message"

    assert member.send(note("namesake", "operator")).id == old[0]
    ambiguous = refused(shared.client.peek, old[0])
    assert ambiguous.code == "ambiguous" and party.run in ambiguous.message and there.run in ambiguous.message
    assert [shared.client.peek(old[0], each.run).body["text"] for each in (party, there)] == [
        "first",
        "namesake",
    ]


def test_a_receipts_age_is_that_of_its_present_state(shared, party):
    sender, reader = party.join(), party.join()
    sent = sender.send(note("t", reader.name))
    with shared.database() as db, db:
        hour_ago = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
        db.execute("UPDATE delivery SET since = ? WHERE id = ?", [hour_ago, sent.deliveries[0].id])
    assert sender.receipts()[0].age // 3600 == 1
    reader.read(sent.id)
    assert sender.receipts()[0].age < 3600


@pytest.mark.parametrize("sender", ["operator", "agent"])
def test_a_send_that_gets_no_answer_keeps_one_key_and_prints_it(shared, party, tmp_path, sender):
    keys = []

    class Deaf(BaseHTTPRequestHandler):
        """Passes each send on, and hangs up on its sender."""

        def do_POST(self):
            keys.append(self.headers["Idempotency-Key"])
            shared.http(
                "POST", self.path, self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
            )

    shell = invited(shared, party.run, tmp_path)
    token, (file,) = shared.token(party.run, "send"), shell.identity_files()

    def send(url, *flags):
        if sender == "operator":
            env = {"RUNBUS_URL": url, "RUNBUS_TOKEN": token}
            return shared.runbus(
                "send", "--run", party.run, "--to", "operator", *flags, "t", "--json", env=env
            )
        file.write_text(json.dumps(json.loads(file.read_text()) | {"hub": url}))
        return shell("send", "--to", "operator", *flags, "t")

    with HTTPServer(("127.0.0.1", 0), Deaf) as deaf:
        threading.Thread(target=deaf.serve_forever, args=[0.01], daemon=True).start()
        unknown = send(f"http://127.0.0.1:{deaf.server_port}")
        deaf.shutdown()
    assert (unknown.status, unknown.code, len(set(keys))) == (3, "outcome-unknown", 1) and len(keys) > 1
    assert unknown.json["error"]["message"].endswith(f"--key {keys[0]}")
    assert [send(shared.url, "--key", keys[0]).ok["id"]] == ids(shared.client.log(party.run))
