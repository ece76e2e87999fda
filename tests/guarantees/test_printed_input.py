"""What runtimes, engines and git print is read or left out. It never ends in an error that is no refusal."""

import json
import os
import re
from contextlib import closing, suppress
from itertools import count
from types import SimpleNamespace

import msgspec
import pytest
from guarantees.documents import bent, fuzzing, made_of, spliced
from hypothesis import example, given
from hypothesis import strategies as st

from runbus.client.mail import route
from runbus.node.adapters.acp.gemini_usage import GeminiUsage
from runbus.node.adapters.adapter import StartContext
from runbus.node.adapters.claude import prompts as claude_prompts
from runbus.node.adapters.claude.conversation import Conversation
from runbus.node.adapters.claude.tool_calls import ToolCalls
from runbus.node.adapters.codex.rollouts import Rollouts
from runbus.node.adapters.opencode import prompts as opencode_prompts
from runbus.node.adapters.opencode.sessions import Sessions
from runbus.node.engines import container
from runbus.node.engines.job_list import JobStatus
from runbus.node.engines.jobs import PREFIX
from runbus.node.engines.slurm import Slurm
from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import new_key
from runbus.rules.git.runner import Git
from runbus.rules.git.trees import check_tree
from runbus.rules.limits import Limits
from runbus.rules.link.launches import Resolved
from runbus.rules.link.report_limits import bounded
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch, NewRun
from runbus.store.agents import launches, reports
from runbus.store.db import statedir
from runbus.store.db.sql import Transaction
from runbus.store.runs import runs
from runbus.store.views import digest

pytestmark = pytest.mark.timeout(600)

AT = {"timestamp": "2020-01-01T00:00:00Z"}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in (rows if isinstance(rows, list) else [rows])))
    return str(path)


def claude_row(number, kind, **fields):
    return {"type": kind, "uuid": f"u{number}", **AT, **fields}


USE = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "ls"}}
ANSWER = {"id": "m", "model": "claude-sonnet-4-5", "content": [{"type": "text", "text": "t"}, USE]}
CLAUDE = [
    claude_row(1, "user", turnOrigin="human", turnPosition={"turnIndex": 1}, message={"content": "Go."}),
    claude_row(2, "system", subtype="api_error", error={"status": 429, "message": "m"}, retryInMs=60_000),
    claude_row(3, "assistant", message=ANSWER | {"usage": {"input_tokens": 5}, "stop_reason": "end_turn"}),
    claude_row(4, "assistant", isApiErrorMessage=True, quotaLimits={"resetsAt": 9}, message={"content": []}),
]


def claude(folder, rows):
    conversation = Conversation(write_rows(folder / "s.jsonl", rows), 0, turns_only=False)
    conversation.catch_up(is_idle=False)
    conversation.tool_calls.behind("", 0)
    return conversation.take()


QUESTIONS = [{"question": "q", "options": [{"label": "l", "description": "d"}]}]
CLAUDE_PROMPTS = [
    {"tool_name": "AskUserQuestion", "tool_input": {"questions": QUESTIONS}, "agent_id": "a"},
    {"tool_name": "Edit", "tool_input": {"file_path": "f", "old_string": "a", "new_string": "b"}},
]


def claude_hook(folder, requests):
    for number, each in enumerate(requests if isinstance(requests, list) else [requests]):
        write_rows(folder / f"{number}-a.request", [each])
    prompts = claude_prompts.Prompts(str(folder))
    prompts.catch_up(claude_prompts.Facts("waiting", 0, ToolCalls()))
    return prompts.take()


def codex_row(kind, **facts):
    return {**AT, "type": "event_msg", "payload": {"type": kind, "turn_id": "t", **facts}}


TOKENS = {"input_tokens": 100, "cached_input_tokens": 30, "output_tokens": 7}
CODEX = [
    codex_row("task_started"),
    codex_row("token_usage_record", model="gpt-5", usage=TOKENS, thread_token_usage={"total_tokens": 1}),
    codex_row("token_count", rate_limits={"primary": {"used_percent": 100, "resets_at": 2e9}}),
    codex_row("task_complete", error={"message": "m", "codex_error_info": "usage_limit_exceeded"}),
]


