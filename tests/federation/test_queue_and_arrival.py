"""How long mail for a peer waits, and how mail from one comes in."""

import re
import time
from datetime import datetime, timedelta
from itertools import pairwise

from federation.stand_in import StandIn

from support.hub import note
from support.party import Party
from support.waiting import until


def test_retries_back_off_and_end_after_ten_minutes(party, ours, peer):
    times = []
    peer.answer = lambda _: times.append(time.monotonic()) or (500,)
    sent = ours.send(note("hi", peer.carol))
    until(lambda: len(times) >= 4)
    # Only the least pauses are checked, so a slow machine cannot fail this.
    assert all(b - a > least for (a, b), least in zip(pairwise(times), (0.25, 0.5, 1), strict=False))
    receipt = party.receipt(sent)
    end = datetime.fromisoformat(re.search(r"retries end at (\S*\d)", receipt.detail)[1])
    assert round((end - datetime.fromisoformat(ours.peek(sent.id).ts)) / timedelta(minutes=1)) == 10
    assert receipt.state == "queued" and "restart" in receipt.detail


def test_remote_mail_wakes_nobody_even_in_a_waking_run(home, peer):
    party = Party(home, wake=True)
    sleeper = party.wakeable()
    assert peer.post(home, sleeper.name, peer.create(**{"runbus:mode": "direct"})) == 202
    assert [each.direct for each in home.client.receipts(party.run)] == [False]
    assert (sleeper.due().next, [each.run for each in sleeper.inbox()]) == (None, [party.run])


def test_one_id_in_two_runs_gives_unrelated_uris(home, party, ours, peer):
    first = ours.send(note("hi", peer.carol))
    home.reaches(party.run, first, "delivered")
    home.client.move_agent(ours.name, Party(home).run)
    assert ours.send(note("hi", peer.carol)).id == first.id
    until(lambda: len(peer.posts) == 2)
    uris = [each["id"] for post in peer.posts for each in (post.json, post.json["object"])]
    assert len(set(uris)) == 4 and all(
        re.search("[0-9a-f]{20}", uri) and ours.name not in uri for uri in uris
    )


def test_a_full_hub_answers_503_and_mail_queued_for_a_peer_holds_a_backup(hub, tmp_path):
    hub.restart("[limits]\nmessages = 1").client.switch_federation(True, allow_http=True)
    party = Party(hub)
    ours = party.join()
    with StandIn() as peer:
        hub.client.add_peer(peer.url)
        peer.answer = lambda _: (503, None, {"Retry-After": "300"})
        sent = ours.send(note("hi", peer.carol))
        assert peer.post(hub, ours.name) == 503
        hub.kill()
    backup = hub.runbus("backup", "--output", tmp_path / "backup", "--json")
    assert backup.code == "hub-busy" and sent.id in backup.out
