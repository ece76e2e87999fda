"""Starts, sessions and settings, in which each runtime has its own ways."""

import json
import subprocess
import urllib.error
import urllib.request

import psutil
import pytest

from support.hub import note, refused
from support.model import Call
from support.site import PATIENCE, mail_in
from support.waiting import until

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize(("name", "keys"), [("claude", ["Down", "Enter"]), ("codex", ["Enter"])])
def test_an_untrusted_workspace_holds_the_start_and_says_why(site, model, name, keys):
    runtime = site.runtime(name, trusted=False)
    subprocess.run(["git", "init", "-q", runtime.workspace], env=runtime.env, check=True)
    agent = site.launch(runtime, task="the-task", state="starting")
    assert "trust the workspace" in agent.until(lambda: agent.record.detail)
    assert f"runbus agent terminal {agent.name}" in agent.record.detail
    sent = agent.direct("early-mail")
    agent.reaches(sent, "node-stored")
    assert model.turns == []

    agent.press(*keys)
    agent.becomes(state="ready", detail=None)
    agent.reaches(sent)
    agent.until(lambda: model.heard("early-mail"))
    assert (model.heard("the-task"), model.heard("early-mail")) == (1, 1)
    assert "the-task" in model.turns[0].fresh


def test_a_headless_start_at_a_login_says_so(site):
    runtime = site.runtime("codex")
    (runtime.home / ".codex/config.toml").write_text(
        "check_for_update_on_startup = false\nanalytics.enabled = false"
    )
    agent = site.launch(runtime, headless=True, state="starting")
    detail = agent.until(lambda: agent.record.detail)
    assert "log in" in detail
    assert "without --headless" in detail


@pytest.mark.parametrize(("name", "command"), [("claude", "/clear"), ("codex", "/new"), ("opencode", "/new")])
def test_a_new_session_suspends_direct_mail_until_a_rebind(site, model, name, command):
    agent = site.launch(name)
    agent.reaches(agent.direct("in-the-old"))
    agent.until(lambda: "Done." in agent.screen())
    agent.becomes(presence="idle")
    agent.enter(command)
    if name == "opencode":
        agent.until(lambda: "Ask anything" in agent.screen())
        agent.enter("its first prompt makes the session")
    agent.becomes(state="suspended")
    assert "agent rebind" in agent.record.detail
    agent.kill_bridge()
    sent = agent.direct("in-the-new")
    agent.reaches(sent, "node-stored")
    agent.steps_pass()
    assert (agent.record.state, agent.state_of(sent)) == ("suspended", "node-stored")

    assert site.client.rebind(agent.name).state == "ready"
    agent.reaches(sent)
    agent.until(lambda: model.heard("in-the-new"))
    assert "in-the-old" not in model.turns[-1].whole


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_empty_conversation_can_be_resumed(site, name):
    agent = site.launch(name)
    agent.runtime_process().terminate()
    agent.becomes(state="exited")
    site.client.resume_agent(agent.name)
    agent.reaches(agent.direct("hello"))


def resumed(site, model, name, *flags):
    """An agent that answered `the-prompt`, exited, was resumed and then took a second turn."""
    agent = site.launch(name, *flags)
    agent.until(lambda: "Done." in agent.screen())
    agent.becomes(presence="idle")
    agent.runtime_process().terminate()
    agent.becomes(state="exited")
    site.client.resume_agent(agent.name)
    agent.reaches(agent.direct("later"))
    agent.until(lambda: model.heard("later"))
    assert model.heard("the-prompt") == 1
    return agent


def test_a_resumed_claude_keeps_its_flags_and_not_its_bare_prompt(site, model):
    words = (
        resumed(site, model, "claude", "--verbose", "the-prompt", "--model", "m").runtime_process().cmdline()
    )
    assert " --verbose --model m " in " ".join(words) and "the-prompt" not in words


@pytest.mark.parametrize(
    ("flags", "approval", "sandbox"),
    [
        ("--yolo", "never", "danger-full-access"),
        ("-s workspace-write -a never", "never", "workspace-write"),
        ("-c sandbox_mode=workspace-write --add-dir ../home", "on-request", "workspace-write"),
    ],
)
def test_a_resumed_codex_keeps_its_permissions_and_not_its_bare_prompt(site, model, flags, approval, sandbox):
    home = resumed(site, model, "codex", *flags.split(), "the-prompt").runtime.home
    rows = [
        json.loads(line) for path in home.rglob("rollout-*.jsonl") for line in path.read_bytes().splitlines()
    ]
    turns = [row["payload"] for row in rows if row["type"] == "turn_context"]
    assert [(each["approval_policy"], each["sandbox_policy"]["type"]) for each in turns] == [
        (approval, sandbox)
    ] * 2
    roots = [each["sandbox_policy"].get("writable_roots", []) for each in turns]
    assert [str(home) in each for each in roots] == ["--add-dir" in flags] * 2


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_the_bus_tools_need_approval_unless_the_operator_allows_them(site, model, name):
    model.script = lambda turn: Call("runbus", "send", {"to": ["operator"], "text": "hi"})
    agent = site.launch(name, task="go")
    agent.becomes(presence="approval")
    assert site.client.log(site.run) == []


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_unread_mail_is_announced_at_the_next_prompt(site, model, name):
    agent = site.launch(name)
    agent.reaches(site.client.send(note("quiet", agent.name, mode="inbox"), site.run), "node-stored")
    agent.enter("carry on")
    agent.until(lambda: model.heard("carry on"))
    assert model.heard("1 unread message")
    assert not model.heard("quiet")