def codex(folder, rows):
    rollouts = Rollouts(StartContext(None, str(folder), "tool", None, None, 1))
    rollouts.follow(write_rows(folder / "rollout.jsonl", rows), own=True)
    return rollouts.take()


GEMINI = [{**AT, "id": "g", "model": "gemini-2.5-pro", "tokens": {"input": 9, "cached": 2, "output": 1}}]


def gemini(folder, rows):
    write_rows(folder / ".gemini/tmp/p/chats/session-1-s.jsonl", rows)
    return list(GeminiUsage({"GEMINI_CLI_HOME": str(folder)}, 0).reports("s"))


REPLY = {"role": "assistant", "parentID": "p", "providerID": "openai", "modelID": "gpt-5", "cost": 0.1}
REPLY |= {"tokens": {"input": 1, "output": 1, "cache": {"read": 0, "write": 0}}}
ERROR = {"name": "APIError", "data": {"statusCode": 429, "responseHeaders": {"retry-after": "9"}}}
OPENCODE = [
    [
        {"info": REPLY | {"time": {"created": 2000, "completed": 3000}, "error": ERROR}, "parts": []},
        {"info": {"id": "p", "role": "user", "time": {"created": 1000}}, "parts": [{}]},
    ],
    {"other": {"type": "retry", "message": "m", "next": 2e12}},
    [{"id": "a", "permission": "bash", "metadata": {"command": "ls"}}, {"id": "b", "questions": QUESTIONS}],
]


def opencode(folder, answers):
    """Its server's answers are the messages, the sessions' statuses and the prompts."""
    messages, statuses, asked = [*answers, [], {}, []][:3] if isinstance(answers, list) else [answers] * 3
    paths = {"/session/status": statuses, "/permission": asked}
    api = SimpleNamespace(call=lambda _, path: paths.get(path, []), messages=lambda _: iter(messages))
    sessions, prompts = (
        Sessions(0),
        opencode_prompts.Prompts(StartContext(None, str(folder), "", None, None, 1)),
    )
    sessions.note_all()
    prompts.look(api, True)
    with suppress(ConnectionError):  # the bridge asks again
        return [*sessions.reports(api, "s"), *prompts.reports()]
    return []


# Each reader, what it is given, and how many reports that makes while it is whole.
RUNTIMES = [(claude, CLAUDE, 5), (claude_hook, CLAUDE_PROMPTS, 4), (codex, CODEX, 3), (gemini, GEMINI, 1)]
RUNTIMES += [(opencode, OPENCODE, 5)]


@pytest.mark.parametrize(("read", "good", "facts"), RUNTIMES, ids=[each[0].__name__ for each in RUNTIMES])
def test_what_is_made_of_a_runtimes_damaged_output_can_be_stored_and_shown(read, good, facts, tmp_path):
    def store(printed):
        (folder := tmp_path / str(next(numbers))).mkdir()
        found = list(filter(None, map(bounded, read(folder, printed))))
        tx.connection.execute("SAVEPOINT example")
        try:
            reports.record(tx, run, agent, found)
            assert msgspec.json.encode(digest.gather(tx, THE_OWNER, Limits(), run, None))
        finally:
            tx.connection.execute("ROLLBACK TO example")
        return found

    @fuzzing(60)
    @given(bent(good))
    def attempt(printed):
        store(json.loads(printed))

    statedir.migrate(tmp_path / "db")
    with closing(Transaction(tmp_path / "db", Limits())) as tx:
        tx.connection.execute("BEGIN")
        run, numbers = runs.create(tx, THE_OWNER, NewRun("work")).id, count()
        launch = NewLaunch("local", ["claude"]), Resolved("/bin/true", "/", "/bin")
        agent = launches.create(tx, THE_OWNER, run, new_key(), *launch)
        assert len(store(good)) == facts
        attempt()


