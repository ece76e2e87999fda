"""Each kind of caller, with good requests on things that exist. `test_routes.py` tries only the gate."""

import json
from urllib.parse import urlsplit

import pytest
from guarantees.documents import TEXT, VALUES, damaged, fuzzing
from hypothesis import example, given
from hypothesis import strategies as st
from websockets.sync.client import connect, unix_connect

from runbus.rules.requests import NewLaunch
from support.answers import ANSWERS, FAR, MEMBERS, OPERATORS, UNKNOWN, USES_UP
from support.hub import refused
from support.programs import need

# The first release's routes, whose answers the tests of their features hold. Add none here.
FIRST = """
GET /, GET /.well-known/nodeinfo, GET /.well-known/webfinger, GET /actors/{name}, GET /actors/{name}/inbox,
POST /actors/{name}/inbox, GET /actors/{name}/outbox, GET /console/{name}, GET /health, POST /mcp,
GET /metrics, GET /nodeinfo/2.1, GET /objects/{uid}, GET /prompts/agent, GET /schema,
GET /schema/openapi.json, GET /schema/{path}, GET /v1/adapter, PUT /v1/adapter,
POST /v1/adapter/deliveries/{delivery}, GET /v1/agents, GET /v1/agents/{agent}, GET /v1/agents/{agent}/logs,
POST /v1/agents/{agent}/move, POST /v1/agents/{agent}/rebind, POST /v1/agents/{agent}/regrant,
POST /v1/agents/{agent}/resume, POST /v1/agents/{agent}/revoke, POST /v1/agents/{agent}/role,
POST /v1/agents/{agent}/stop, WEBSOCKET /v1/agents/{agent}/terminal, POST /v1/agents/{agent}/write-off/mail,
POST /v1/agents/{agent}/write-off/spool, GET /v1/archives, POST /v1/archives, GET /v1/audit,
GET /v1/audit/latest, POST /v1/deliveries/{delivery}/cancel, POST /v1/deliveries/{delivery}/write-off,
POST /v1/doctor, GET /v1/events, GET /v1/events/last, GET /v1/federation, PUT /v1/federation,
POST /v1/federation/url, GET /v1/feed, POST /v1/history/archive, GET /v1/inbox, GET /v1/inbox/count,
GET /v1/invites, POST /v1/invites, DELETE /v1/invites/{invite}, POST /v1/join, POST /v1/leave,
POST /v1/logins/{login}, GET /v1/me, GET /v1/messages/{message}, GET /v1/messages/{message}/activity,
POST /v1/messages/{message}/read, GET /v1/messages/{message}/thread, GET /v1/nodes, POST /v1/nodes,
DELETE /v1/nodes/{node}, POST /v1/nodes/{node}/archives/pull, POST /v1/nodes/{node}/login,
POST /v1/nodes/{node}/lost, GET /v1/overview, DELETE /v1/peers, POST /v1/peers, POST /v1/peers/check,
GET /v1/profile, PATCH /v1/profile, GET /v1/prompt, GET /v1/runs, POST /v1/runs, GET /v1/runs/{run},
GET /v1/runs/{run}/agents, POST /v1/runs/{run}/agents, POST /v1/runs/{run}/batches,
GET /v1/runs/{run}/boards/{board}, POST /v1/runs/{run}/close, GET /v1/runs/{run}/departures/{agent},
GET /v1/runs/{run}/finish, POST /v1/runs/{run}/finish, GET /v1/runs/{run}/messages,
POST /v1/runs/{run}/messages, GET /v1/runs/{run}/pairs, POST /v1/runs/{run}/previews,
GET /v1/runs/{run}/receipts, GET /v1/runs/{run}/summary, GET /v1/runs/{run}/threads,
GET /v1/runs/{run}/threads/{message}, GET /v1/runs/{run}/wait, POST /v1/runs/{run}/wakes, GET /v1/search,
DELETE /v1/session, GET /v1/session, POST /v1/session, GET /v1/settings, POST /v1/shutdown,
POST /v1/signins, GET /v1/status, GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{token},
GET /v1/traffic, GET /v1/users
"""


def test_every_later_route_has_its_answers(routes):
    later = routes - {each.strip() for each in FIRST.split(",")}
    assert later == set(ANSWERS), "Give the route answers in support/answers.py, and a request in scene.py."


def open_screen(scene, who, path):
    if who in scene.puppets:
        return refused(scene.puppets[who].mail.client.channel.call, "WEBSOCKET", path).code
    if who == "owner":
        opened = unix_connect(scene.owner.http.address, f"ws://localhost{path}")
    else:
        opened = connect(f"ws://{urlsplit(scene.hub.url).netloc}{path}", proxy=None)
    with opened as socket:
        socket.send(json.dumps({"token": scene.tokens.get(who)}))
        frame = json.loads(socket.recv(60))
    return "ok" if "rows" in frame else frame["error"]["code"]


def answer(scene, who, route, request):
    method, path = route.format(**request.path).split()
    if method == "WEBSOCKET":
        return open_screen(scene, who, path)
    body = {"data" if isinstance(request.body, bytes) else "json": request.body}
    response = scene.callers[who].request(method, scene.hub.url + path, params=request.query, **body)
    return "ok" if response.ok else response.json()["error"]["code"]


@pytest.mark.timeout(400)
def test_each_caller_gets_its_answer_on_things_that_exist(scene):
    assert set(scene.callers) == OPERATORS | MEMBERS | FAR | UNKNOWN
    assert set(scene.routes()) == set(ANSWERS)
    wrong = {}
    for route in scene.routes():
        expected = dict.fromkeys(scene.callers, "forbidden") | dict.fromkeys(UNKNOWN, "unauthenticated")
        expected |= {who: code for code, callers in ANSWERS[route].items() for who in callers}
        request = scene.request(route)
        # The refused go first, so the first success shows that what they named was there, and unharmed.
        for who in sorted(expected, key=lambda who: expected[who] == "ok"):
            request = request or scene.request(route)
            if (got := answer(scene, who, route, request)) != expected[who]:
                wrong[route, who] = got
            if got == "ok" and route.endswith(USES_UP):
                request = None
    assert wrong == {}


def test_a_terminal_refuses_any_damaged_frame_in_words(hub, run):
    def refusal(first, later):
        with connect(f"ws://{urlsplit(hub.url).netloc}/v1/agents/a/screen", proxy=None) as socket:
            socket.send(first)
            if "rows" in (frame := json.loads(socket.recv(60))):
                socket.send(later)
                frame = json.loads(list(socket)[-1])
        return frame["error"]["code"]

    need("tmux")
    hub.client.launch(run, NewLaunch("local", ["sleep", "600"], "a"))
    opening = {"token": hub.token("ada", "launch"), "columns": 60, "rows": 20}
    untimely = VALUES.filter(lambda it: not (isinstance(it, int | float) and 0 <= it < 3600))

    @fuzzing(12)
    @given(damaged(opening), st.fixed_dictionaries({"keys": TEXT, "seen": untimely, "paste": st.booleans()}))
    @example(json.dumps(opening | {"rows": -1, "columns": 2**63}).encode(), {"keys": "a", "seen": 10**400})
    def attempt(first, later):
        code = refusal(first.decode(errors="replace"), json.dumps(later))
        assert code in ("invalid", "invalid-json", "unknown-field", "unauthenticated", "late-keys")

    attempt()
    assert refusal(b"\xff", None) == refusal(json.dumps(opening), b"\xff") == "invalid-json"
