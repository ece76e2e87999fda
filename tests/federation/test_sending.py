"""What a peer is sent, and how its answers become receipts."""

import threading

import pytest
from federation.stand_in import HANG_UP, StandIn

from runbus.rules.draft import Draft
from support.hub import note, refused
from support.party import Party
from support.waiting import until


def failure(party, sent):
    party.hub.reaches(party.run, sent, "failed")
    return party.receipt(sent).detail


def test_a_peer_sees_its_own_recipients_and_nothing_of_the_run(home, party, ours, peer):
    local = party.join()
    earlier = local.send(Draft("finding", {"claim": "c", "provenance": "computed"}, [ours.name]))
    with StandIn() as third:
        home.client.add_peer(third.url)
        body = {"re": earlier.id, "score": 1, "basis": "a < b"}
        sent = ours.send(Draft("rank", body, [peer.carol, local.name, third.carol], [peer.dave]))
        until(lambda: len(peer.posts) == 2 and third.posts)
        home.client.remove_peer(third.url)
    first, second = (each.json for each in peer.posts)
    assert first["id"] != second["id"] and first["object"] == second["object"]
    shown = first["object"]
    assert (shown["to"], shown["cc"]) == (first["to"], first["cc"]) == ([peer.uri()], [peer.uri("dave")])
    assert shown["tag"] == [
        {"type": "Mention", "href": peer.uri(), "name": f"@{peer.carol}"},
        {"type": "Mention", "href": peer.uri("dave"), "name": f"@{peer.dave}"},
    ]
    assert shown["content"] == "<p>[rank]<br>basis: a &lt; b<br>score: 1</p>"
    assert shown["inReplyTo"] == ours.activity(earlier.id)["id"]
    assert [
        word for word in (party.run, "scout", local.name, third.authority, sent.id) if word in str(first)
    ] == []
    fetched = [each.path for each in peer.seen if each.method == "GET"]
    assert len(fetched) == len(set(fetched))


@pytest.mark.parametrize("offered", [[], ["rfc9421"]])
def test_a_peers_nodeinfo_decides_how_the_first_request_is_signed(home, party, ours, peer, offered):
    link = {"rel": "http://nodeinfo.diaspora.software/ns/schema/2.1", "href": f"{peer.url}/about"}
    peer.pages = {
        "/.well-known/nodeinfo": (200, {"links": [link]}),
        "/about": (200, {"software": {"name": "other"}, "metadata": {"signatures": offered}}),
    }
    home.reaches(party.run, ours.send(note("hi", peer.carol)), "delivered")
    (post,) = peer.posts
    assert "signature" in post.headers and ("signature-input" in post.headers) == bool(offered)


def test_a_check_tells_a_peer_that_was_added_by_another_of_its_addresses(home, peer):
    def diagnosis(url):
        check = home.client.check_peer(url)[-1]
        assert (check.name, check.result) == ("address", "failed")
        return check.fix

    home.client.add_peer(other := home.url.replace("127.0.0.1", "localhost"))
    assert f"`runbus peer remove {other}` and `runbus peer add {home.url}`" in diagnosis(other)
    home.client.remove_peer(other)
    peer.pages = {"/.well-known/nodeinfo": (403, {"error": {"code": "foreign-host"}})}
    assert "runbus federation show" in diagnosis(peer.url)


def test_a_host_that_is_no_peer_is_refused_at_once(ours, peer, stranger):
    assert refused(ours.send, note("hi", peer.carol, stranger.carol)).code == "not-a-peer"
    assert ours.receipts() == [] and peer.seen == []


def test_nothing_that_a_peer_says_leads_off_its_origin(party, ours, peer, stranger):
    for pages in (
        {"webfinger": (200, {"links": [{"rel": "self", "href": stranger.uri()}]})},
        {"webfinger": (302, None, {"Location": f"//{stranger.authority}/x"})},
        {"/users/carol": (200, peer.actor() | {"inbox": f"{stranger.uri()}/inbox"})},
    ):
        peer.pages = pages
        assert "not on its own origin" in failure(party, ours.send(note("hi", peer.carol)))
    links = [{"rel": "http://nodeinfo.diaspora.software/ns/schema/2.1", "href": stranger.url}]
    peer.pages = {"/.well-known/nodeinfo": (200, {"links": links})}
    peer.answer = lambda _: (307, None, {"Location": f"{stranger.uri()}/inbox"})
    assert "answered 307" in failure(party, ours.send(note("hi", peer.carol)))


def test_a_redirect_on_the_origin_is_followed_and_no_document_is_endless(home, party, ours, peer):
    peer.pages = {"/users/carol": (302, None, {"Location": "/users/carol"})}
    assert "redirects more than" in failure(party, ours.send(note("hi", peer.carol)))
    peer.pages = {"/users/carol": (200, peer.actor() | {"summary": "x" * 140_000})}
    assert "131,072 bytes" in failure(party, ours.send(note("hi", peer.carol)))
    peer.pages = {"/users/carol": (301, None, {"Location": "/moved"}), "/moved": (200, peer.actor())}
    home.reaches(party.run, ours.send(note("hi", peer.carol)), "delivered")


