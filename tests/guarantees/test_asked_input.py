"""What an ACP agent or Codex asks is shown whole or cannot be allowed, and no message ends its reader."""

import json
from contextlib import suppress
from io import BytesIO
from itertools import count
from types import SimpleNamespace

import pytest
from guarantees.documents import VALUES, bent, fuzzing
from hypothesis import example, given
from hypothesis import strategies as st

from runbus.node.adapters.acp import host as acp
from runbus.node.adapters.adapter import StartContext
from runbus.node.adapters.codex.prompts import Prompts
from runbus.node.adapters.codex.requests import COMMAND, FILE_CHANGE, Request
from runbus.node.adapters.codex.rollouts import MALFORMED
from runbus.rules.link.report_limits import bounded
from runbus.rules.link.reports import Answer, Report
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode, load

pytestmark = pytest.mark.timeout(600)


def changed(document, *path, to):
    """The document as JSON, with the value at this path replaced."""
    holder = root = json.loads(json.dumps(document))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = to
    return json.dumps(root).encode()


def messages_in(content):
    return found if isinstance(found := json.loads(content), list) else [found]


def update(kind, **more):
    return {"method": "session/update", "params": {"update": {"sessionUpdate": kind, **more}}}


def asking(id, **call):
    options = [
        {"optionId": kind, "name": "n", "kind": kind}
        for kind in ("allow_always", "allow_once", "reject_once")
    ]
    return {
        "id": id,
        "method": "session/request_permission",
        "params": {"toolCall": call, "options": options},
    }


ACP = [
    {"id": 1, "result": {"protocolVersion": 1, "agentInfo": "gemini"}},
    {"id": 2, "result": {"sessionId": "s"}},
    update("user_message_chunk", content={"text": "earlier"}),
    update("agent_thought_chunk", content={"text": "[Retry 1/9] Busy. Retrying in 40s..."}),
    update("agent_message_chunk", content={"text": "t"}),
    update("tool_call", toolCallId="c", title="Run", rawInput={"command": "ls"}),
    asking("a", toolCallId="c"),
    asking("b", kind="edit", content=[{"type": "diff", "path": "p", "oldText": "a", "newText": "b"}]),
]
ACP_END = {"id": 3, "error": {"code": 429, "message": "m"}}


@pytest.fixture
def new_host(tmp_path, monkeypatch):
    """Makes an ACP host that has no process and no socket. `hears` gives it lines of its agent's."""
    monkeypatch.setattr(acp, "notice", lambda *_, **__: "")
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    monkeypatch.delenv("RUNBUS_SPOOL", raising=False)
    context = StartContext(SimpleNamespace(agent="ada", workspace="/"), str(tmp_path), "tool", "Go.", None, 1)

    def new_host():
        def hears(*messages):
            for each in messages:
                host._on_agent_line(each if isinstance(each, bytes) else json.dumps(each).encode())
                host._next_turn()

        def ask(question, about):
            return json.loads(encode(host._reply(question, json.loads(encode(about)))))

        def reports():
            return [bounded(each) for each in load(list[Report], ask("look", 0)[2])]

        host = acp._Host(context, SimpleNamespace(stdin=(sent := BytesIO()), stdout=BytesIO()))
        host._call("initialize", {}, host._on_ready)
        return SimpleNamespace(hears=hears, ask=ask, reports=reports, sent=sent)

    return new_host


def test_an_acp_host_outlives_damaged_messages_and_allows_once_what_it_showed(new_host):
    def converse(content):
        host, messages, allowed = new_host(), messages_in(content), 0
        try:
            host.hears(*messages[:-1])
        except SystemExit:
            assert messages[:2] != ACP[:2]  # only for want of a session
            return 0
        if status := host.ask("look", 0)[0]:
            assert status[0].encode() and "\0" not in status[0]
            assert not host.ask("proves", [status[0], "key", "never sent"])
        for prompt in [each.prompt for each in host.reports() if each.prompt and not each.prompt.cut]:
            if host.ask("answer", Answer(prompt.id, True)):
                reply = json.loads(host.sent.getvalue().splitlines()[-1])
                asked = (it for it in messages if isinstance(it, dict) and "method" in it and "id" in it)
                request = next(it for it in asked if it["id"] == reply["id"])["params"]
                chosen = reply["result"]["outcome"]["optionId"]
                assert [it.get("kind") for it in request["options"] if it["optionId"] == chosen] == [
                    "allow_once"
                ]
                assert prompt.detail.strip()
                allowed += 1
        with suppress(SystemExit):
            host.hears(*messages[-1:])
        assert all(host.reports())
        return allowed

    whole = [*ACP, ACP_END]

    @fuzzing(80)
    @given(bent(whole, VALUES | st.sampled_from(["allow_once", "allow_always"])))
    @example(changed(whole, 1, "result", "sessionId", to=7))
    @example(changed(whole, 1, "result", "sessionId", to="\ud800"))
    @example(changed(whole, 2, "params", "update", "content", "text", to=None))
    @example(changed(whole, 6, "params", "toolCall", "toolCallId", to="never described"))
    @example(changed(whole, 6, "params", "options", 0, "optionId", to="allow_once"))
    def attempt(content):
        converse(content)

    assert converse(encode(whole)) == 2
    attempt()


def test_two_acp_requests_with_one_id_are_both_cancelled(new_host):
    """The agent could take the answer to either for the other's."""
    (host := new_host()).hears(*ACP[:2], asking("a", title="ls"), asking("a", title="rm"))
    (prompt,) = (each.prompt for each in host.reports() if each.prompt)
    assert host.ask("answer", Answer(prompt.id, True)) is False and host.ask("look", 0)[0][1] == "busy"
    assert b"selected" not in host.sent.getvalue()


