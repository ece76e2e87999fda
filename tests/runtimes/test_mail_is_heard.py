"""Ways in which a runtime could keep mail from its model."""

import json
import shutil
import stat
from pathlib import Path

import pytest

from support.hub import note
from support.model import Call, Delegate, Shell
from support.site import Gate, mail_in

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_first_prompt_waits_for_a_slow_server_and_shows_its_tools(site, model, name):
    runtime = site.runtime(name)
    # The launch's tool is a shell script. This wrapper makes it slow to start as a server.
    program = runtime.home / name
    program.write_text(
        '#!/bin/sh\ntool=$(command -v runbus-agent)\ngrep -q sleep "$tool" ||'
        f""" sed -i '1a [ "$1" != mcp ] || sleep 2' "$tool"\nexec {runtime.command[0]} "$@"\n"""
    )
    program.chmod(0o700)
    runtime.command[0] = str(program)
    agent = site.launch(runtime, task="go")
    assert "mcp__runbus__send" in agent.until(lambda: model.turns)[0].tools


@pytest.mark.parametrize("given", ["config", "flag", "profile", "exec"])
def test_a_sandboxed_codex_uses_its_spool_and_keeps_the_users_writable_roots(site, model, given):
    runtime = site.runtime("codex")
    own, added, other = (runtime.home / each for each in ("own", "added", "other"))
    for each in (own, added, other):
        each.mkdir()
    roots = f"sandbox_workspace_write.writable_roots={json.dumps([str(own)])}"
    config = runtime.home / ".codex/config.toml"
    # Every folder of a test is under /tmp, which the sandbox would let it write.
    lines = ["sandbox_workspace_write.exclude_slash_tmp=true", roots * (given in ("config", "exec"))]
    config.write_text("\n".join([*lines, config.read_text()]))
    (runtime.home / ".codex/work.config.toml").write_text(roots)
    flags = {"flag": ["-c", roots], "profile": ["-p", "work"], "exec": ["exec", "--skip-git-repo-check"]}
    gate = Gate()
    commands = f"touch {own}/f {added}/f {other}/f; runbus-agent prompt; runbus-agent read operator-1"

    def script(turn):
        gate.hold()
        command = f"{commands}; runbus-agent send --to operator from-inside"
        return Shell(command, sandboxed=True) if "the-task" in turn.fresh else None

    model.script = script
    agent = site.launch(runtime, *flags.get(given, []), "--add-dir", str(added), task="the-task")
    sent = site.client.send(note("for-inside", agent.name, mode="inbox"), site.run)
    agent.reaches(sent, "node-stored")
    gate.open()
    output = agent.until(lambda: model.turns[1:])[0].fresh
    assert "for-inside" in output and "# runbus" in output, output
    agent.reaches(sent, "tool-read")
    agent.until(lambda: "from-inside" in site.hub.texts(site.run))
    assert [(each / "f").exists() for each in (own, added, other)] == [True, True, False]


@pytest.mark.parametrize("given", ["config", "flag", "profile", "project"])
def test_codex_keeps_to_the_users_permission_profile(site, model, given):
    runtime = site.runtime("codex")
    inside, outside = runtime.workspace / "f", Path("/tmp/outside")
    choice = 'default_permissions="narrow"'
    rules = f'permissions.narrow.filesystem={{":root"="read","{runtime.workspace}"="write"}}'
    files = {
        "config": runtime.home / ".codex/config.toml",
        "profile": runtime.home / ".codex/work.config.toml",
        "project": runtime.workspace / ".codex/config.toml",
    }
    if file := files.get(given):
        file.parent.mkdir(exist_ok=True)
        file.write_text("\n".join([choice, rules, file.read_text() if file.exists() else ""]))
    flags = {"flag": ["-c", choice, "-c", rules], "profile": ["-p", "work"]}
    send = Call("runbus", "send", {"to": ["operator"], "text": "from-inside"})

    def script(turn):
        if "the-task" in turn.fresh:
            return Shell(f"touch {inside} {outside}; echo touched-both", sandboxed=True)
        return send if "touched-both" in turn.fresh else None

    model.script = script
    agent = site.launch(runtime, *flags.get(given, []), task="the-task", allow_bus_tools=True)
    agent.until(lambda: "from-inside" in site.hub.texts(site.run))
    assert (inside.exists(), outside.exists()) == (True, False)
    assert any(agent.name in turn.fresh and "the-task" in turn.fresh for turn in model.turns)
    agent.until(lambda: "permission profile" in (agent.record.detail or ""))
    assert not agent.record.direct


