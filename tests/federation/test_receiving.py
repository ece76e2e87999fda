"""What an inbox takes, and what it refuses."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from federation.stand_in import SCHEMES, StandIn, new_key

from runbus.rules.link.inventory import key_hash
from support.hub import note
from support.party import Party


def key_fetches(peer):
    return sum(each.path == "/users/carol" for each in peer.seen)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_replay_is_accepted_and_stored_once_for_each_recipient(home, party, ours, peer, scheme):
    other, activity = party.wakeable(), peer.create("<p>hi</p>", summary="a &amp; b")
    with ThreadPoolExecutor(6) as pool:
        names = [ours.name, other.name] * 3
        assert set(pool.map(lambda name: peer.post(home, name, activity, scheme), names)) == {202}
    for member in (ours, other):
        assert [(it.agent, it.body, it.subject) for it in member.inbox()] == [
            (peer.carol, {"text": "hi"}, "a & b")
        ]
    assert not any(each.direct for each in home.client.receipts(party.run))
    assert key_fetches(peer) == 1


def test_one_actor_cannot_use_up_the_activity_id_of_another(home, ours, peer):
    real = peer.create("from carol")
    squatter = peer.create("from dave", name="dave") | {"id": real["id"]}
    assert peer.post(home, ours.name, squatter, key_id=f"{peer.uri('dave')}#key") == 202
    assert [peer.post(home, ours.name, real) for _ in range(2)] == [202, 202]
    assert [it.body["text"] for it in ours.inbox()] == ["from dave", "from carol"]


def test_a_retry_of_what_format_1_stored_is_not_stored_again(home, ours, peer):
    activity = peer.create()
    assert peer.post(home, ours.name, activity) == 202
    key = key_hash(sha256(f"{ours.name} {activity['id']}".encode()).hexdigest())
    with home.database() as db, db:
        update = "UPDATE request SET key = ? WHERE sender = ? AND message = ?"
        assert db.execute(update, [key, f"peer:{peer.url}", ours.inbox()[0].position]).rowcount == 1
    assert peer.post(home, ours.name, activity) == 202
    assert len(ours.inbox()) == 1


def test_a_signature_that_a_proxy_added_is_passed_over(home, ours, peer, stranger):
    path, body = f"/actors/{ours.name}/inbox", json.dumps(peer.create()).encode()
    own, added = (each.sign(home.url + path, body, "rfc9421") for each in (peer, stranger))
    both = {name: f"{own[name]}, proxy-{added[name]}" for name in ("signature", "signature-input")}
    assert home.http("POST", path, body, own | both)[0] == 202


@pytest.mark.parametrize("scheme", [*SCHEMES, "hs2019"])
def test_an_unsigned_altered_or_stale_request_is_refused(home, party, ours, peer, scheme):
    path, body = f"/actors/{ours.name}/inbox", json.dumps(peer.create()).encode()

    def status(headers, sent=body):
        return home.http("POST", path, sent, headers)[0]

    def signed(url=home.url + path, **options):
        return peer.sign(url, body, scheme, **options)

    altered = body.replace(b"hello", b"hallo")
    digests = {
        name: value for name, value in peer.sign(home.url, altered, scheme).items() if "digest" in name
    }
    refusals = {
        "unsigned": status({}),
        "garbled": status(signed() | {"signature": f'keyId="{peer.uri()}#key",signature="\xff"'}),
        "body": status(signed(), altered),
        "body and digest": status(signed() | digests, altered),
        "old": status(signed(age=400)),
        "early": status(signed(age=-400)),
        "another key": status(signed(key=new_key())),
        "another inbox": status(signed(f"{home.url}/actors/operator/inbox")),
        "another hub": status(signed(f"http://localhost:1{path}") | {"Host": "localhost:1"}),
        **{part: status(signed(without=part)) for part in ("target", "date", "digest")},
    }
    assert refusals == dict.fromkeys(refusals, 401)
    assert ours.inbox() == [] and key_fetches(peer) <= 2
    assert status(signed()) == 202


def test_a_key_speaks_only_for_its_owner(home, ours, peer, stranger):
    assert peer.post(home, ours.name, peer.create(name="dave")) == 403
    assert peer.post(home, ours.name, stranger.create()) == 403
    assert peer.post(home, ours.name, peer.create(attributedTo=peer.uri("dave"))) == 403

    # Files that a user of the peer might upload.
    forged, upload = peer.actor("dave"), f"{peer.url}/upload"
    key = forged["publicKey"] | {"id": upload}
    for actor, page in [
        (peer.uri("dave"), key),
        (peer.uri("dave"), forged | {"publicKey": key}),
        (upload, forged | {"id": upload, "publicKey": key | {"owner": upload}}),
        (stranger.uri(), key | {"owner": stranger.uri()}),
    ]:
        peer.pages["/upload"] = 200, page
        assert peer.post(home, ours.name, peer.create() | {"actor": actor}, key_id=upload) == 401
    assert ours.inbox() == []


def test_a_key_may_have_a_document_of_its_own(home, ours, peer):
    key = peer.actor()["publicKey"] | {"id": f"{peer.url}/key"}
    peer.pages = {"/key": (200, key), "/users/carol": (200, peer.actor() | {"publicKey": [key]})}
    assert peer.post(home, ours.name, key_id=key["id"]) == 202


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_host_that_is_no_peer_is_refused_and_never_asked(home, ours, peer, stranger, scheme):
    path, body = f"/actors/{ours.name}/inbox", json.dumps(stranger.create()).encode()
    status, answer = home.http("POST", path, body, stranger.sign(home.url + path, body, scheme))
    assert (status, answer["error"]["code"]) == (403, "not-a-peer") and peer.authority not in str(answer)
    for key_id in (f"http://{peer.authority}@{stranger.authority}/k", f"https://{peer.authority}/k", "k"):
        assert peer.post(home, ours.name, None, scheme, key_id=key_id) == 403
    peer.pages["/users/carol"] = 302, None, {"Location": stranger.uri()}
    assert peer.post(home, ours.name, None, scheme) == 401
    assert ours.inbox() == []


def test_a_new_key_is_fetched_once_and_a_key_that_cannot_be_fetched_is_for_later(home, ours, peer):
    peer.pages["/users/carol"] = (500,)
    assert peer.post(home, ours.name) == 503
    peer.pages.clear()
    assert peer.post(home, ours.name) == 202
    old, peer.key = peer.key, new_key()
    assert [peer.post(home, ours.name, key=key) for key in (peer.key, old, old)] == [202, 401, 401]
    assert key_fetches(peer) == 3


def test_a_forged_request_costs_the_peer_no_key_that_is_known(home, ours, peer):
    assert peer.post(home, ours.name) == 202
    peer.pages["/users/carol"] = (500,)
    assert [peer.post(home, ours.name, key=key) for key in (new_key(), peer.key)] == [503, 202]


def test_forged_requests_use_up_only_the_look_ups_of_their_own_source(hub):
    hub.restart("[server]\nbehind_proxy = true").client.switch_federation(True, allow_http=True)
    with StandIn() as peer:
        hub.client.add_peer(peer.url)

        def forge(number):
            source = f"192.0.2.{number % 256}, 2001:db8::{number}"  # the first is the forger's own word
            return peer.post(hub, "operator", key_id=f"{peer.url}/{number}", source=source)

        assert 429 in map(forge, range(2000))
        assert peer.post(hub, "operator", source="2001:db8:1::1") == 202


def test_what_is_not_mail_for_someone_here_is_refused(home, party, ours, peer):
    gone = party.join()
    gone.leave()
    assert [peer.post(home, name) for name in ("nobody", "scout", gone.name)] == [422] * 3
    for status, activity in [
        (422, peer.create() | {"type": "Follow"}),
        (422, peer.create() | {"object": f"{peer.url}/notes/1"}),
        (400, peer.create() | {"id": "\ud800"}),
        (400, peer.create("<p> </p>")),
        (400, peer.create({"a": 1})),
        (400, peer.create("a\0b", mediaType="text/plain")),
        (400, peer.create(summary="\ud800")),
        (400, peer.create(**{"runbus:type": "finding", "runbus:body": {"claim": 1}})),
        (413, peer.create("x" * 9000)),
        (413, peer.create(padding="x" * 140_000)),
    ]:
        assert peer.post(home, ours.name, activity) == status, str(activity)[:300]
    assert ours.inbox() == []


def test_a_reference_holds_only_between_those_who_saw_the_message(home, party, ours, peer):
    asked, private = ours.send(note("to carol", peer.carol)), ours.send(note("to us", "operator"))
    asked_uri, private_uri = (ours.activity(each.id)["id"] for each in (asked, private))
    for name, uri in [("carol", asked_uri), ("carol", private_uri), ("dave", asked_uri)]:
        fields = {"runbus:type": "answer", "runbus:body": {"text": "yes", "re": private.id}, "runbus:re": uri}
        activity = peer.create(name=name, inReplyTo=uri, **fields)
        assert peer.post(home, ours.name, activity, key_id=f"{peer.uri(name)}#key") == 202
    assert [(it.type, it.body, it.reply_to) for it in ours.inbox()] == [
        ("answer", {"text": "yes", "re": asked.id}, asked.id),
        *[("note", {"text": "yes"}, None)] * 2,
    ]


def test_an_operator_gets_an_answer_in_its_threads_run_and_other_mail_in_general(home, party, peer):
    asked = home.client.send(note("well?", peer.carol), party.run)
    assert (
        peer.post(
            home, "operator", peer.create("so", inReplyTo=home.client.activity(asked.id, party.run)["id"])
        )
        == 202
    )
    assert peer.post(home, "operator", peer.create("news")) == 202
    assert [(it.body["text"], it.run) for it in home.client.inbox(sender=peer.carol)] == [
        ("so", party.run),
        ("news", "general"),
    ]


def test_a_peer_is_held_to_its_share_and_its_rate(hub):
    hub.restart("[limits]\nunresolved = 8\n[federation]\nrate = 5")
    hub.client.switch_federation(True, allow_http=True)
    party = Party(hub)
    ours = party.join()
    with StandIn() as peer, StandIn() as other:
        hub.client.add_peer(peer.url)
        hub.client.add_peer(other.url)
        # Requests that the peer did not sign use up nothing of its rate.
        assert {peer.post(hub, ours.name, without="digest") for _ in range(10)} == {401}
        first = peer.create()
        assert [peer.post(hub, ours.name, each) for each in (first, None, None, first)] == [
            202,
            202,
            503,
            202,
        ]
        assert other.post(hub, ours.name) == 202
        party.join().send(note("there is room", ours.name))
        ours.read(ours.inbox()[0].id)
        assert peer.post(hub, ours.name) == 202
        assert 429 in (peer.post(hub, ours.name, first) for _ in range(500))
        assert other.post(hub, ours.name) == 202


def test_a_peer_cannot_fill_a_recipient_against_local_mail(hub):
    hub.restart("[limits]\nunresolved = 16\nunresolved_per_recipient = 4")  # the default ratio
    hub.client.switch_federation(True, allow_http=True)
    party = Party(hub)
    ours = party.join()
    with StandIn() as peer:
        hub.client.add_peer(peer.url)
        assert [peer.post(hub, ours.name) for _ in range(4)] == [202, 202, 503, 503]
        assert party.join().send(note("there is room", ours.name)).deliveries[0].state == "host-stored"


def test_the_public_documents_tell_of_no_run_label_or_profile(home, party):
    ours = party.join("scout")
    address = f"acct:{ours.name}@{home.url.removeprefix('http://')}"
    finger = home.http("GET", f"/.well-known/webfinger?resource={address}")[1]
    actor = home.http("GET", finger["links"][0]["href"].removeprefix(home.url))[1]
    assert finger["subject"] == address and actor["publicKey"]["owner"] == actor["id"]
    assert set(actor) == {"@context", "id", "type", "preferredUsername", "inbox", "outbox", "publicKey"}
    info = home.http(
        "GET", home.http("GET", "/.well-known/nodeinfo")[1]["links"][0]["href"].removeprefix(home.url)
    )
    assert info[1]["software"]["name"] == "runbus" and info[1]["usage"] == {"users": {}}
    for path in ("/actors/scout", f"/.well-known/webfinger?resource=acct:{ours.name}@localhost:1"):
        assert home.http("GET", path)[0] == 404
    for path in (f"/actors/{ours.name}/inbox", f"/actors/{ours.name}/outbox"):
        assert home.http("GET", path)[0] == 401
    assert home.http("GET", f"/actors/{ours.name}", token="wrong")[0] == 401
