"""What the Claude Code adapter makes of transcripts and hook input, with no runtime."""

import json
import subprocess
import threading
import time
import uuid
from datetime import UTC, datetime

import pytest

from runbus.node.adapters.claude.conversation import Conversation
from runbus.node.adapters.claude.prompts import Facts, Prompts
from runbus.node.adapters.claude_hook import MOST_REQUEST_BYTES
from runbus.node.adapters.growing_file import MOST_ROW_BYTES
from runbus.node.launch.shim import python_command
from runbus.rules.link.reports import Answer, CallUsage, TurnReport
from support.waiting import until

SINCE = time.time() - 100
COMMAND = {"command": "rm -r build", "dangerouslyDisableSandbox": True}


def row(kind, at=None, **fields):
    stamp = datetime.fromtimestamp(at or time.time(), UTC).isoformat()
    return {"type": kind, "uuid": str(uuid.uuid4()), "timestamp": stamp, **fields}


def asks(at=None):
    return row("user", at, turnOrigin="human", message={"content": "Go."})


def says(call, block, output=1, stop=None, at=None):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    usage = {"input_tokens": 5, "output_tokens": output, "cache_read_input_tokens": None}
    message = {"id": call, "model": "m", "content": [block], "usage": usage, "stop_reason": stop}
    return row("assistant", at, message=message)


def ends(at=None):
    return row("system", at, subtype="turn_duration")


class Transcript(Conversation):
    def __init__(self, folder):
        super().__init__(str(folder / "session.jsonl"), SINCE, turns_only=False)

    def add(self, *rows):
        with open(self.path, "a") as file:
            file.writelines(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in rows)
        self.catch_up(is_idle=False)
        return self.take()


def test_a_call_counts_once_with_its_final_tokens_and_not_if_it_came_before_the_launch(tmp_path):
    transcript, old = Transcript(tmp_path), SINCE - 1
    reports = transcript.add(asks(old), says("old", "Old.", 9, "end_turn", old), ends(old))
    reports += transcript.add(asks(), says("a", "One."))
    reports += transcript.add(says("a", "Two.", 70, "end_turn"), says("a", "Three.", 70, "end_turn"), ends())
    assert [each.turn or each.usage for each in reports] == [
        TurnReport("started"),
        CallUsage("m", 5, 70),
        TurnReport("completed", "One.\nTwo.\nThree."),
    ]
    assert {each.key for each in Transcript(tmp_path).add()} == {each.key for each in reports}


def test_a_limit_has_its_end_and_a_turn_with_no_last_row_ends_when_the_runtime_is_idle(tmp_path):
    transcript = Transcript(tmp_path)
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your limit"}]}
    limit = {"isApiErrorMessage": True, "error": "rate_limit", "quotaLimits": {"resetsAt": 1234}}
    _, failed, _ = transcript.add(asks(), row("assistant", message=message, **limit), asks())
    assert failed.turn == TurnReport("failed", "You've hit your limit", "rate-limit", 1234)
    (ended,) = until(lambda: transcript.catch_up(is_idle=True) or transcript.take())
    assert ended.turn == TurnReport("interrupted")


def test_malformed_and_huge_rows_hide_nothing_that_follows(tmp_path):
    whole = says("a", "Fine.", 3, "end_turn")
    odd = (None, 1, "x", [], [1], {}, {"type": []}, float("inf"))
    broken = [{**each, name: value} for each in (asks(), whole) for name in each for value in odd]
    broken += [
        row("assistant", message={**whole["message"], name: v}) for name in whole["message"] for v in odd
    ]
    transcript = Transcript(tmp_path)
    transcript.add("{", "[]", "[" * 100_000, says("huge", "x" * MOST_ROW_BYTES), *broken, ends())
    usage, _, end = transcript.add(asks(), says("b", "y" * 100_000, 8, "end_turn"), ends())[-3:]
    assert (usage.usage.output, end.turn.state) == (8, "completed")
    assert 2048 <= len(end.turn.words) < 3000