def test_a_resumed_codex_keeps_its_sandbox_flag_in_a_new_thread(site, model):
    agent = site.launch("codex", "--sandbox", "read-only", "-a", "never")
    file = agent.runtime.workspace / "f"
    touch = Shell(f"touch {file}; echo touched-it", sandboxed=True)
    model.script = lambda turn: touch if "the-task" in turn.fresh else None
    agent.reaches(agent.direct("from-before"))
    agent.until(lambda: "Done." in agent.screen())
    agent.becomes(presence="idle")
    agent.runtime_process().terminate()
    agent.becomes(state="exited")
    site.client.resume_agent(agent.name)
    agent.becomes(state="ready")
    agent.until(lambda: agent.screen().count("Done.") == 2)  # on the old screen and on the new
    agent.enter("/new")
    agent.until(lambda: "from-before" not in agent.screen().rpartition("OpenAI Codex")[2])
    agent.enter("the-task")
    agent.until(lambda: model.heard("the-task") or agent.press("Enter"))  # lost while the thread opens
    turn = agent.until(lambda: next((each for each in model.turns if "touched-it" in each.fresh), None))
    assert "from-before" not in turn.whole and not file.exists()


def test_mail_that_an_interrupted_opencode_drops_is_listed_until_it_is_read(site, model):
    gate = Gate()
    model.script = lambda turn: gate.hold()
    agent = site.launch("opencode", task="work")
    agent.until(lambda: model.turns and "interrupt" in agent.screen())
    sent = agent.direct("queued")
    agent.reaches(sent, "adapter-submitted")
    assert agent.tool("inbox") == []
    agent.until(lambda: agent.press("Escape") or agent.record.presence == "idle")
    agent.until(lambda: [each["id"] for each in agent.tool("inbox")] == [sent.id])
    assert not model.heard("queued")
    agent.tool("read", sent.id)
    assert (agent.tool("inbox"), agent.state_of(sent)) == ([], "adapter-submitted")
    gate.open()


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_is_told_of_the_mail_that_its_sub_agent_read(site, model, name):
    runtime = site.runtime(name)
    by_shell = Shell("runbus-agent read operator-2", sandboxed=True)
    steps = iter([Call("runbus", "read", {"id": "operator-1"}), by_shell])

    def script(turn):
        if "parent-task" not in turn.whole:
            return next(steps, None)
        return Delegate("read the mail") if "parent-task" in turn.fresh else None

    def told():
        lines = (
            line for turn in model.turns if "parent-task" in turn.whole for line in turn.fresh.split("\n")
        )
        return " ".join(line for line in lines if "A sub-agent of yours" in line)

    model.script = script
    flags = ["--allowedTools", "Bash"] if name == "claude" else []
    agent = site.launch(runtime, *flags, allow_bus_tools=True)
    sent = [site.client.send(note("t", agent.name, mode="inbox"), site.run) for _ in range(2)]
    agent.reaches(sent[1], "node-stored")
    agent.direct("parent-task")
    agent.reaches(sent[1], "tool-read")
    if name == "codex":  # the end of its sub-agent starts no turn
        agent.until(lambda: len([turn for turn in model.turns if "parent-task" not in turn.whole]) == 3)
        agent.direct("next")
    agent.until(lambda: all(each.id in told() for each in sent))
    agent.reaches(agent.direct("later"))
    agent.until(lambda: model.heard("later"))
    assert [told().count(each.id) for each in sent] == [1, 1]


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "gemini"])
def test_waking_outlasts_a_cleaning_of_the_temporary_folder(site, model, name):
    agent = site.launch(name)
    agent.reaches(agent.direct("before"))
    folders = [
        each for pattern in ("runbus-*", "cc-socks*", "codex-*") for each in Path("/tmp").glob(pattern)
    ]
    for path in (each for folder in folders for each in folder.rglob("*")):
        if stat.S_ISREG(path.lstat().st_mode):
            path.unlink()
    agent.kill_bridge()
    agent.reaches(agent.direct("without-files"))
    for folder in folders:
        shutil.rmtree(folder)
    agent.reaches(agent.direct("without-sockets"))

    agent.kill_bridge()
    if name in ("claude", "codex"):  # the socket is the runtime's own, and only it can make another
        agent.becomes(direct=False)
        assert "was removed" in agent.record.detail
    else:
        agent.reaches(agent.direct("with-a-new-bridge"))


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_a_message_read_with_its_long_thread_reaches_the_model_whole(site, model, name):
    agent = site.launch(name, allow_bus_tools=True)
    texts, last = [f"turn {at}: " + 'a "quoted" line\n' * 380 for at in range(12)], None
    for text in texts:
        last = site.client.send(note(text, agent.name, mode="inbox", reply_to=last and last.id), site.run)
    agent.reaches(last, "node-stored")
    read = Call("runbus", "read", {"id": last.id, "thread": True})
    model.script = lambda turn: read if "read-it" in turn.fresh else None
    agent.direct("read-it")
    result = agent.until(lambda: model.turns[1:])[0].fresh
    assert mail_in(result)[0] == (last.id, texts[-1])
    assert "truncated" not in result and result.count("<runbus ") == result.count("</runbus>")
