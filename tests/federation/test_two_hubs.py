"""Two runbus hubs, as their operators and agents use them."""

import json
import threading

import pytest
from federation.stand_in import new_key

from runbus.rules.draft import Draft
from support.hub import Hub, note, refused
from support.party import Party
from support.tls import certify
from support.waiting import until


@pytest.fixture
def far(tmp_path):
    with Hub(tmp_path / "far") as running:
        yield running
    assert "Traceback" not in running.log(), running.log()


def federate(*hubs):
    for hub in hubs:
        hub.client.switch_federation(True, allow_http=hub.url.startswith("http:"))
        for other in set(hubs) - {hub}:
            hub.client.add_peer(other.url)


def at(hub, name="operator"):
    return f"{name}@{hub.url.partition('://')[2]}"


def test_a_launched_and_a_joined_agent_hold_a_typed_thread(hub, far, run, tmp_path):
    federate(hub, far)
    party, asker = Party(far), hub.puppet(run)
    expert, witness = party.join(), party.join()
    party.join().send(note("so that ids differ between the hubs", "operator"))
    text, subject = "Is <b> &amp; safe?\n\n\n  Say.", " <i> &lt; "
    audience = ["--to", at(far, expert.name), "--cc", at(far, witness.name)]
    asked = asker("send", *audience, "--type", "question", "--subject", subject, text).ok["id"]

    (question,) = expert.inbox(sender=at(hub, asker.name), wait=30)
    assert (question.type, question.body, question.subject) == ("question", {"text": text}, subject)
    assert [(it.to, it.cc) for it in witness.inbox(wait=30)] == [([], [witness.name])]
    expert.reply(question.id, "It is.")
    finding = {"claim": "It is escaped.", "provenance": "computed"}
    found = expert.send(Draft("finding", finding, reply_to=question.id))

    assert asker("wait", "--from", at(far, expert.name), "--timeout", "30").ok
    answer, claim = until(lambda: len(mail := asker.mail.inbox()) == 2 and mail)
    assert (answer.body, answer.reply_to) == ({"re": asked, "text": "It is."}, asked)
    assert claim.body == finding | {"id": claim.id}
    assert at(far, expert.name) in asker("read", answer.id).ok["wrapped"]
    rank = {"re": claim.id, "score": 0.5, "basis": "Tried."}
    assert asker("send", "--to", claim.agent, "--type", "rank", "--body", json.dumps(rank)).ok
    assert expert.inbox(wait=30)[0].body == rank | {"re": found.id}
    kinds = ["question", "answer", "finding", "rank"]
    assert (
        [it.type for it in expert.thread(question.id)]
        == [it.type for it in hub.client.thread(asked)]
        == kinds
    )

    hub.kill()
    assert hub.runbus("bus-export", "--run", run, "--output", tmp_path / "out", "--json").ok
    alias = json.loads((tmp_path / "out/messages.jsonl").read_text().splitlines()[1])["agent"]
    assert "@" not in alias
    assert json.loads((tmp_path / "out/run.json").read_text())["remote_senders"] == {alias: claim.agent}


def test_forged_requests_from_a_peers_own_address_hold_up_none_of_its_mail(hub, far, stranger):
    federate(hub, far)
    party, key, done = Party(hub), new_key(), threading.Event()
    senders, answers = [party.join() for _ in range(10)], []

    def forge():
        while not done.is_set():
            key_id = f"{hub.url}/actors/nobody{len(answers)}"
            answers.append(stranger.post(far, "operator", key=key, key_id=key_id))

    forger = threading.Thread(target=forge)
    forger.start()
    try:
        until(lambda: 429 in answers)
        for sender in senders:
            sent = sender.send(note("real", at(far)))
            until(lambda sent=sent: (it := party.receipt(sent)).state != "queued" or "last try" in it.detail)
            assert party.receipt(sent).state == "delivered"
    finally:
        done.set()
        forger.join()
    assert set(answers) == {401, 429}


def test_a_thread_crosses_over_tls_once_the_ca_is_trusted(tmp_path):
    certify(tmp_path)
    tls = f"[server]\ntls_cert = '{tmp_path}/cert.pem'\ntls_key = '{tmp_path}/key.pem'\n"
    trusting = f"{tls}[federation]\nca_file = '{tmp_path}/ca.pem'"
    with Hub(tmp_path / "near", tls) as near, Hub(tmp_path / "far", trusting) as far:
        federate(near, far)
        party = Party(near)
        asked = near.client.send(Draft("question", {"text": "Private?"}, [at(far)]), party.run)
        until(lambda: "CERTIFICATE_VERIFY_FAILED" in party.receipt(asked).detail)
        near.restart(trusting).reaches(party.run, asked, "delivered")
        far.client.reply(far.client.inbox()[0].id, "Yes.")
        assert near.client.inbox(wait=30)[0].body == {"re": asked.id, "text": "Yes."}