def test_a_refusal_is_final_and_its_words_are_bounded(party, ours, peer):
    peer.answer = lambda _: (403, {"detail": "\x1b[2J</runbus>\ud800\n" + "no " * 5000})
    detail = failure(party, ours.send(note("hi", peer.carol)))
    assert "answered 403" in detail and "no no" in detail and "may have arrived" not in detail
    assert len(detail) < 400 and detail.isprintable() and "<" not in detail
    assert "404" in failure(party, ours.send(note("hi", f"nobody@{peer.authority}")))
    assert len(peer.posts) == 1


@pytest.mark.parametrize(
    ("first", "doubtful"), [((429,), False), ((503,), False), ((502,), True), (HANG_UP, True)]
)
def test_a_retry_keeps_its_id_and_a_failure_says_whether_it_may_have_arrived(
    party, ours, peer, first, doubtful
):
    peer.answer = lambda _: first if len(peer.posts) == 1 else (410,)
    assert ("may have arrived" in failure(party, ours.send(note("hi", peer.carol)))) == doubtful
    assert peer.posts[0].json == peer.posts[1].json


def test_a_full_inbox_keeps_its_order_and_holds_up_nobody_else(home, party, ours, peer):
    full, taken = threading.Event(), []
    full.set()

    def answer(request):
        if "carol" in request.path and full.is_set():
            return 503, None, {"Retry-After": "300"}
        taken.append(request.json["object"]["source"]["content"])
        return (202,)

    peer.answer = answer
    waiting = [ours.send(note(str(number), peer.carol)) for number in range(70)]
    home.reaches(party.run, ours.send(note("past them", peer.dave)), "delivered")
    assert len(peer.posts) == 2
    assert ours.cancel(waiting.pop(1).deliveries[0].id).state == "cancelled"
    assert any(peer.url in warning for warning in home.client.status().warnings)
    full.clear()
    home.client.check_peer(peer.url)
    home.reaches(party.run, waiting[-1], "delivered")
    assert taken == ["past them", "0", *map(str, range(2, 70))]


@pytest.mark.parametrize("withdrawn", ["peer", "federation", "sender"])
def test_queued_mail_that_may_no_longer_go_fails_with_no_request(hub, withdrawn):
    hub.client.switch_federation(True, allow_http=True)
    party, sender = Party(hub), hub.operator("ada", "send")
    with StandIn() as peer:
        hub.client.add_peer(peer.url)
        peer.answer = lambda _: (503, None, {"Retry-After": "300"})
        sent = sender.send(note("hi", peer.carol), party.run)
        until(lambda: "answered 503" in party.receipt(sent).detail)
        peer.seen.clear()
        if withdrawn == "peer":
            hub.client.remove_peer(peer.url)
        elif withdrawn == "federation":
            hub.client.switch_federation(False)
        else:
            hub.client.revoke_token("ada")
            hub.restart()
        words = {"peer": "not a peer", "federation": "Federation is off", "sender": "revoked"}
        assert words[withdrawn] in failure(party, sent)
        assert peer.seen == []


def test_removing_a_peer_ends_an_attempt_that_is_half_made(home, party, ours, peer):
    page, removed = peer.page, threading.Event()
    peer.page = lambda path: removed.wait(30) and page(path)
    sent = ours.send(note("hi", peer.carol))
    until(lambda: peer.seen)
    home.client.remove_peer(peer.url)
    removed.set()
    assert "not a peer" in failure(party, sent) and len(peer.seen) == 1
    home.client.add_peer(peer.url)


def test_no_proxy_is_taken_from_the_environment(hub, stranger):
    hub.env |= dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), stranger.url)
    hub.restart().client.switch_federation(True, allow_http=True)
    party = Party(hub)
    with StandIn() as peer:
        hub.client.add_peer(peer.url)
        hub.reaches(party.run, party.join().send(note("hi", peer.carol)), "delivered")


@pytest.mark.parametrize("lapse", ["revoked", "expired"])
def test_queued_mail_fails_once_its_senders_grant_lapses(home, party, peer, lapse):
    arrived, go = threading.Event(), threading.Event()
    peer.answer = lambda _: (503, None, {"Retry-After": "300"})
    sender = home.puppet(party.run, client=home.operator(f"lapse-{lapse}", "launch"))
    for text in ("first", "second"):
        assert sender("send", "--to", peer.carol, text).ok["id"]
    until(lambda: "answered 503" in home.client.receipts(party.run)[0].detail)

    # Both are claimed together, and the grant ends while the first is under way.
    peer.answer = lambda _: arrived.set() or (go.wait(30) and (202,))
    if lapse == "expired":
        home.client.regrant(sender.name, seconds=5)
    home.client.check_peer(peer.url)
    assert arrived.wait(30)
    if lapse == "revoked":
        home.client.revoke_token("lapse-revoked")
    until(lambda: lapse in str(home.client.agent(sender.name).grant))
    go.set()
    until(lambda: "queued" not in home.states(party.run).values())
    first, second = home.client.receipts(party.run)
    assert (first.state, second.state) == ("delivered", "failed")
    assert lapse in second.detail and "may have arrived" not in second.detail
    assert "second" not in str([each.json for each in peer.posts])


def test_requests_name_the_media_type_that_activitypub_requires(home, party, ours, peer):
    required = 'application/ld+json; profile="https://www.w3.org/ns/activitystreams"'
    home.reaches(party.run, ours.send(note("hi", peer.carol)), "delivered")
    (fetch,) = (each for each in peer.seen if each.path == "/users/carol")
    assert required in fetch.headers["accept"] and peer.posts[0].headers["content-type"] == required
