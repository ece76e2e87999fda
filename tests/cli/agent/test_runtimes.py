"""`setup`, notices and identity in the real runtimes, against a scripted model."""

import json
import os
import re
import subprocess

import pytest

from support.hub import BIN, Hub, note, run_command
from support.joined import TOOL
from support.model import Call, Delegate, Shell
from support.runtimes import Runtime

ONE_TURN = {
    "claude": ["--allowedTools", "Bash,mcp__runbus", "-p"],
    # A person trusts the hooks in /hooks instead.
    "codex": ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "--yolo"],
    "opencode": ["run"],
    "gemini": ["--yolo", "-p"],
}


class User:
    """Someone with a runtime on PATH, on the controller's account."""

    def __init__(self, name, folder, model, hub):
        self.name, self.model, self.runtime = name, model, Runtime(name, folder, model)
        self.words = ONE_TURN[name]
        (folder / "bin").mkdir()
        os.symlink(self.runtime.command[0], folder / "bin" / name)
        self.env = self.runtime.env | {"RUNBUS_STATE_DIR": str(hub.state)}
        self.env["PATH"] = f"{folder}/bin:{BIN}:{self.env['PATH']}"
        if name == "opencode":
            # Before it loads any plugin, it tries to fetch its own plugin library.
            self.env["npm_config_offline"] = "true"
            self.env["OPENCODE_CONFIG_CONTENT"] = self.env["OPENCODE_CONFIG_CONTENT"].replace("ask", "allow")

    def tool(self, *arguments):
        return run_command([TOOL, *arguments, "--json"], self.env, cwd=self.runtime.workspace).ok

    def turn(self, *actions, resume=False):
        """What the model heard: first with the prompt, and then after each action."""
        steps, first = iter(actions), len(self.model.turns)
        self.model.script = lambda turn: next(steps, None)
        words = [*self.words, "go"]
        if resume:
            again = {"claude": ["--continue"], "codex": ["resume", "--last"], "opencode": ["--continue"]}
            at = 0 if self.name in ("claude", "gemini") else -1
            words[at:at] = again.get(self.name, ["--resume", "latest"])
        done = run_command([*self.runtime.command, *words], self.env, cwd=self.runtime.workspace)
        heard = [turn.fresh for turn in self.model.turns[first:]]
        assert done.status == 0 and len(heard) == len(actions) + 1, (done.out, done.err, heard)
        return heard


def name_in(text):
    found = re.search(r"You are (\w+_\w+)", text)
    assert found, text
    return found[1]


@pytest.mark.parametrize("name", ONE_TURN)
def test_shell_tools_and_notices_share_one_identity_that_a_resume_keeps(name, model, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        user = User(name, tmp_path, model, hub)
        changes = user.tool("setup", name)["changes"]
        assert any(f": run {name} mcp add" in change for change in changes) == (name != "opencode")
        assert user.tool("setup", name)["changes"] == []

        start, joined, asked = user.turn(Shell(f"{TOOL} join", sandboxed=True), Call("runbus", "agents", {}))
        me = name_in(joined)
        assert "runbus: You" not in start and name_in(asked) == me

        hub.client.send(note("the zebra is ready", me), "general")
        start, asked = user.turn(Call("runbus", "inbox", {}), resume=True)
        assert f"runbus: You are {me} in the run general" in start
        way = "the runbus tool `inbox`" if name == "codex" else "`runbus-agent inbox`"
        assert f"1 unread message. List them with {way}" in start and "zebra" not in start
        assert "operator-1" in asked

        # Another window in the same workspace is someone else, and it can join without a shell.
        start, joined, asked = user.turn(Call("runbus", "join", {}), Shell(f"{TOOL} whoami", sandboxed=True))
        assert "runbus: You" not in start and name_in(joined) == name_in(asked) != me

        user.tool("setup", name, "--undo")
        user.turn()
        assert [each for each in model.turns[-1].tools if "runbus" in each] == []


@pytest.mark.parametrize("name", ["claude", "opencode"])
def test_a_window_is_told_of_the_mail_that_its_sub_agent_read(name, model, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        user = User(name, tmp_path, model, hub)
        user.tool("setup", name)
        own = iter([Call("runbus", "join", {}), Delegate("read the mail")])
        delegated = iter([Call("runbus", "read", {"id": "operator-1"})])

        def script(turn):
            action = next(own if "parent-task" in turn.whole else delegated, None)
            if isinstance(action, Delegate):
                hub.client.send(note("the zebra", name_in(turn.fresh)), "general")
            return action

        model.script = script
        run_command(
            [*user.runtime.command, *ONE_TURN[name], "parent-task"], user.env, cwd=user.runtime.workspace
        )
        assert model.heard("the zebra") == 1
        told = [turn for turn in model.turns if "A sub-agent of yours read operator-1" in turn.fresh]
        assert ["parent-task" in turn.whole for turn in told] == [True]


def test_a_sandboxed_codex_that_joined_is_sent_to_the_tools_which_reach_the_hub(model, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        user = User("codex", tmp_path, model, hub)
        user.tool("setup", "codex")
        config = user.runtime.home / ".codex/config.toml"
        approved = '[mcp_servers.runbus]\ndefault_tools_approval_mode = "approve"'
        config.write_text(config.read_text().replace("[mcp_servers.runbus]", approved))
        user.words = [each for each in user.words if each != "--yolo"]
        me = name_in(user.turn(Call("runbus", "join", {}))[1])
        hub.client.send(note("the zebra", me), "general")
        by_shell, by_tool = (
            Shell(f"{TOOL} inbox", sandboxed=True),
            Call("runbus", "read", {"id": "operator-1"}),
        )
        start, refusal, read = user.turn(by_shell, by_tool, resume=True)
        assert "The runbus tool `join` explains" in start and "runbus-agent" not in start
        assert "MCP tools" in refusal and "the zebra" in read, refusal


def test_claude_is_told_its_name_again_after_clear_and_compaction(model, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        user = User("claude", tmp_path, model, hub)
        user.tool("setup", "claude")
        stream = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [*user.runtime.command, *ONE_TURN["claude"], *stream]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=user.env, cwd=user.runtime.workspace, **pipes) as claude:

            def say(text, *actions):
                steps, first = iter(actions), len(model.turns)
                model.script = lambda turn: next(steps, None)
                line = {"type": "user", "message": {"role": "user", "content": text}}
                print(json.dumps(line), file=claude.stdin, flush=True)
                next(line for line in claude.stdout if json.loads(line)["type"] == "result")
                return [turn.fresh for turn in model.turns[first:]]

            # The MCP server started before this, so it never learns the conversation that joins.
            say("/clear")
            me = name_in(say("go", Shell(f"{TOOL} join"))[1])
            assert "runbus: " not in say("go")[0]
            hub.client.send(note("t", me), "general")
            assert f"runbus: you ({me}) have 1 unread message" in say("go")[0]
            for command in ("/clear", "/compact"):
                say(command)
                _, by_tool, by_shell = say("go", Call("runbus", "agents", {}), Shell(f"{TOOL} whoami"))
                assert f"runbus: You are {me}" in model.turns[-3].whole
                assert name_in(by_tool) == name_in(by_shell) == me