@pytest.fixture
def hook(tmp_path):
    """Start the real hook with this input."""
    started = []

    def start(given):
        command = python_command("node.adapters.claude_hook", str(tmp_path / "spool"), str(tmp_path))
        started.append(process := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        with process.stdin:
            process.stdin.write(given if isinstance(given, bytes) else json.dumps(given).encode())
        return process

    yield start
    for each in started:
        each.kill()
        each.wait()
        each.stdout.close()


@pytest.mark.parametrize(
    "given",
    [b"", b"[" * MOST_REQUEST_BYTES, {"tool_name": "AskUserQuestion", "tool_input": {"questions": [1]}}],
    ids=["empty", "huge", "misshapen"],
)
def test_a_prompt_that_cannot_be_read_is_left_to_the_dialog(tmp_path, hook, given):
    prompts, process = Prompts(str(tmp_path)), hook(given)
    facts = Facts("waiting", 0, Transcript(tmp_path).tool_calls)
    until(lambda: prompts.catch_up(facts) or process.poll() == 0)
    assert (process.stdout.read(), prompts.take()) == (b"", [])


@pytest.mark.parametrize(("source", "how"), [("hook", "taken"), ("user_temporary", "elsewhere")])
def test_an_answer_counts_only_if_the_transcript_says_that_it_won(tmp_path, hook, source, how):
    transcript, prompts = Transcript(tmp_path), Prompts(str(tmp_path))
    facts = Facts("waiting", 0, transcript.tool_calls)
    transcript.add(says("a", {"type": "tool_use", "id": "t", "name": "Bash", "input": COMMAND}))
    process = hook({"tool_name": "Bash", "tool_input": COMMAND})
    (opened,) = until(lambda: prompts.catch_up(facts) or prompts.take())
    assert opened.prompt.detail == "rm -r build\ndangerouslyDisableSandbox: true"

    def runtime():
        assert "not now" in json.load(process.stdout)["hookSpecificOutput"]["decision"]["message"]
        result = {"content": [{"type": "tool_result", "tool_use_id": "t"}]}
        transcript.add(row("user", message=result, permissionDecision={"source": source}))

    threading.Thread(target=runtime).start()
    denial = Answer(opened.prompt.id, allow=False, reason="not now")
    assert prompts.answer(denial, lambda: facts) == (how == "taken")
    assert not prompts.answer(denial, lambda: facts)

    after_a_crash = Prompts(str(tmp_path))
    after_a_crash.catch_up(facts)
    again, closed = after_a_crash.take()
    assert (again, closed.closed.how) == (opened, how)
    after_a_crash.take()
    assert [each.name for each in tmp_path.iterdir()] == ["session.jsonl"]


@pytest.mark.parametrize(("error", "kind"), [({}, "network"), ({"status": 429}, "rate-limit")])
def test_retries_that_hold_a_call_for_long_are_one_failure_until_it_succeeds(tmp_path, error, kind):
    def retry(seconds):
        return row("system", subtype="api_error", error=error, retryInMs=1000 * seconds)

    transcript = Transcript(tmp_path)
    assert len(transcript.add(asks(), retry(1), retry(8))) == 1
    (failed,) = transcript.add(retry(32), retry(40))
    assert failed.turn.failure == kind
    after = transcript.add(says("a", "Back.", stop="end_turn"), ends())
    assert [each.turn.state for each in after if each.turn] == ["started", "completed"]


def test_only_the_same_request_again_is_a_retry(tmp_path):
    def requests(*digests):
        return [row("api-request", SINCE + 20 * at, requestDigest=it) for at, it in enumerate(digests, 1)]

    transcript = Transcript(tmp_path)
    assert len(transcript.add(asks(), *requests("a", "b", "c", "d"))) == 1
    (failed,) = transcript.add(*requests("e", "e", "e", "e"))
    assert failed.turn.failure == "network"
