"""Every route, called by every kind of caller."""

import json
import re
from urllib.parse import urlsplit

import pytest
from websockets.sync.client import connect, unix_connect

from runbus.client.http import HttpChannel
from runbus.rules.refusal import Refusal
from support.party import Party

OWNER = {"owner"}
ADMIN = OWNER | {"admin"}
SEND, APPROVE, LAUNCH = ADMIN | {"send"}, ADMIN | {"approve"}, ADMIN | {"launch"}
OPERATORS = SEND | APPROVE | LAUNCH | {"observe"}
JOINED = {"joined", "host"}
AGENTS = JOINED | {"launched"}
ANYONE = OPERATORS | AGENTS | {"nobody"}

TABLE = [
    (ANYONE, "GET /, GET /console/{name}, POST /v1/session"),
    (
        OPERATORS,
        """POST /v1/signins, GET /v1/session, DELETE /v1/session, GET /v1/settings, GET /v1/audit/latest,
        GET /v1/overview, GET /v1/traffic, GET /v1/feed, GET /v1/runs/{run}/summary, GET /v1/runs/{run}/pairs,
        GET /v1/runs/{run}/threads, GET /v1/runs/{run}/threads/{message},
        GET /v1/runs/{run}/boards/{board}, GET /v1/vocabulary, GET /v1/runs/{run}/glance,
        GET /v1/runs/{run}/task-links, GET /v1/runs/{run}/task-links/{task}, GET /v1/runs/{run}/timeline""",
    ),
    (ADMIN, "GET /v1/users"),
    (OPERATORS | AGENTS, "GET /v1/runs/{run}/tasks, GET /v1/tasks/{task}"),
    (SEND | AGENTS, "POST /v1/runs/{run}/tasks, POST /v1/tasks/{task}/release"),
    (SEND | AGENTS, "POST /v1/tasks/{task}/assign, POST /v1/tasks/{task}/cancel"),
    (AGENTS, "POST /v1/runs/{run}/claims, GET /v1/runs/{run}/claims/next"),
    (AGENTS, "POST /v1/tasks/{task}/done, POST /v1/tasks/{task}/fail"),
    (OPERATORS, "GET /v1/runs/{run}/branches, GET /v1/runs/{run}/diff, POST /v1/runs/{run}/pack"),
    (OPERATORS, "GET /v1/runs/{run}/changes, GET /v1/runs/{run}/comparison"),
    (LAUNCH, "PUT /v1/runs/{run}/copied, PUT /v1/runs/{run}/commands, POST /v1/runs/{run}/push"),
    (OPERATORS | AGENTS, "GET /v1/runs/{run}/landings, GET /v1/runs/{run}/landings/{landing}"),
    (LAUNCH | AGENTS, "POST /v1/runs/{run}/landings, POST /v1/runs/{run}/landings/{landing}/seen"),
    (LAUNCH | JOINED, "POST /v1/runs/{run}/landings/{landing}/verdict"),
    (SEND, "POST /v1/runs/{run}/landings/{landing}/cancel"),
    ({"launched"}, "POST /v1/spawns, POST /v1/spawns/{agent}/stop, POST /v1/spawns/{agent}/interrupt"),
    (OPERATORS, "GET /v1/approvals, GET /v1/approvals/{approval}"),
    (APPROVE, "POST /v1/approvals/{approval}/answer"),
    (LAUNCH, "POST /v1/agents/{agent}/interrupt"),
    (OPERATORS, "GET /v1/concerns, GET /v1/notify/targets"),
    (SEND, "POST /v1/concerns/{concern}/dismiss"),
    (OWNER, "POST /v1/notify/targets, DELETE /v1/notify/targets/{target}, POST /v1/notify/test"),
    (ANYONE, "GET /health, GET /schema, GET /schema/{path}, GET /schema/openapi.json, POST /v1/join"),
    (
        ANYONE,
        """GET /actors/{name}, POST /actors/{name}/inbox,
        GET /.well-known/webfinger, GET /.well-known/nodeinfo, GET /nodeinfo/2.1""",
    ),
    (OPERATORS, "GET /v1/federation"),
    (
        ADMIN,
        "PUT /v1/federation, POST /v1/federation/url, POST /v1/peers, DELETE /v1/peers, POST /v1/peers/check",
    ),
    (
        OPERATORS | AGENTS,
        """GET /v1/me, GET /v1/search, GET /v1/runs/{run}/agents, GET /v1/runs/{run}/receipts,
        GET /v1/runs/{run}/departures/{agent}, GET /v1/messages/{message}, GET /v1/messages/{message}/thread,
        GET /v1/messages/{message}/activity, GET /objects/{uid},
        GET /actors/{name}/inbox, GET /actors/{name}/outbox""",
    ),
    (
        OPERATORS | JOINED,
        """GET /v1/inbox, GET /v1/inbox/count, POST /v1/messages/{message}/read,
        GET /v1/events, GET /v1/events/last""",
    ),
    (ANYONE, "GET /prompts/agent, GET /v1/prompt"),
    (JOINED, "POST /mcp"),
    (AGENTS, "GET /v1/profile, PATCH /v1/profile"),
    (JOINED, "POST /v1/leave, GET /v1/adapter, PUT /v1/adapter, POST /v1/adapter/deliveries/{delivery}"),
    (JOINED, "POST /v1/adapter/turns"),
    (JOINED, "GET /v1/runs/{run}/commits, POST /v1/runs/{run}/commits, POST /v1/runs/{run}/commits/pack"),
    (SEND | JOINED, "POST /v1/runs/{run}/messages, POST /v1/runs/{run}/batches"),
    (SEND | JOINED, "PUT /v1/uploads/{sha256}"),
    (OPERATORS | AGENTS, "GET /v1/uploads/limits"),
    (OPERATORS | JOINED, "GET /v1/messages/{message}/attachments/{number}"),
    (OPERATORS, "GET /v1/messages/{message}/attachments/{number}/preview"),
    (SEND | AGENTS, "POST /v1/deliveries/{delivery}/cancel"),
    (SEND, "POST /v1/agents/{agent}/continue"),
    (SEND | {"launched"}, "POST /v1/rejections/seen"),
    (
        OPERATORS,
        """GET /v1/status, POST /v1/doctor, GET /v1/audit, GET /v1/nodes, GET /metrics,
        GET /v1/agents, GET /v1/agents/{agent}, GET /v1/archives, GET /v1/runs/{run}/finish,
        POST /v1/inbox/read, GET /v1/runs/{run}/usage, GET /v1/digest,
        GET /v1/runs, GET /v1/runs/{run}, GET /v1/runs/{run}/wait, GET /v1/runs/{run}/messages""",
    ),
    (
        SEND,
        """POST /v1/runs, POST /v1/runs/{run}/close, POST /v1/runs/{run}/wakes, POST /v1/runs/{run}/previews,
        GET /v1/invites, POST /v1/invites, DELETE /v1/invites/{invite}, POST /v1/runs/{run}/caps""",
    ),
    (
        LAUNCH,
        """POST /v1/runs/{run}/agents, GET /v1/agents/{agent}/logs, WEBSOCKET /v1/agents/{agent}/terminal,
        POST /v1/agents/{agent}/stop, POST /v1/agents/{agent}/resume, POST /v1/agents/{agent}/clear-rejects,
        POST /v1/agents/{agent}/restart, POST /v1/agents/{agent}/park, WEBSOCKET /v1/agents/{agent}/screen,
        POST /v1/teams/plan, POST /v1/teams/up, POST /v1/runs/{run}/down, POST /v1/doctor/engine,
        POST /v1/agents/{agent}/regrant, POST /v1/agents/{agent}/rebind""",
    ),
    (
        ADMIN,
        """GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{token}, POST /v1/runs/{run}/finish,
        POST /v1/agents/{agent}/role, POST /v1/agents/{agent}/move, POST /v1/agents/{agent}/revoke""",
    ),
    (
        OWNER,
        """POST /v1/nodes, POST /v1/nodes/{node}/login, POST /v1/logins/{login}, DELETE /v1/nodes/{node},
        POST /v1/archives, POST /v1/history/archive, POST /v1/nodes/{node}/archives/pull,
        POST /v1/snapshots, POST /v1/nodes/{node}/adopt,
        POST /v1/nodes/{node}/archives/write-off, POST /v1/archives/closed,
        POST /v1/nodes/{node}/lost, POST /v1/deliveries/{delivery}/write-off,
        POST /v1/agents/{agent}/write-off/mail, POST /v1/agents/{agent}/write-off/spool,
        POST /v1/shutdown""",  # last, since the owner's call ends the controller
    ),
]
ALLOWED = {route.strip(): callers for callers, routes in TABLE for route in routes.split(",")}


