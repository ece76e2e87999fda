"""What the controller makes of the files in a spool, and of the grant behind them."""

import json
import os
from hashlib import sha256

import pytest

from runbus.node.layout import Spool
from runbus.node.notify_fifo import notify_helper
from runbus.rules.requests import NewToken
from support.hub import note, refused
from support.waiting import until


def item(key, text="hello", **changes):
    return {"key": key, "to": ["operator"], "type": "note", "body": {"text": text}} | changes


def test_an_items_claims_about_its_sender_count_for_nothing(shared, room):
    forger, victim = shared.puppet(room), shared.puppet(room)
    claims = {"from": "operator", "agent": victim.name, "run": "other", "seq": 9, "authority": "admin"}
    forger.drop("0.json", item("k", **claims))
    forger.mail.send(note("honest", "operator"))
    assert [(each.id, each.run) for each in shared.client.log(room)] == [
        (f"{forger.name}-1", room),
        (f"{forger.name}-2", room),
    ]


def test_each_bad_item_is_rejected_with_its_bytes_kept_and_later_mail_moves(shared, room):
    agent, other = shared.puppet(room), shared.puppet(room)
    hidden = shared.client.send(note("private", other.name), room)
    agent.mail.send(note("first", "operator"), "used")
    bad = [
        ("key-reused", item("used", "other content")),
        ("too-large", item("a", "x" * 8192)),
        ("too-large", b" " * 200_000),
        ("unknown-message", item("b", reply_to="nobody-1")),
        ("unknown-message", item("c", type="answer", body={"re": hidden.id, "text": "t"})),
        ("unknown-recipient", item("d", to=["operator", "nobody"])),
        ("unknown-field", item("e", priority="high")),
        ("forbidden", item("f", mode="direct")),
        ("invalid", item("g", "\ud800")),
        ("invalid", item("h", to=["\ud800"])),
        ("invalid", item("i", type="shout")),
        ("invalid", item("j", to=[])),
        ("invalid", item(None)),
        ("invalid", item("k\n")),
        ("invalid", b"[]"),
        ("invalid-json", b""),
        ("invalid-json", b"\xff\xfe\x00garbage"),
        ("invalid-json", b'{"key": "l", "key": "m"}'),
        ("invalid-json", b"[" * 100_000),
        ("invalid-json", b'{"key": ' + b"9" * 5000 + b"}"),
    ]
    files = {f"{number:02}": each for number, (_, each) in enumerate(bad)}
    files = {
        name: each if isinstance(each, bytes) else json.dumps(each).encode() for name, each in files.items()
    }
    for name, content in files.items():
        agent.drop(f"{name}.json", content)
    until(lambda: notify_helper(Spool(str(agent.spool))) and not agent.files("outbox"))

    assert agent.mail.send(note("second", "operator")).sent.id == f"{agent.name}-2"
    assert shared.texts(room) == ["private", "first", "second"]
    shown = sorted((each["id"], each["code"], each["digest"]) for each in agent("rejects").ok)
    assert shown == [
        (name, code, sha256(files[name]).hexdigest()) for name, (code, _) in zip(files, bad, strict=True)
    ]
    for name, content in files.items():
        assert (agent.spool / f"rejected/rejected-{name}.json").read_bytes() == content
    assert [each.id for each in shared.client.agent(agent.name).rejects] == list(files)[-16:]
    assert len(agent.mail.client.receipts()) == 2


def test_an_outbox_entry_that_is_no_file_is_rejected_unread(shared, room, tmp_path):
    agent = shared.puppet(room)
    (tmp_path / "elsewhere").write_text(json.dumps(item("k")))
    (agent.spool / "outbox/0.json").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(agent.spool / "outbox/00.json")
    (agent.spool / "outbox/000.json").mkdir()
    assert agent.mail.send(note("after", "operator")).sent.id == f"{agent.name}-1"
    until(lambda: [each.code for each in agent.mail.rejects()] == ["invalid"] * 3)


def test_a_rejected_key_keeps_its_verdict_after_the_cause_has_gone(shared, room):
    agent = shared.puppet(room)
    first = refused(agent.mail.send, note("early", "latecomer"), "k")
    shared.puppet(room, label="latecomer")
    assert refused(agent.mail.send, note("early", "latecomer"), "k").message == first.message
    assert agent.mail.send(note("early", "latecomer"), "new").sent.id == f"{agent.name}-1"


