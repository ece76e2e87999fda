"""Tokens, scopes and the audit log."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from runbus.client import Client
from runbus.client.home import socket_path
from runbus.rules.requests import NewLaunch, NewNode, NewToken
from support.hub import note, refused
from support.party import Party


@pytest.fixture
def holder(shared):
    """Makes a client that carries a token."""
    with ExitStack() as clients:

        def make(token, address=None):
            client = Client(address or shared.url, token)
            clients.enter_context(closing(client.http))
            return client

        yield make


def test_tcp_needs_a_token_except_for_health_and_the_schema(shared):
    assert shared.url.startswith("http://127.0.0.1:")
    assert shared.http("GET", "/health") == (200, {"status": "ok"})
    assert shared.http("GET", "/schema/openapi.json")[0] == 200
    token = shared.token("ada")
    for headers in ({}, *({"Authorization": each} for each in ("Bearer", "Bearer é", f"Basic {token}"))):
        with shared.response("GET", "/v1/status", headers=headers | {"Cookie": f"token={token}"}) as response:
            assert (response.status, response.getheader("WWW-Authenticate")) == (401, "Bearer")


def test_each_scope_allows_its_own_work_and_no_other(shared, room, holder):
    work = {
        "send": lambda client: client.send(note("t", "operator"), room),
        "launch": lambda client: client.launch(room, NewLaunch("local", ["true"], headless=True)),
        "admin": lambda client: client.tokens(),
    }
    for scopes in ([], ["send"], ["launch"], ["admin"]):
        client = holder(shared.token(room, *scopes))
        assert client.whoami().scopes == (scopes or ["observe"])
        assert len(client.log(room)) == shared.client.run(room).messages
        for needed, action in work.items():
            if {needed, "admin"} & set(scopes):
                assert action(client)
            else:
                assert f"`{needed}` scope" in refused(action, client).message
    assert [each.id for each in shared.client.log(room)] == [f"{room}-1", f"{room}-2"]


def test_a_token_on_the_owners_socket_has_only_its_own_authority(shared, holder):
    socket = socket_path(str(shared.state))
    assert refused(holder(shared.token("ada"), socket).create_run, "never").code == "forbidden"
    assert refused(holder("runbus_unknown", socket).status).code == "unauthenticated"
    # Not even an admin token in the owner's name is the owner.
    admin = holder(shared.token("operator", "admin"), socket)
    assert "Only the owner" in refused(admin.add_node, NewNode("-", "")).message
    assert "Only the owner" in refused(admin.shutdown).message
    assert (
        refused(holder(shared.token("ada", "admin")).create_token, NewToken("operator")).code == "forbidden"
    )


def test_revoking_a_token_ends_its_calls_and_leaves_the_operators_others(shared, room, holder):
    doomed, kept = (shared.client.create_token(NewToken(room, ["send"])) for _ in range(2))
    with shared.response("GET", "/v1/events", token=doomed.token) as stream, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(holder(doomed.token).inbox, wait=60)
        shared.client.revoke_token(doomed.id)
        assert waiting.exception(30).code == "unauthenticated"
        shared.client.send(note("after the revocation", room), room)
        assert b"after the revocation" not in stream.read()
    assert len(holder(kept.token).inbox()) == 1
    listed = {
        each.id: (bool(each.revoked), each.token) for each in shared.client.tokens() if each.name == room
    }
    assert listed == {doomed.id: (True, None), kept.id: (False, None)}


def test_a_wait_for_a_departure_tells_a_revoked_token_nothing(shared):
    party = Party(shared)
    member, headers = party.join(), {"Authorization": f"Bearer {shared.token(party.run)}"}
    with closing(HTTPConnection(shared.url.removeprefix("http://"), timeout=30)) as waiting:
        waiting.request("GET", f"/v1/runs/{party.run}/departures/{member.name}?wait=60", headers=headers)
        assert shared.http("GET", "/health")[0] == 200  # by now the hub holds the wait
        shared.client.revoke_token(party.run)
        member.leave()
        assert waiting.getresponse().status == 401


def test_observing_consumes_nothing_and_reading_marks_only_the_readers_copy(shared, room, holder):
    reader, onlooker = holder(shared.token(room, "send")), holder(shared.token("ada"))
    sent = shared.client.send(note("t", room, "operator"), room)
    assert reader.inbox() == [reader.peek(sent.id, room)] and onlooker.read(sent.id, room).body == {
        "text": "t"
    }
    assert reader.unread() == 1
    assert reader.read(sent.id) == reader.read(sent.id, room)
    assert (reader.unread(), reader.inbox()) == (0, [])
    assert shared.states(room) == {(sent.id, room): "tool-read", (sent.id, "operator"): "host-stored"}


def test_the_audit_log_holds_what_an_operator_did_and_nothing_that_was_refused(shared, room, holder):
    token = shared.client.create_token(NewToken(room, ["admin"]))
    client = holder(token.token)
    run = client.create_run(f"{room}-2").id
    refused(client.create_run, f"{room}-2")
    agent = client.launch(run, NewLaunch("local", ["true"], headless=True)).name
    delivery = client.cancel(client.send(note("t", "operator"), run).deliveries[0].id).id
    shared.becomes(agent, "exited")
    for action in (client.regrant, client.resume_agent, client.stop_agent):
        action(agent)
    client.close_run(run)
    client.revoke_token(token.id)

    entries = [each for each in shared.client.audit() if each.operator == room]
    assert {each.credential for each in entries} == {token.id}
    assert [(each.action, each.target) for each in entries] == [
        ("run.create", run),
        ("agent.launch", agent),
        ("delivery.cancel", str(delivery)),
        *((f"agent.{verb}", agent) for verb in ("regrant", "resume", "stop")),
        ("run.close", run),
        ("token.revoke", token.id),
    ]


def test_a_client_sends_no_token_over_plain_http_beyond_loopback():
    assert refused(Client, "http://hub.invalid:7411", "runbus_secret").code == "insecure"
