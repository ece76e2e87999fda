"""The ACP host's reports and answers, with an agent that sends whatever the test gives it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from runbus.node.adapters.acp.adapter import Acp
from runbus.node.adapters.acp.gemini_usage import GeminiUsage
from runbus.node.adapters.adapter import RuntimeInput, StartContext
from runbus.rules.link.launches import LaunchRecord
from runbus.rules.link.reports import Answer, CallUsage
from runbus.rules.refusal import Refusal
from support.waiting import until

# A prompt is a JSON list of what to send. The agent logs the answers that it gets, and exits at a null.
AGENT = """
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    if "method" not in call:
        print(line, end="", file=open(sys.argv[1], "a"), flush=True)
    elif call["method"] == "session/prompt":
        for each in json.loads(call["params"]["prompt"][-1]["text"]):
            if each is None:
                sys.exit(1)
            print(each if isinstance(each, str) else json.dumps({"id": call["id"], **each}), flush=True)
    elif "id" in call:
        print(json.dumps({"id": call["id"], "result": {"protocolVersion": 1, "sessionId": "s"}}), flush=True)
"""


def update(kind, **more):
    return json.dumps({"method": "session/update", "params": {"update": {"sessionUpdate": kind, **more}}})


def asking(id, call, *kinds):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    params = {"toolCall": call, "options": options}
    return {"id": id, "method": "session/request_permission", "params": params}


class Host:
    def __init__(self, folder):
        self._log = Path(folder, "answers")
        self._log.touch()
        command = [sys.executable, "-c", AGENT, str(self._log)]
        record = LaunchRecord("ada", None, "work", "run-1", "n1", command, folder, folder, True, "acp", [])
        self.context = StartContext(record, folder, "true", None, None, 0)
        self.adapter, self.reports = Acp(self.context, {}), []
        command = self.adapter.plan().command
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, env={"PATH": os.defpath}
        )

    def step(self):
        with suppress(OSError):
            status = self.adapter.look()
            self.reports += self.adapter.reports()
            return status

    def sends(self, *messages):
        until(self.step)
        self.adapter.submit(RuntimeInput("s", "key", json.dumps(messages)))

    def gets(self, field, count):
        until(lambda: (self.step(), sum(bool(getattr(each, field)) for each in self.reports) >= count)[1])
        return [getattr(each, field) for each in self.reports if getattr(each, field)]

    def answers(self, count):
        until(lambda: self._log.read_text().count("\n") >= count)
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def host():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # short enough for a socket
        running = Host(folder)
        with running.process:
            yield running
            running.process.terminate()


def test_malformed_and_huge_messages_leave_the_turn_its_end(host):
    host.sends(
        "not json",
        "[" * 100_000,
        json.dumps({"method": "session/update", "params": 3}),
        update("agent_message_chunk"),
        {"id": "bad", "method": "session/request_permission", "params": {"options": [1]}},
        update("agent_message_chunk", content={"text": "earlier"}),
        update("tool_call", toolCallId="c"),
        update("agent_message_chunk", content={"text": "x" * 1_000_000}),
        {"result": {"stopReason": "end_turn"}},
    )
    _, end = host.gets("turn", 2)
    assert (end.state, set(end.words), len(end.words) < 10_000) == ("completed", {"x"}, True)
    assert host.answers(1)[0]["error"]["code"] == -32602
    host.sends({"result": 7})
    assert host.gets("turn", 4)[-1].state == "failed"


def test_an_edit_is_asked_as_a_diff(host):
    edit = {"type": "diff", "path": "a.py", "oldText": "a\nb\n", "newText": "a\nc\n"}
    host.sends(asking("first", {"content": [edit]}), asking("second", {"content": [edit | {"newText": 7}]}))
    first, second = host.gets("prompt", 2)
    assert first.detail == '{"type": "diff", "path": "a.py"}\n a\n-b\n+c\n '
    assert '"oldText": "a\\nb\\n", "newText": 7' in second.detail


def test_an_answer_is_for_one_request_and_one_time(host):
    kinds = ("allow_always", "allow_once", "reject_once")
    host.sends(
        update("tool_call", toolCallId="c", title="Run", rawInput={"command": "rm it"}),
        asking("first", {"toolCallId": "c"}, *kinds),
        asking("second", {"title": "x" * 200_000}, *kinds),
        asking("third", {}, "allow_always", "reject_always"),
    )
    first, second, third = host.gets("prompt", 3)
    assert "rm it" in first.detail and (first.cut, second.cut) == (False, True)
    with pytest.raises(Refusal):
        host.adapter.answer(Answer(third.id, True))
    assert host.adapter.answer(Answer(third.id, False))
    assert host.adapter.answer(Answer(first.id, True))
    assert not host.adapter.answer(Answer(first.id, False))
    host.process.stdin.write(b"2\n6\n")  # the first was meant for the first request
    assert [each.how for each in host.gets("closed", 3)] == ["taken", "taken", "elsewhere"]
    assert not host.adapter.answer(Answer(second.id, True))
    chosen = {each["id"]: each["result"]["outcome"].get("optionId") for each in host.answers(3)}
    assert chosen == {"first": "allow_once", "second": "reject_once", "third": None}


def test_a_long_retry_is_a_failure_that_a_new_bridge_still_learns_of(host):
    retries = (f"[Retry 1/10] Rate limit exceeded. Retrying in {wait}s..." for wait in (5, 40, 40))
    host.sends(*(update("agent_thought_chunk", content={"text": text}) for text in retries), asking(0, {}))
    until(lambda: host.adapter.look().presence == "approval")
    assert host.adapter.reports()  # and that bridge dies before it stores them
    host.adapter = Acp(host.context, {})
    _, failed = host.gets("turn", 2)
    assert (failed.state, failed.failure) == ("failed", "rate-limit") and failed.retry_at > time.time()


def test_the_failure_that_ends_an_agent_is_reported(host):
    host.sends({"error": {"code": -32000, "message": "Not now"}}, None)
    assert host.gets("turn", 2)[-1].failure == "login"


def test_geminis_calls_count_once_with_its_sub_agents_and_not_from_before_the_launch(tmp_path):
    def row(id, year=2030, tokens=None):
        tokens = tokens or {"input": 100, "cached": 30, "output": 5, "thoughts": 2}
        return json.dumps(
            {"id": id, "timestamp": f"{year}-01-01T00:00:00.000Z", "tokens": tokens, "model": "m"}
        )

    (sub := tmp_path / ".gemini/tmp/work/chats/12345678-9").mkdir(parents=True)
    (sub / "sub.jsonl").write_text(row("sub") + "\n")
    rows = [row("old", 2001), '"tokens"', row("bad", tokens=[1]), row("own"), row("own"), row("late")]
    (log := sub.parent / "session-0-12345678.jsonl").write_text("\n".join(rows))
    usage = GeminiUsage({"GEMINI_CLI_HOME": str(tmp_path)}, since=1.5e9)
    found = {each.key: each.usage for each in usage.reports(sub.name)}
    assert found == dict.fromkeys(("gemini:own", "gemini:sub"), CallUsage("m", 70, 7, 30))
    with log.open("a") as file:
        file.write("\n")
    assert [each.key for each in usage.reports(sub.name)] == ["gemini:late"]
