"""MCP as bytes: older revisions, bad input, limits and cancellation."""

import json
import os
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest

from runbus.agent.mcp.stdio import MAX_CALLS, MAX_LINE_BYTES
from runbus.rules.draft import Draft
from runbus.rules.joining import NewInvite
from support.hub import note
from support.joined import Shell, invited, local_shell
from support.sshd import Relay
from support.waiting import until

VERSION = "io.modelcontextprotocol/protocolVersion"
STATELESS = {VERSION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def message(id, method, **params):
    return json.dumps(
        {"jsonrpc": "2.0", **({} if id is None else {"id": id}), "method": method, "params": params}
    )


def call(id, tool, meta=None, /, **arguments):
    return message(id, "tools/call", name=tool, arguments=arguments, _meta=meta)


def text(reply):
    return reply["result"]["content"][0]["text"]


class Server:
    def __init__(self, shell):
        self.process = shell.start("mcp")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        assert self.process.communicate()[1] == ""

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line):
        self.tell(line)
        return self.hear()

    def hear(self):
        return json.loads(self.process.stdout.readline())


def test_revisions_are_agreed_and_bad_lines_end_nothing(tmp_path):
    with Server(Shell(tmp_path)) as server:
        for asked in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "1999-01-01"):
            agreed = server.ask(message(1, "initialize", protocolVersion=asked))["result"]["protocolVersion"]
            assert agreed == asked.replace("1999-01-01", "2025-11-25")
        server.tell(message(None, "notifications/initialized"))
        server.tell(json.dumps({"jsonrpc": "2.0", "method": "notifications/odd", "params": [1]}))
        for line, code in (
            ("{", -32700),
            ("[" * 100_000, -32700),
            ("x" * (3 * MAX_LINE_BYTES), -32600),
            ("[]", -32600),
            (message({}, "ping"), -32600),
            (message(1, "resources/list"), -32601),
            (message(1, "tools/call", name=["send"]), -32602),
            (message(1, "tools/call", name="send", arguments="x"), -32602),
            (message(1, "server/discover"), -32602),
            (message(1, "tools/list", _meta=STATELESS | {VERSION: "2099-01-01"}), -32022),
        ):
            assert server.ask(line)["error"]["code"] == code
        assert server.ask(message("last", "ping")) == {"jsonrpc": "2.0", "id": "last", "result": {}}


def test_a_batch_is_answered_as_one(shared, room, tmp_path):
    me, notice = invited(shared, room, tmp_path), message(None, "notifications/initialized")
    batch = f"[{call(1, 'inbox')}, {notice}, {message(2, 'ping')}, {message(3, 'odd')}]"
    with Server(me) as server:
        server.tell(f"[{notice}]")
        for replies in (server.ask(batch), shared.http("POST", "/mcp", batch, token=me.token)[1]):
            inbox, ping, odd = sorted(replies, key=lambda reply: reply["id"])
            assert (text(inbox), ping["result"], odd["error"]["code"]) == ("No unread mail.", {}, -32601)
    with shared.response("POST", "/mcp", f"[{notice}]", token=me.token) as response:
        assert response.status == 202


def test_the_server_picks_up_a_later_join_and_tells_codex_threads_apart(shared, room, tmp_path):
    shell = local_shell(shared, tmp_path)
    with Server(shell) as server:
        refused = server.ask(call(1, "inbox"))
        assert refused["result"]["isError"] and "`join`" in text(refused)
        plain = shell("join", "--run", room).ok["name"]
        assert f"You are {plain}" in text(server.ask(call(2, "agents")))
        welcome = text(server.ask(call(3, "join", {"threadId": "t"}, run=room)))
        threaded = shell.beside(CODEX_THREAD_ID="t")("whoami").ok["name"]
        assert threaded != plain and f"You are {threaded}" in welcome


def test_waits_are_bounded_and_a_cancelled_one_is_never_answered(shared, room, tmp_path):
    me = invited(shared, room, tmp_path)
    with Server(me) as server:
        for id in range(MAX_CALLS):
            server.tell(call(id, "wait", timeout=600))
        assert text(server.ask(call("one more", "inbox"))).startswith("overloaded")
        for id in range(1, MAX_CALLS):
            server.tell(message(None, "notifications/cancelled", requestId=id))
        assert text(server.ask(call("now", "inbox"))) == "No unread mail."
        shared.client.send(note("t", me.name), room)
        assert server.hear()["id"] == 0

        # At the end of input, a wait is dropped and a send is finished.
        server.tell(call("wait", "wait", **{"from": me.name}))
        server.tell(call("send", "send", to="operator", text="last words"))
        server.process.stdin.close()
        assert [json.loads(line)["id"] for line in server.process.stdout] == ["send"]
        server.process.stdin = None


def test_the_same_words_are_sent_again_once_the_first_call_was_answered(shared, room, tmp_path):
    me, send = invited(shared, room, tmp_path), call(1, "send", to=["operator"], text="done")
    keyed = call(1, "send", to=["operator"], text="once", key="k")
    with Server(me) as server:
        replies = [server.ask(send), server.ask(send)]
        replies += [shared.http("POST", "/mcp", send, token=me.token)[1] for _ in range(2)]
        assert [text(each).split()[:2] for each in replies] == [
            ["Sent", f"{me.name}-{n}"] for n in (1, 2, 3, 4)
        ]
        assert ["Sent" in text(server.ask(keyed)) for _ in range(2)] == [True, False]
    assert shared.texts(room) == ["done"] * 4 + ["once"]