def test_an_acp_request_is_asked_anew_when_its_call_changes(new_host):
    (host := new_host()).hears(*ACP[:7], update("tool_call_update", toolCallId="c", status="pending"))
    host.hears(update("tool_call_update", toolCallId="c", rawInput={"command": "rm"}))
    old, new = (each.prompt for each in host.reports() if each.prompt)
    assert '"ls"' in old.detail and '"rm"' in new.detail
    assert [host.ask("answer", Answer(each.id, True)) for each in (old, new)] == [False, True]
    assert host.sent.getvalue().count(b'"id":"a"') == 1


@pytest.mark.parametrize("field", [b'"a"', b'"n"', b'"allow_once"'], ids=["id", "name", "option"])
def test_no_nested_value_is_kept_to_be_sent_back_or_shown(new_host, field):
    """Python can read a few levels more than it can later write, from deeper in its stack."""
    (host := new_host()).hears(*ACP[:2], encode(asking("a", title="ls")).replace(field, b"[[]]", 1))
    assert host.ask("look", 0)[0][1] == "busy" and b"[[]]" not in host.sent.getvalue()


def request(id, method, **params):
    return {"id": id, "method": method, "params": {"threadId": "t", "turnId": "u", "itemId": "i", **params}}


CHANGES = [{"path": "p", "kind": {"type": "update", "move_path": "q"}, "diff": "-a\n+b\n"}]
QUESTIONS = [{"id": "a", "question": "A?", "options": [{"label": "l"}]}, {"id": "b", "question": "B?"}]
FORM = {"properties": {"n": {"type": "number", "title": "N"}, "c": {"oneOf": [{"const": "x"}]}}}
CODEX = [
    {"method": "item/started", "params": {"item": {"id": "i", "type": "fileChange", "changes": CHANGES}}},
    request(0, COMMAND, command="ls", cwd="/w", additionalPermissions={"network": True}),
    request(1, FILE_CHANGE, grantRoot="/w"),
    request(2, "item/permissions/requestApproval", permissions={"network": {"enabled": True}}),
    request(3, "item/tool/requestUserInput", questions=QUESTIONS),
    request(4, "mcpServer/elicitation/request", serverName="s", message="m", requestedSchema=FORM),
]


def shown(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def check_allowed(prompt, request, reply):
    """Check that the prompt shows what this reply gives."""
    params = request.params
    if "decision" in reply:
        assert not prompt.questions
        if request.method == COMMAND:
            assert params.get("command") and shown(params["command"]) in prompt.detail
        wider = (params.get(name) for name in ("cwd", "grantRoot", "additionalPermissions"))
        assert all(shown(each) in prompt.detail for each in wider if each not in (None, "", [], {}))
    elif "permissions" in reply:
        assert not prompt.questions
        assert not reply["permissions"] or shown(reply["permissions"]) in prompt.detail
    else:
        given_back = json.loads(json.dumps(reply, allow_nan=False))
        assert len(given_back.get("answers", given_back.get("content"))) == len(prompt.questions)


def test_a_damaged_request_of_codexs_is_shown_as_it_would_be_allowed_and_can_end(tmp_path):
    def converse(content, text="1"):
        prompts = Prompts(StartContext(None, str(tmp_path), "tool", None, None, next(groups)))
        for each in messages_in(content):
            with suppress(*MALFORMED):  # as the session does
                prompts.note(each)
        found = [bounded(each).prompt for each in prompts.take(server) if each.prompt]
        allowed = 0
        for prompt in found:
            asked = prompts._waiting[prompt.id].request
            with suppress(Refusal, *MALFORMED):  # as `answer` does
                if not prompt.cut:
                    reply = asked.reply(Answer(prompt.id, True, answers=[text] * len(prompt.questions)))
                    replies.append((prompt, asked, reply))
            while replies:
                check_allowed(*replies.pop())
                allowed += 1
            prompts.note({"method": "serverRequest/resolved", "params": {"requestId": asked.number}})
        assert not prompts.are_open()
        return allowed

    @fuzzing(100)
    @given(bent(CODEX), st.sampled_from(["1", "NaN", "1e999"]))
    @example(changed(CODEX, 1, "params", "command", to=None), "1")
    @example(changed(CODEX, 1, "params", "additionalPermissions", to=False), "1")
    @example(changed(CODEX, 1, "params", "questions", to=QUESTIONS), "1")
    @example(changed(CODEX, 3, "params", "requestedSchema", to=FORM), "1")
    @example(changed(CODEX, 4, "params", "questions", 1, "id", to="a"), "1")
    @example(changed(CODEX, 5, "params", "questions", to=QUESTIONS), "1")
    @example(changed(CODEX, 1, "id", to=float("nan")), "NaN")
    def attempt(content, text):
        converse(content, text)

    groups, replies, server = count(), [], SimpleNamespace(call=lambda *_, **__: {})
    assert converse(encode(CODEX)) == 5
    attempt()


@pytest.mark.parametrize("stamp", [None, "now", 10**400, [1]], ids=["null", "text", "huge", "list"])
def test_a_request_of_codexs_ends_whatever_the_time_of_its_end(tmp_path, stamp):
    (prompts := Prompts(StartContext(None, str(tmp_path), "tool", None, None, 1))).note(CODEX[1])
    assert prompts.are_open()
    prompts.note({"method": "serverRequest/resolved", "params": {"requestId": 0}, "emittedAtMs": stamp})
    assert not prompts.are_open()


def test_codex_may_ask_for_a_host_without_naming_a_command():
    prompt = Request(0, COMMAND, {"networkApprovalContext": {"host": "h"}}).prompt("p", None)
    assert (prompt.detail, prompt.cut) == ('networkApprovalContext: {"host": "h"}', False)