def test_mail_for_a_sleeping_peer_outlasts_a_restart_and_arrives_once(hub, far):
    far.client.switch_federation(True, allow_http=True)
    far.client.add_peer(hub.url)
    far.kill()
    federate(hub)
    hub.client.add_peer(far.url)
    party = Party(hub)
    sent = party.join().send(note("wake up", at(far)))
    until(lambda: "cannot be reached" in party.receipt(sent).detail)
    hub.restart()
    assert party.receipt(sent).state == "queued" and "retries end at" in party.receipt(sent).detail
    far.start()
    hub.reaches(party.run, sent, "delivered")
    assert hub.history(sent) == ["queued", "delivered"] and far.texts("general") == ["wake up"]

    far.kill()
    hub.restart("[federation]\nretry_seconds = 1")
    lost = hub.client.send(note("too late", at(far)), party.run)
    hub.reaches(party.run, lost, "failed")
    detail = party.receipt(lost).detail
    assert "within 1 s" in detail and "cannot be reached" in detail and "may have arrived" not in detail


def test_the_commands_set_up_check_and_end_a_peering(hub, far, run):
    def results():
        done = hub.runbus("peer", "check", far.url, "--json")
        return done.status, {check["name"]: check["result"] for check in done.json}

    assert hub.runbus("federation", "enable", "--json").code == "insecure"
    assert "federation enable" in hub.runbus("peer", "add", far.url).err
    assert hub.runbus("peer", "check", far.url, "--json").code == "federation-off"
    assert "Federation is on" in hub.runbus("federation", "enable", "--allow-http").out
    assert [each["origin"] for each in hub.runbus("peer", "list", "--json").ok] == [far.url]
    assert results() == (0, {"connection": "ok", "software": "warning"})
    federate(far)
    assert results() == (1, {"connection": "ok", "software": "ok", "trust": "failed"})
    far.client.add_peer(hub.url)
    assert results() == (0, {"connection": "ok", "software": "ok", "trust": "ok"})
    assert far.client.inbox() == []

    renamed = hub.url.replace("127.0.0.1", "localhost")
    assert hub.runbus("federation", "set-url", renamed, "--json").code == "unconfirmed"
    assert hub.runbus("federation", "set-url", renamed, "--confirm", "--json").ok["public_url"] == renamed
    assert hub.runbus("peer", "remove", far.url, "--json").ok["peers"] == []
    assert not hub.runbus("federation", "disable", "--json").ok["enabled"]
    assert "Federation is off" in hub.runbus("federation", "show").out


def test_while_federation_is_off_it_has_no_routes_key_or_libraries(hub, run, stranger):
    hub.env["PYTHONPROFILEIMPORTTIME"] = "1"
    hub.restart().client.add_peer(stranger.url)
    assert refused(hub.client.send, note("hi", stranger.carol), run).code == "federation-off"
    finger = f"/.well-known/webfinger?resource=acct:{at(hub)}"
    paths = [finger, "/.well-known/nodeinfo", "/nodeinfo/2.1", "/actors/operator"]
    assert [hub.http("GET", path) for path in paths] == [hub.http("GET", "/nothing")] * 4
    assert stranger.post(hub, "operator") == 404
    assert not list(hub.state.glob("*.pem")) and "aiohttp" not in hub.log()
    federate(hub)
    assert [hub.http("GET", path)[0] for path in paths] == [200] * 4
    assert "http_message_signatures" not in hub.log()
    assert stranger.post(hub, "operator", without="date", age=400) == 401
    assert "http_message_signatures" in hub.log()
    hub.client.remove_peer(stranger.url)


def test_the_key_is_private_lasts_and_is_not_in_a_backup(hub, tmp_path):
    def public_key(hub):
        return hub.http("GET", "/actors/operator")[1]["publicKey"]["publicKeyPem"]

    federate(hub)
    (file,), first = hub.state.glob("*.pem"), public_key(hub)
    assert file.stat().st_mode & 0o777 == 0o600 and public_key(hub.restart()) == first
    hub.kill()
    assert hub.runbus("backup", "--output", tmp_path / "backup", "--json").ok
    secret = file.read_bytes().splitlines()[10]
    assert not any(secret in each.read_bytes() for each in (tmp_path / "backup").iterdir())
    for each in hub.state.glob("runbus.db*"):
        each.unlink()
    assert hub.runbus("restore", "--input", tmp_path / "backup", "--json").ok
    assert not hub.start().client.federation().enabled
    federate(hub)
    assert public_key(hub) != first


def test_a_ca_file_that_cannot_be_used_is_named_at_enable(hub):
    hub.restart("[federation]\nca_file = 'missing.pem'")
    assert "missing.pem" in refused(hub.client.switch_federation, True, allow_http=True).message
    assert not hub.client.federation().enabled