def test_a_rejected_key_answers_under_a_lapsed_grant_and_fits_no_other_content(shared, room):
    agent = shared.puppet(room, client=shared.operator(room, "launch"))
    first = refused(agent.mail.send, note("astray", "nobody"), "k")
    assert refused(agent.mail.send, note("astray", "operator"), "k").code == "key-reused"
    shared.client.revoke_token(room)
    # In other bytes, so that the key finds the verdict and not the digest.
    agent.drop("again.json", item("k", "astray", to=["nobody"]))
    until(lambda: not agent.files("outbox"))
    assert {each.id: each.message for each in agent.mail.rejects()}["again"] == first.message
    assert shared.texts(room) == []


@pytest.mark.parametrize("lapse", ["expired", "revoked"])
def test_a_lapsed_grant_holds_the_outbox_until_a_regrant(shared, room, lapse):
    launcher = shared.operator(room, "launch")
    agent = shared.puppet(room, client=launcher)
    before = agent.mail.send(note("before", "operator"), "k").sent
    if lapse == "expired":
        launcher.regrant(agent.name, seconds=1)
    else:
        shared.client.revoke_token(room)
        shared.client.create_token(NewToken(room, ["admin"]))  # no other credential stands in
    launcher.http.close()
    until(lambda: shared.client.agent(agent.name).grant.problem)

    assert agent.mail.send(note("before", "operator"), "k").sent == before
    for text in ("one", "two"):
        posted = agent.mail.send(note(text, "operator"))
        assert posted.sent is None and lapse in posted.waiting and "regrant" in posted.waiting
    assert refused(agent.mail.client.agents).code == f"grant-{lapse}"
    assert lapse in shared.client.agent(agent.name).waiting
    assert any(agent.name in each and lapse in each for each in shared.client.status().warnings)
    incoming = shared.client.send(note("in", agent.name), room)
    agent.mail.read(agent.mail.wait(timeout=30)[0].id)
    shared.reaches(room, incoming, "tool-read")
    assert len(agent.files("outbox")) == 2 and agent.mail.rejects() == []

    assert shared.client.regrant(agent.name).grant.by == "operator"
    until(lambda: shared.texts(room) == ["before", "in", "one", "two"])
    until(lambda: not shared.client.agent(agent.name).waiting and not (agent.spool / "waiting").exists())
    entry = shared.client.audit()[-1]
    assert (entry.operator, entry.action, entry.target) == ("operator", "agent.regrant", agent.name)


def test_requests_from_a_spool_have_only_that_agents_authority(shared, room):
    agent, other = shared.puppet(room), shared.puppet(room)
    private = shared.client.send(note("private", other.name), room)
    own = agent.mail.send(note("mine", other.name)).sent
    client = agent.mail.client
    assert [each.name for each in client.agents()] == [agent.name, other.name]
    assert [each.message for each in client.receipts()] == [own.id]
    assert other.mail.client.receipts(message=own.id) == []
    assert refused(client.peek, private.id).code == "unknown-message"
    assert refused(client.cancel, private.deliveries[0].id).code == "unknown-delivery"
    assert refused(client.agents, shared.client.create_run(f"{room}-2").name).code == "unknown-run"
    for method, path in [
        ("GET", "/v1/status"),
        ("GET", "/v1/events"),
        ("GET", "/v1/runs/-/messages"),
        ("POST", "/v1/tokens"),
        ("POST", "/v1/shutdown"),
        ("POST", f"/v1/agents/{other.name}/stop"),
    ]:
        assert refused(client.channel.call, method, path).code == "forbidden", path


@pytest.mark.parametrize(
    "method, path",
    [
        ("BREW", "/v1/me"),
        ("", ""),
        ("GET", "v1/nothing"),
        ("GET", "/v1/%ff%00?%ff=é"),
        ("GET", "/v1/runs/-/receipts?limit=é"),
        ("GET", "/v1/agents/anyone/terminal"),
        ("websocket", "/v1/agents/anyone/terminal"),
        ("GET", "/schema/nothing"),
    ],
)
def test_a_malformed_request_from_a_spool_is_refused(shared, room, method, path):
    agent = shared.puppet(room)
    assert refused(agent.mail.client.channel.call, method, path).code in (
        "unknown-route",
        "wrong-method",
        "invalid",
    )


def test_a_missing_spool_is_shown_on_its_agent_and_holds_up_no_other(shared, room):
    broken, sound = shared.puppet(room), shared.puppet(room)
    aside = broken.spool.rename(broken.spool.with_name("aside"))
    sent = shared.client.send(note("hello", broken.name, sound.name), room)
    until(lambda: "no spool" in (shared.client.agent(broken.name).detail or ""))
    assert [each.id for each in sound.mail.wait(timeout=30)] == [sent.id]

    aside.rename(broken.spool)
    shared.reaches(room, sent, "node-stored")
    assert shared.client.agent(broken.name).detail is None