def test_a_damaged_line_of_squeue_is_refused_or_leaves_the_other_jobs_as_they_are():
    @fuzzing(150)
    @given(spliced(f"12|{PREFIX}a|PENDING|0|256|Priority".encode()))
    @example(f"12|{PREFIX}a|FAILED|0|{'9' * 5000}|None".encode())
    def attempt(line):
        printed = f"{line.decode(errors='replace')}\n13|{PREFIX}b|RUNNING|0|0|None\n"
        slurm._commands = SimpleNamespace(run=lambda *_: printed)  # no command of Slurm's runs
        with suppress(Refusal):
            assert slurm.list_jobs()[f"{PREFIX}b"].state == "running"

    slurm = Slurm()
    attempt()


def test_a_damaged_line_of_ps_is_refused_or_ends_no_container_that_it_names(monkeypatch):
    name = f"{PREFIX}a"

    def listed(line):
        printed = f"A warning.\n{line}\n{PREFIX}b 0123456789ac Exited (3) 1 second ago\n"
        monkeypatch.setattr(container, "ask", lambda *_: printed)  # neither Podman nor Docker runs
        (engine := container.Container()).use(SimpleNamespace(engine_program="podman"))
        jobs = engine.list_jobs()
        assert jobs.pop(f"{PREFIX}b") == JobStatus("ended", "0123456789ac", exit_code=3)
        return jobs

    @fuzzing(150)
    @given(spliced(f"{name} 0123456789ab Up 2 hours".encode()))
    @example(f"{name} 0123456789ab ".encode())
    @example(f"\x1b[1m{name}\x1b[0m 0123456789ab Up 2 hours".encode())
    @example(f'{{"Names": "{name}", "Status": "Up 2 hours"}}'.encode())
    @example(f"{name} 0123456789ab Exited ({'9' * 5000})".encode())
    @example(f"{name} {'9' * 5000} Up 2 hours".encode())
    def attempt(content):
        with suppress(Refusal):
            jobs = listed(line := content.decode(errors="replace"))
            assert all(each.state == "running" and len(each.id) <= 64 for each in jobs.values())
            assert name not in line or any(name in each for each in jobs if re.fullmatch(r"[\w.-]+", each))

    assert listed(f"{name} 0123456789ab Up 2 hours") == {name: JobStatus("running", "0123456789ab")}
    attempt()


_ODD = (*' \t\n\r"\\:*-é\udcff\u2028', "diff --git a b", "@@ ", "1\t2\t")
NAMES = made_of(*_ODD).map(lambda it: os.fsencode(it)[:99] or b"a")
TEXTS = made_of(*_ODD, "\0").map(os.fsencode)


def test_git_names_each_changed_file_whatever_its_name_content_and_subject(api, clone):
    def get(view, **query):
        return api.operator.http.call("GET", route("runs", api.run, view, **query))

    @fuzzing(6)
    @given(st.dictionaries(NAMES, TEXTS, min_size=1, max_size=4), TEXTS)
    def attempt(files, subject):
        clone.git("switch", "-q", "--detach", base)
        for name, text in files.items():
            (clone.path / os.fsdecode(name)).write_bytes(text)
        clone.git("add", "-A")
        clone.git("commit", "-qm", "a" + subject.replace(b"\0", b"").decode(errors="replace"))
        api.use_repository(clone)
        found = get("comparison", commit=clone.head)["files"]
        assert {each["path"] for each in found} == {each.decode(errors="backslashreplace") for each in files}
        assert all(each["hunks"] is not None for each in found)
        assert [each["id"] for each in get("changes", commit=clone.head)["commits"]] == [clone.head]

    base = clone.head
    attempt()


def test_empty_lines_among_gits_attributes_are_each_read_once(clone):
    """Read again from each line's start, they would outlast the test's time limit."""
    commit = clone.commit({".gitattributes": "\n" * 10**6 + "# a\n  *.bin filter=lfs\n"})
    with pytest.raises(Refusal, match="Git LFS"):
        check_tree(Git(str(clone.path / ".git")), commit)
