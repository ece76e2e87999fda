"""What is read from OpenCode's stored messages, shown with a server that returns what the test gives it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from runbus.node.adapters.adapter import StartContext
from runbus.node.adapters.opencode.api import HOST, Api
from runbus.node.adapters.opencode.prompts import Prompts
from runbus.node.adapters.opencode.sessions import Sessions
from runbus.rules.link.reports import Answer, PromptClosed


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, body = dict(parse_qsl(url.query)), self.server.paths.get(url.path, [])
        self.send_response(200)
        if "limit" in query:
            end = int(query.get("before", len(body)))
            body = body[(start := max(0, end - int(query["limit"]))) : end]
            if start:
                self.send_header("X-Next-Cursor", str(start))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer((HOST, 0), Handler) as running:
        running.paths = {"/session/status": {}}
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        running.api = Api(running.server_port, "password")
        yield running
        running.shutdown()


def prompt(at):
    return {"info": {"id": f"p{at}", "role": "user", "time": {"created": at * 1000}}, "parts": [{}]}


def reply(at, to, text="", **more):
    tokens = {"input": at, "output": 1, "cache": {"read": 0, "write": 0}}
    info = {"role": "assistant", "parentID": f"p{to}", "providerID": "p", "modelID": "m", "tokens": tokens}
    times = {"created": at * 1000, "completed": (at + 2) * 1000}
    return {"info": {**info, "time": times, **more}, "parts": [{"type": "text", "text": text}]}


def read(sessions, server):
    sessions.note_all()
    reports = sorted(sessions.reports(server.api, "s"), key=lambda each: each.at)
    return [each.turn for each in reports if each.turn], [each.usage.input for each in reports if each.usage]


def test_a_new_bridge_reads_what_happened_since_the_launch_and_skips_what_is_malformed(server):
    limit = {"statusCode": 429, "message": "Slow down", "responseHeaders": {"retry-after": "60"}}
    server.paths["/session/s/children"] = [{"id": "sub"}]
    server.paths["/session/sub/message"] = [prompt(20), reply(21, 20, "a sub-agent's words")]
    server.paths["/session/s/message"] = [
        *(prompt(1), reply(2, 1, "from before")),
        *(
            prompt(10),
            reply(11, 10, finish="tool-calls"),
            reply(15, 10),
            prompt(16),
            reply(25, 16, "x" * 10**6),
        ),
        *(None, {"info": {"role": "assistant", "time": "soon"}}),
        *(prompt(30), reply(31, 30, tokens="many", error={"name": "APIError", "data": limit})),
        *(prompt(40), reply(41, 40, error={"name": "MessageAbortedError"})),
    ]
    sessions = Sessions(since=5)
    turns, calls = read(sessions, server)
    assert [each.state for each in turns[1::2]] == ["completed", "failed", "interrupted"]
    assert [each.state for each in turns[::2]] == ["started"] * 3
    assert 0 < len(turns[1].words) < 10_000
    assert (turns[3].failure, turns[3].words, turns[3].retry_at) == ("rate-limit", "Slow down", 93)
    assert calls == [11, 15, 21, 25, 41]
    assert read(sessions, server) == ([], [])


def test_only_a_long_retry_is_a_failure_and_the_turn_can_go_on(server):
    def retry_in(seconds):
        status = {"type": "retry", "message": "Rate limit", "next": (time.time() + seconds) * 1000}
        server.paths["/session/status"] = {"s": status}
        return [each.failure for each in read(sessions, server)[0]]

    sessions = Sessions(since=0)
    server.paths["/session/s/message"] = [prompt(1), reply(2, 1, time={"created": 2000})]
    assert (retry_in(2), retry_in(3600), retry_in(3600)) == ([None], ["rate-limit"], [])
    server.paths["/session/s/message"][1] = reply(2, 1, finish="tool-calls")
    server.paths["/session/status"] = {"s": {"type": "busy"}}
    assert [each.state for each in read(sessions, server)[0]] == ["started"]


def test_a_prompt_that_closed_while_no_bridge_ran_is_reported_closed(server, tmp_path):
    context = StartContext(None, str(tmp_path), "true", None, None, 0)
    server.paths["/permission"] = [7, {"id": "a", "permission": "mcp_tool", "patterns": ["*"]}]
    server.paths["/question"] = None
    (first := Prompts(context)).look(server.api, True)
    assert [each.prompt.cut for each in first.reports()] == [True]  # its arguments are not known

    server.paths["/permission"] = []
    second = Prompts(context)
    assert not second.answer(server.api, Answer("a", True))
    assert [each.closed for each in second.reports()] == [PromptClosed("a", "elsewhere")]
    second.look(server.api, True)
    (third := Prompts(context)).look(server.api, True)
    assert second.reports() == third.reports() == []
