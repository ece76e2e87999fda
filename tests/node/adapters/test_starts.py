"""How adapters start a runtime, shown with scripts that stand in for one."""

import os
from types import SimpleNamespace
from typing import get_args

import psutil
import pytest

from runbus.node.adapters.adapter import StartContext, make_adapter
from runbus.node.adapters.codex.adapter import Codex
from runbus.node.adapters.opencode.adapter import OpenCode
from runbus.node.adapters.probes import HelpText, short_lived
from runbus.rules.link.launches import LaunchRecord
from runbus.rules.requests import NewLaunch
from runbus.rules.runtimes import AdapterName, adapter_for
from support.waiting import until

HELP = """Options:
  -c, --config <key=value>
  -p, --profile <NAME>
      --add-dir <DIR>
      --remote <ADDR>  unix://
      --search
      --mcp-config <configs...>
      --settings <file>
      --session <ID>  OPENCODE_SERVER_PASSWORD
"""
# As a wrapper script does, it runs the lasting program as a child, and passes no signal on.
CODEX = f"""case "$*" in
*--help) printf %s '{HELP}';;
*--listen*) for last; do :; done; : > "${{last#unix://}}"; sleep 600;;
app-server*) echo '{{"id": 2}}'; echo '{{"id": 4}}'
    echo '{{"id": 3, "result": {{"config": {{"model": "m"}}}}}}'; sleep 600;;
esac
"""


def script(folder, text):
    (program := folder / "coder").write_text(f"#!/bin/sh\n{text}\n")
    program.chmod(0o700)
    return str(program)


def adapter(kind, folder, *words, task=None):
    command = [script(folder, CODEX), *words]
    record = LaunchRecord("ada", None, "fix", "r1", "node", command, str(folder), "/bin", False, "codex", [])
    return kind(
        StartContext(record, str(folder), "true", task, None, 0), {"PATH": os.defpath, "RUNBUS_SPOOL": "/s"}
    )


def marked(name, value):
    return [
        each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get(name) == value
    ]


@pytest.fixture
def env(tmp_path):
    """An environment that marks what the test starts."""
    yield {"PATH": os.defpath, "MARK": str(tmp_path)}
    for each in marked("MARK", str(tmp_path)):
        each.kill()


@pytest.mark.timeout(20)
@pytest.mark.parametrize("prelude", [":", "trap '' TERM"])
def test_a_probe_is_ended_whole_when_its_time_is_up(tmp_path, env, prelude):
    with short_lived([script(tmp_path, f"{prelude}; sleep 600")], tmp_path, env, 0.5) as probe:
        assert probe.stdout.read() == b""
    until(lambda: not marked("MARK", env["MARK"]))


def test_a_help_that_never_comes_leaves_no_process(tmp_path, env, monkeypatch):
    monkeypatch.setattr("runbus.node.adapters.probes._HELP_SECONDS", 0.5)
    usage = HelpText(SimpleNamespace(command=[script(tmp_path, "sleep 600")], workspace=tmp_path), env)
    assert "gave no answer" in usage.lacking("--config").message
    until(lambda: not marked("MARK", env["MARK"]))


@pytest.mark.parametrize(
    ("name", "text"), [("codex", CODEX), ("acp", "trap '' TERM; exec >&-; sleep 600")], ids=["codex", "acp"]
)
def test_what_an_adapter_started_ends_with_its_agent(shared, room, tmp_path, name, text):
    agent = shared.client.launch(
        room, NewLaunch("local", [script(tmp_path, text)], adapter=name, headless=True)
    )
    assert shared.becomes(agent.name, "exited").exit_code is not None
    until(lambda: not marked("RUNBUS_AGENT", agent.name))


@pytest.mark.parametrize(
    ("kind", "line", "wakes"),
    [
        (Codex, "--profile review", True),
        (Codex, "--add-dir exec", True),
        (Codex, "e=mc2", True),
        (Codex, "exec hello", False),
        (Codex, "--search review", False),
        (Codex, "-p work --unlisted e", False),
        (OpenCode, "--agent web", True),
        (OpenCode, "--prompt run", True),
        (OpenCode, "--agent plan run hello", False),
        (OpenCode, "--print-logs web", False),
    ],
)
def test_a_flags_value_is_not_taken_for_a_subcommand(tmp_path, kind, line, wakes):
    session = ["--session", "s"] if kind is OpenCode else []
    assert (adapter(kind, tmp_path, *line.split(), *session).plan().inbox_only is None) == wakes


@pytest.mark.parametrize(("line", "moved"), [("-p fork -s read-only", False), ("fork -s read-only", True)])
def test_codex_permissions_go_to_the_server_only_when_a_thread_is_continued(tmp_path, line, moved):
    plan = adapter(Codex, tmp_path, *line.split()).plan()
    assert ('sandbox_mode="read-only"' in plan.server, "read-only" not in plan.command) == (moved, moved)


def test_a_short_flag_may_have_its_value_attached(tmp_path):
    plan = adapter(Codex, tmp_path, "fork", "-sread-only", "-cmodel=m").plan()
    assert {'sandbox_mode="read-only"', "model=m"} <= set(plan.server) and "-sread-only" not in plan.command


@pytest.mark.parametrize(
    ("name", "words"), [("claude", ["own"]), ("codex", ["--", "own"]), ("opencode", ["--prompt=own"])]
)
def test_a_task_never_replaces_the_commands_own_prompt(shared, room, tmp_path, name, words):
    request = NewLaunch("local", [script(tmp_path, CODEX), *words], adapter=name, task="task", headless=True)
    agent = shared.client.launch(room, request)
    assert "--task gives another" in shared.becomes(agent.name, "exited").detail


@pytest.mark.parametrize("failing", ["GET", "POST"])
def test_opencode_gets_its_task_once_although_a_request_fails(tmp_path, monkeypatch, failing):
    failures, prompts = [TimeoutError()], []

    def call(method, path, body=None):
        if method == "POST":
            prompts.append(body["parts"][0]["text"])
        if method == failing and failures:
            raise failures.pop()
        return {}

    opencode = adapter(OpenCode, tmp_path, "--session", "s", task="the-task")
    opencode.plan()
    monkeypatch.setattr(opencode, "_connect", lambda: SimpleNamespace(call=call))
    with pytest.raises(TimeoutError):
        opencode.look()
    assert opencode.look().presence == "idle"
    assert prompts == ["the-task"]


@pytest.mark.parametrize("name", [name for name in get_args(AdapterName) if name != "generic"])
def test_each_named_adapter_is_found_and_chosen_by_its_command(tmp_path, name):
    command = ["/bin/coder", "--acp"] if name == "acp" else [f"/bin/{name}"]
    record = SimpleNamespace(adapter=adapter_for(command), command=command)
    made = make_adapter(StartContext(record, str(tmp_path), "true", None, None, 0), {})
    assert type(made).__name__.lower() == name