def test_claude_keeps_the_users_settings_and_edits_none(site, model):
    runtime = site.runtime("claude")
    own = json.dumps(
        {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo own-hook"}]}]}}
    )
    (runtime.workspace / "own.json").write_text(own)
    agent = site.launch(runtime, "--settings", "own.json", "--append-system-prompt", "own-flag", task="go")
    whole = agent.until(lambda: model.turns)[0].whole
    assert all(words in whole for words in ("own-hook", "own-flag", f"You are {agent.name}"))
    assert [path.read_text() for path in runtime.workspace.iterdir()] == [own]
    assert "runbus" not in (runtime.home / ".claude.json").read_text().replace("mcp__runbus", "")
    assert not (runtime.home / ".claude/settings.json").exists()


@pytest.mark.parametrize("accept", [False, True])
def test_claude_without_permission_checks_takes_mail_only_if_the_operator_says_so(site, model, accept):
    runtime = site.runtime("claude")
    runtime.env["IS_SANDBOX"] = "1"
    settings = json.dumps({"skipDangerousModePermissionPrompt": True})
    agent = site.launch(
        runtime, "--permission-mode", "bypassPermissions", "--settings", settings, accept_inbound=accept
    )
    sent = agent.direct("hello")
    if accept:
        agent.reaches(sent)
    else:
        agent.becomes(presence="approval")
        agent.steps_pass()
        assert (agent.state_of(sent), model.turns) == ("adapter-submitted", [])


def test_opencode_needs_its_password_and_keeps_the_users_agent(site, model):
    agent = site.launch("opencode", "--agent", "plan")
    process = agent.runtime_process()
    password = process.environ()["OPENCODE_SERVER_PASSWORD"]
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if password in " ".join(each.info["cmdline"] or [])
    ]
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"http://127.0.0.1:{process.cmdline()[-1]}/session")
    agent.reaches(agent.direct("hello"))
    assert "plan mode" in agent.until(lambda: model.turns)[0].fresh.lower()


def test_a_pause_holds_direct_mail_which_can_still_be_read_or_cancelled(site, model):
    agent = site.launch("codex")
    agent.steps_pass()
    agent.process("spool_queue").suspend()
    read, cancelled, kept = (agent.direct(text) for text in ("read", "cancelled", "kept"))
    agent.until((agent.spool / "direct" / kept.id).exists)
    site.client.change_wakes(site.run, paused=True)
    agent.until((agent.spool / "paused").exists)
    agent.kill_bridge()  # and not resumed, since it may have been stopped in the middle of a step
    agent.steps_pass()
    assert [each["id"] for each in agent.tool("inbox")] == [read.id, cancelled.id, kept.id]

    agent.tool("read", read.id)
    site.client.cancel(cancelled.deliveries[0].id)
    agent.reaches(read, "tool-read")
    agent.reaches(cancelled, "cancelled")
    site.client.change_wakes(site.run, paused=False)
    agent.reaches(kept)
    assert agent.until(lambda: [mail for turn in model.turns for mail in mail_in(turn.fresh)]) == [
        (kept.id, "kept")
    ]


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "gemini"])
def test_a_program_that_lacks_what_its_adapter_needs_is_inbox_only(site, name):
    runtime = site.runtime(name)
    program = runtime.home / name
    program.write_text('#!/bin/sh\ncase "$*" in *--help) echo "usage: old";; *) exec sleep 600;; esac\n')
    program.chmod(0o700)
    runtime.command = [str(program)]
    agent = site.launch(runtime)
    agent.becomes(direct=False)
    assert "inbox-only" in agent.record.detail
    assert "does not offer" in agent.record.detail
    refused(agent.direct, "hello")
    sent = site.client.send(note("hello", agent.name), site.run)
    agent.until(lambda: [each["id"] for each in agent.tool("inbox")] == [sent.id])


def test_claude_gets_its_key_from_the_shell_that_launches_it(site, model):
    runtime = site.runtime("claude")
    shell = runtime.env | {"ANTHROPIC_AUTH_TOKEN": "from-the-shell"}
    where = ["--run", site.run, "--workspace", str(runtime.workspace), "--headless"]
    assert site.hub.runbus("launch", *where, "--task", "go", "--json", "--", *runtime.command, env=shell).ok
    assert until(lambda: model.turns, PATIENCE)[0].key == "Bearer from-the-shell"
