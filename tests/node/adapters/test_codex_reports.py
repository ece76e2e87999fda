"""Codex's reports and replies, from rows and requests that the real program is not easily made to give."""

import json
import socket
import threading
from datetime import UTC, datetime

import pytest
from wsproto import ConnectionType, WSConnection, events

from runbus.node.adapters.adapter import StartContext
from runbus.node.adapters.codex.prompts import Prompts
from runbus.node.adapters.codex.requests import COMMAND, Request
from runbus.node.adapters.codex.rollouts import Rollouts
from runbus.node.adapters.codex.websocket_rpc import MOST_MESSAGE_CHARACTERS, WebSocketRpc
from runbus.rules.link.reports import Answer, CallUsage, TurnReport
from runbus.rules.refusal import Refusal

SINCE = 1_800_000_000


@pytest.fixture
def context(tmp_path):
    return StartContext(None, str(tmp_path), "tool", None, None, 1, SINCE)


def row(kind, at=SINCE + 1, **facts):
    stamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps({"timestamp": stamp, "type": kind, "payload": {"turn_id": "t", **facts}})


def call(total, **more):
    usage = {
        "input_tokens": 100,
        "cached_input_tokens": 30,
        "cache_write_input_tokens": 5,
        "output_tokens": 7,
    }
    facts = {"model": "m", "usage": usage, "thread_token_usage": {"total_tokens": total}}
    return row("token_usage_record", **facts | more)


def reports_of(context, *rows):
    path = context.write("rollout.jsonl", "".join(f"{each}\n" for each in rows).encode())
    rollouts = Rollouts(context)
    rollouts.follow(path, own=True)
    return rollouts.take()


def test_malformed_rows_and_calls_from_before_the_launch_are_left_out(context):
    bad = [call(2, usage=None), call(3, usage={"input_tokens": "x"}), '{"token_": 1}', '"task_', '["task_"]']
    bad += [
        row("event_msg", type="task_complete", error=7),
        row("event_msg", type="token_count", rate_limits=1),
    ]
    (report,) = reports_of(context, call(1, at=SINCE - 1), *bad, call(4))
    assert report.usage == CallUsage("m", 65, 7, 30, 5)
    assert [each.key for each in Rollouts(context).take()] == [report.key]


@pytest.mark.parametrize(
    ("text", "info", "failure"),
    [
        ("You've hit your usage limit.", "usage_limit_exceeded", "rate-limit"),
        ("Quota exceeded. Check your plan and billing details.", "usage_limit_exceeded", "billing"),
        ("No more.", "project_spend_limit_exceeded", "billing"),
        ("unexpected status", {"http_connection_failed": {"http_status_code": 401}}, "login"),
        ("error sending request", {"http_connection_failed": {"http_status_code": None}}, "network"),
        ("Too long.", "context_window_exceeded", "other"),
        ("?", [1], "other"),
    ],
)
def test_a_failure_has_its_kind_and_a_rate_limit_its_end(context, text, info, failure):
    windows = {
        "primary": {"used_percent": 100.0, "resets_at": SINCE + 60},
        "secondary": {"used_percent": 40.0, "resets_at": SINCE + 9000},
    }
    limits = row("event_msg", type="token_count", rate_limits=windows)
    end = row("event_msg", type="task_complete", error={"message": text, "codex_error_info": info})
    (report,) = reports_of(context, limits, end)
    assert report.turn == TurnReport("failed", text, failure, SINCE + 60 if failure == "rate-limit" else None)


def test_a_request_shows_every_field_that_widens_it_and_a_malformed_one_cannot_be_allowed(context):
    prompts, wider = Prompts(context), {"additionalPermissions": {"network": {"enabled": True}}, "new": "x"}
    prompts.note({"id": 0, "method": COMMAND, "params": {"threadId": "t", "command": "ls", **wider}})
    prompts.note(
        {"id": 1, "method": "item/tool/requestUserInput", "params": {"threadId": "t", "questions": 3}}
    )
    whole, malformed = (each.prompt for each in prompts.take(None))
    assert whole.detail == 'ls\nadditionalPermissions: {"network": {"enabled": true}}\nnew: x'
    assert (whole.cut, malformed.cut) == (False, True)


def test_a_form_takes_answers_of_its_types_and_permissions_last_one_turn():
    form = {"properties": {"count": {"type": "integer"}, "sure": {"type": "boolean"}}}
    request = Request(0, "mcpServer/elicitation/request", {"serverName": "s", "requestedSchema": form})
    assert [each.options for each in request.prompt("p", None).questions] == [[], ["true", "false"]]
    assert request.reply(Answer("p", True, answers=["3", "true"]))["content"] == {"count": 3, "sure": True}
    with pytest.raises(Refusal, match="integer"):
        request.reply(Answer("p", True, answers=["true", "true"]))

    asked = {"network": {"enabled": True}}
    request = Request(0, "item/permissions/requestApproval", {"permissions": asked})
    assert request.reply(Answer("p", True)) == {"permissions": asked, "scope": "turn"}
    assert request.reply(Answer("p", False))["permissions"] == {}


def test_malformed_and_huge_messages_are_skipped(tmp_path):
    huge = json.dumps({"method": "huge", "params": "x" * MOST_MESSAGE_CHARACTERS})
    noise = ["{", "[]", "[" * 100_000, '{"id": 2}', '{"id": 2, "error": 1}', huge, '{"method": "small"}']

    def serve():
        protocol = WSConnection(ConnectionType.SERVER)
        with listener.accept()[0] as client:
            while data := client.recv(65536):
                protocol.receive_data(data)
                for event in protocol.events():
                    if isinstance(event, events.Request):
                        client.sendall(protocol.send(events.AcceptConnection()))
                    elif number := json.loads(event.data).get("id"):
                        for text in (*noise * (number == 2), json.dumps({"id": number, "result": "fine"})):
                            client.sendall(protocol.send(events.TextMessage(text)))
                        if number == 2:
                            return

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := str(tmp_path / "s"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        heard = []
        rpc = WebSocketRpc(lambda: path, {}, heard.append)
        assert (rpc.call("ask"), heard) == ("fine", [{"method": "small"}])
        with pytest.raises(ConnectionError):
            rpc.call("ask")