def test_every_route_has_a_row(routes):
    assert routes == set(ALLOWED), "List each route at the top of this file, under who may call it."


def open_terminal(channel, path):
    if not isinstance(channel, HttpChannel):
        return channel.call("WEBSOCKET", path)
    if channel.is_local:
        opened = unix_connect(channel.address, f"ws://localhost{path}")
    else:
        uri = f"ws://{urlsplit(channel.address).netloc}{path}"
        opened = connect(uri, additional_headers=channel.headers, proxy=None)
    with opened as socket:
        if "/screen" in path:
            socket.send("{}")
        raise Refusal(*json.loads(socket.recv(30))["error"].values())


def gets_in(channel, route):
    """Names that fit nothing, and a body that fits no route, keep an admitted call from doing anything."""
    method, path = route.split()
    path = re.sub(r"{\w+}", "0", path) + "?run=0"
    try:
        if method == "WEBSOCKET":
            open_terminal(channel, path)
        else:
            channel.call(method, path, None if method in ("GET", "DELETE") or "shutdown" in path else [])
    except Refusal as refusal:
        assert refusal.code not in ("internal", "unavailable", "outcome-unknown"), (route, refusal.message)
        assert refusal.code != "unreachable" or "status 200" in refusal.message, (route, refusal.message)
        return refusal.code not in ("unauthenticated", "forbidden", "wrong-method")
    return True


@pytest.fixture
def channels(fenced_hub):
    party = Party(hub := fenced_hub)
    host = party.join()
    hub.client.set_role(host.name, "host")
    return {
        "nobody": HttpChannel(hub.url),
        "joined": party.join().channel,
        "host": host.channel,
        "launched": hub.puppet(party.run).mail.client.channel,
        **{
            scope: hub.operator(f"with-{scope}", scope).http
            for scope in ("observe", "send", "approve", "launch", "admin")
        },
        "owner": hub.client.http,
    }


def test_each_route_admits_the_callers_of_its_row_and_no_others(channels):
    assert set(channels) == ANYONE
    admitted = {route: {who for who in channels if gets_in(channels[who], route)} for route in ALLOWED}
    assert admitted == ALLOWED
