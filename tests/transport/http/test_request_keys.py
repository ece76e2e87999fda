"""Every write is keyed, or safe to repeat."""

import json
import secrets
import sys
from contextlib import closing

import pytest

from runbus.client import Client, teams
from runbus.rules.joining import NewInvite
from runbus.rules.requests import NewLaunch, NewToken
from runbus.rules.wakes import Binding
from runbus.transport.http.app import make_app
from support.hub import note, refused
from support.lossy import LossyLink
from support.party import Party
from support.sshd import Sshd
from support.waiting import until

# The writes that take no request key, and why each needs none.
SAFE = {
    "DELETE /v1/session": "it ends the token that a repeat would need",
    "POST /actors/{name}/inbox": "an activity is stored once, by its id",
    "POST /mcp": "it only calls the other routes",
    "POST /v1/deliveries/{delivery}/cancel": "a cancelled copy stays cancelled",
    "POST /v1/doctor": "it changes nothing",
    "POST /v1/doctor/engine": "it leaves nothing behind",
    "POST /v1/inbox/read": "it marks no further than the message that it names",
    "POST /v1/messages/{message}/read": "a read copy stays read",
    "POST /v1/peers/check": "it changes nothing",
    "POST /v1/rejections/seen": "a refusal that was seen stays seen",
    "POST /v1/runs/{run}/batches": "each message has a key of its own",
    "POST /v1/runs/{run}/commits": "a commit that the hub keeps stays kept",
    "POST /v1/runs/{run}/commits/pack": "it changes nothing",
    "POST /v1/runs/{run}/pack": "it changes nothing",
    "PUT /v1/runs/{run}/commands": "it states the settings, and a repeat changes nothing",
    "PUT /v1/runs/{run}/copied": "it states the files' content, again and again",
    "POST /v1/runs/{run}/push": "a commit that the run has is not taken again",
    "POST /v1/runs/{run}/landings/{landing}/cancel": "a cancelled landing stays cancelled",
    "POST /v1/runs/{run}/landings/{landing}/seen": "an outcome that was seen stays seen",
    "POST /v1/runs/{run}/landings/{landing}/verdict": "only the first counts",
    "POST /v1/teams/plan": "it changes nothing",
    "POST /v1/shutdown": "a controller stops once",
    "POST /v1/signins": "a code that nobody got only expires",
    "POST /v1/adapter/turns": "each report has a key of its own",
    "PUT /v1/adapter": "it states how things are, again and again",
    "PUT /v1/uploads/{sha256}": "bytes that the hub holds already are ignored",
}


def test_every_write_route_takes_a_key_or_is_known_to_be_safe(shared):
    paths = shared.http("GET", "/schema/openapi.json")[1]["paths"]

    def is_keyed(method, path):
        parameters = paths.get(path, {}).get(method.lower(), {}).get("parameters", ())
        return any(each["name"] == "Idempotency-Key" for each in parameters)

    unkeyed = {
        f"{method} {route.path_format}"
        for route in make_app().routes
        for method in route.methods - {"GET", "HEAD", "OPTIONS"}
        if not is_keyed(method, route.path_format)
    }
    assert unkeyed == set(SAFE)


def test_each_keyed_write_is_done_once_and_answers_a_repeat_as_before(hub, tmp_path):
    def twice(method, path, body=None, channel=hub.client.http):
        key = secrets.token_hex(8)
        first, audited = channel.call(method, f"/v1/{path}", body, key=key), hub.client.audit()
        again = channel.call(method, f"/v1/{path}", body, key=key)
        assert hub.client.audit() == audited, path
        if isinstance(first, dict) and "grant" in first:  # an agent is shown as it is by now
            first, again = first["name"], again["name"]
        assert again == first, path
        return first

    party, sure = Party(hub), {"confirm": True, "reason": "flood"}
    twice("POST", "runs", {"name": "other"})
    twice("POST", "runs/other/wakes", {"add": 1})
    twice("POST", "runs/other/caps", {"max_cost": 1})
    twice("DELETE", f"tokens/{twice('POST', 'tokens', {'name': 'ada'})['id']}")
    twice("DELETE", f"invites/{twice('POST', 'invites', {})['id']}")
    twice("POST", "session", {"code": hub.client.sign_in().code})
    twice("PUT", "federation", {"enabled": True, "allow_http": True})
    twice("POST", "federation/url", {"url": hub.url})
    twice("POST", "peers", {"url": "https://peer.example"})
    twice("DELETE", "peers?peer=peer.example")

    member, draft = party.wakeable("lead"), note("wake up", "lead")
    copy = hub.client.confirm(draft, hub.client.preview(draft, party.run)).deliveries[0].id
    twice("POST", f"adapter/deliveries/{copy}", {"session": "s1", "state": "uncertain"}, member.channel)
    twice("PATCH", "profile", {"purpose": "leads"}, member.channel)
    member.bind(Binding("s2", "idle"))
    twice("POST", "agents/lead/rebind")
    twice("POST", "agents/lead/continue")
    twice("POST", "agents/lead/role", {"role": "host"})
    twice("POST", "agents/lead/move", {"run": "other", "cancel_unread": True})
    twice("POST", "leave", {}, member.channel)
    twice("POST", f"agents/{member.name}/revoke")
    twice("POST", f"deliveries/{copy}/write-off", sure)
    twice("POST", f"agents/{member.name}/write-off/mail", sure)
    twice("POST", "runs/other/close")

    with Sshd(tmp_path / "sshd") as sshd:
        node = {"target": sshd.target, "identity": str(sshd.identity), "fingerprint": sshd.fingerprint}
        twice("POST", "nodes", {"name": "far", "node_dir": str(tmp_path), "python": sys.executable, **node})
        twice("POST", "nodes/far/login", {})
        twice("POST", "nodes/far/adopt", {})
        twice("POST", "nodes/far/archives/write-off", sure)
        twice("POST", "nodes/far/lost", sure)
        twice("DELETE", "nodes/far")

    agent = hub.client.launch(party.run, NewLaunch("local", ["true"], headless=True)).name
    hub.becomes(agent, "exited")
    for verb in ("resume", "restart", "park", "regrant", "clear-rejects", "stop"):
        twice("POST", f"agents/{agent}/{verb}", {})
    twice("POST", f"agents/{agent}/write-off/spool", sure)
    twice("POST", f"runs/{party.run}/finish", {"confirm": True, "successor": party.run})
    twice("POST", "history/archive")
    twice(
        "POST",
        "archives/closed",
        {"output": str(hub.folder / "closed"), "confirm": True, "before": "2000-01-01"},
    )
    twice("POST", "snapshots", {"output": str(tmp_path / "snapshot")})