def test_a_retry_of_a_send_that_got_no_answer_goes_once(shared, room, tmp_path):
    me, send = invited(shared, room, tmp_path), call(1, "send", to=["operator"], text="done")
    dying = me.start("mcp")
    dying.stdout.close()
    print(send, file=dying.stdin)
    dying.stdin.close()
    dying.wait(60)
    dying.stderr.close()
    assert shared.texts(room) == ["done"]
    with Server(me) as server:
        assert "Sent" not in text(server.ask(send)) and shared.texts(room) == ["done"]
        assert text(server.ask(send)).startswith("Sent") and shared.texts(room) == ["done", "done"]


def test_a_send_that_the_hub_did_not_answer_keeps_its_key(shared, room, tmp_path):
    shell, send = Shell(tmp_path), call(1, "send", to=["operator"], text="done")
    with Relay(int(shared.url.rpartition(":")[2])) as relay:
        invite = shared.client.invite(NewInvite(room)).invite
        assert shell("join", "--hub", f"http://127.0.0.1:{relay.port}", "--invite", invite).status == 0
        with Server(shell) as server:
            relay.refusing = True
            assert "Repeat this call unchanged" in text(server.ask(send))
            relay.refusing = False
            (kept,) = shell.home.glob(".local/state/runbus-agent/recent-sends/*/[!.]*")
            key = os.readlink(kept)
            shell("send", "--to", "operator", "--key", key, "done")  # as if the hub had stored it
            for is_new, count in ((False, 1), (True, 2)):
                assert ("Sent" in text(server.ask(send))) == is_new and len(shared.texts(room)) == count


def test_a_read_with_a_long_thread_begins_with_the_message_and_fits(shared, room, tmp_path):
    me, ids = invited(shared, room, tmp_path), []
    for _ in range(12):
        turn = Draft("note", {"text": "x" * 7000}, [me.name], reply_to=ids[-1] if ids else None)
        ids.append(shared.client.send(turn, room).id)
    with Server(me) as server:
        shown = [text(server.ask(call(1, "read", id=ids[6], thread=True)))]
        assert f'message="{ids[6]}"' in shown[0].splitlines()[0] and "page 2" in shown[0]
        shown += [text(server.ask(call(1, "read", id=ids[6], thread=True, page=n))) for n in (2, 3, 4)]
    assert all(len(each) < 30_000 for each in shown) and "".join(shown).count("x" * 7000) == 12
    assert [each["id"] for each in me("inbox").ok] == ids[:6] + ids[7:]


def test_http_checks_the_token_the_origin_and_the_routing_headers(shared, room, tmp_path):
    token, listing = invited(shared, room, tmp_path).token, message(1, "tools/list", _meta=STATELESS)
    routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}
    for body, headers, expected in (
        (listing, routing | {"Origin": shared.url}, (200, None)),
        (listing, routing | {"Origin": "http://other.invalid"}, (403, "foreign-origin")),
        (listing, routing | {"Authorization": "Bearer wrong"}, (401, "unauthenticated")),
        (listing, {}, (400, -32020)),
        (listing, routing | {"Mcp-Method": "ping"}, (400, -32020)),
        (
            call(1, "send", STATELESS),
            routing | {"Mcp-Method": "tools/call", "Mcp-Name": "inbox"},
            (400, -32020),
        ),
        (
            call(1, "inbox", STATELESS),
            routing | {"Mcp-Method": "tools/call", "Mcp-Name": "=?base64?aW5ib3g=?="},
            (200, None),
        ),
        (message(1, "tools/list"), routing, (400, -32602)),
        (f"[{listing}]", routing, (400, -32600)),
        (message(1, "ping"), {"MCP-Protocol-Version": "2099-01-01"}, (400, -32022)),
        (message(1, "x", _meta=STATELESS), routing | {"Mcp-Method": "x"}, (404, -32601)),
        (message(1, "x"), {}, (200, -32601)),
        (message("\ud800", "ping"), {}, (200, None)),
        (message("\ud800", "tools/list"), routing, (400, -32602)),
        ("{", {}, (400, -32700)),
    ):
        status, reply = shared.http("POST", "/mcp", body, headers, token)
        assert (status, reply.get("error", {}).get("code")) == expected
    with shared.response("POST", "/mcp", message(None, "notifications/initialized"), token=token) as response:
        assert (response.status, response.read()) == (202, b"")
    assert shared.http("GET", "/mcp", token=token)[0] == 405


@pytest.mark.parametrize("ending", ["the client goes", "the controller stops"])
def test_http_waits_block_nothing_and_end_early_when(ending, hub, run, tmp_path):
    token = invited(hub, run, tmp_path).token

    def use(tool, **arguments):
        return text(hub.http("POST", "/mcp", call(1, tool, **arguments), token=token)[1])

    with ExitStack() as waits:

        def one_more_is_refused():
            connection = HTTPConnection(hub.url.removeprefix("http://"))
            waits.callback(connection.close)
            connection.request(
                "POST", "/mcp", call(1, "wait", timeout=3600), {"Authorization": f"Bearer {token}"}
            )
            return use("wait", timeout=0).startswith("overloaded")

        until(one_more_is_refused)
        assert use("send", to="operator", text="t").startswith("Sent")
        if ending == "the controller stops":
            hub.client.shutdown()
            assert hub.process.wait(30) == 0
            return
    until(lambda: use("wait", timeout=0).startswith("No mail"))