def test_a_client_whose_answers_are_lost_adds_wakes_once_and_gets_its_token(shared, room):
    budget = shared.client.run(room).wakes.budget
    with LossyLink(shared) as link, closing((client := Client(link.url, shared.token(room, "admin"))).http):
        link.to_lose = 2
        assert client.change_wakes(room, add=100).wakes.budget == budget + 100
        link.to_lose = 2
        made = client.create_token(NewToken("lossy"))
        assert [each.id for each in client.tokens() if each.name == "lossy"] == [made.id]
        assert shared.http("GET", "/v1/me", token=made.token)[1]["name"] == "lossy"
        link.to_lose = 99
        unknown = refused(client.change_wakes, room, add=1)
        assert "safe to repeat" in refused(teams.down, client, room).message
    assert unknown.code == "outcome-unknown" and "--key" not in unknown.message
    assert shared.client.run(room).wakes.budget == budget + 101


def test_a_key_is_its_callers_own_and_fits_one_request(shared, room):
    path, budget = f"/v1/runs/{room}/wakes", shared.client.run(room).wakes.budget
    call, token = shared.client.http.call, shared.token(room, "send")
    assert refused(call, "POST", path, {"add": -1}, key=room).code == "invalid"  # which uses no key up
    call("POST", path, {"add": 1}, key=room)
    assert refused(call, "POST", path, {"add": 2}, key=room).code == "key-reused"
    assert refused(call, "POST", "/v1/tokens", {"name": "ada"}, key=room).code == "key-reused"
    for headers in ({"Idempotency-Key": room}, {}, {}):
        assert shared.http("POST", path, '{"add": 1}', headers, token)[0] == 200
    assert shared.client.run(room).wakes.budget == budget + 4


def test_results_outlast_a_crash_but_their_secrets_are_never_stored(hub, run):
    call = hub.client.http.call
    wakes = call("POST", f"/v1/runs/{run}/wakes", {"add": 1}, key="wakes")
    token = call("POST", "/v1/tokens", NewToken("ada"), key="token")
    invite = call("POST", "/v1/invites", NewInvite(run), key="invite")
    code = hub.client.sign_in().code
    session = call("POST", "/v1/session", {"code": code}, key="session")
    hub.restart()
    stored = b"".join(file.read_bytes() for file in hub.state.glob("runbus.db*"))
    assert not any(
        each.encode() in stored for each in (token["token"], invite["invite"], session["token"], code)
    )
    assert call("POST", f"/v1/runs/{run}/wakes", {"add": 1}, key="wakes") == wakes
    gone = refused(call, "POST", "/v1/tokens", NewToken("ada"), key="token")
    assert gone.code == "secret-gone" and token["id"] in gone.message and len(hub.client.tokens()) == 2


def test_a_repeated_stop_spares_the_labels_next_holder(shared, room):
    first = shared.puppet(room, label=room)
    stop = ("POST", f"/v1/agents/{room}/stop", {})
    shared.client.http.call(*stop, key=room)
    second = shared.puppet(room, label=room)
    assert shared.client.http.call(*stop, key=room)["name"] == first.name
    assert shared.client.agent(second.name).state == "ready"


@pytest.mark.parametrize("key", ["k", None])
def test_a_launched_agents_request_that_its_node_repeats_is_done_once(shared, room, key):
    agent = shared.puppet(room)

    def ask(id, purpose, key=None):
        call = {"id": id, "method": "PATCH", "path": "/v1/profile", "body": {"purpose": purpose}, "key": key}
        answer = agent.spool / "answers" / f"{id}.json"
        (agent.spool / "tmp" / id).write_text(json.dumps(call))
        (agent.spool / "tmp" / id).rename(agent.spool / "requests" / f"{id}.json")
        until(answer.exists)
        answer.unlink()

    ask("a" * 24, "first", key)
    ask("b" * 24, "second")
    ask("a" * 24, "first", key)
    assert shared.client.agent(agent.name).profile.purpose == "second"
