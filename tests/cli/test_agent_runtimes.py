"""`setup`, notices and identity in the real runtimes, against a scripted model."""

import json
import os
import re
import subprocess

import pytest

from support.hub import BIN, Hub, note, run_command
from support.joined import TOOL
from support.model import Call, Shell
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
        self.model.script = lambda turn: self.step(next(steps, None))
        words = [*ONE_TURN[self.name], "go"]
        if resume:
            again = {"claude": ["--continue"], "codex": ["resume", "--last"], "opencode": ["--continue"]}
            at = 0 if self.name in ("claude", "gemini") else -1
            words[at:at] = again.get(self.name, ["--resume", "latest"])
        done = run_command([*self.runtime.command, *words], self.env, cwd=self.runtime.workspace)
        heard = [turn.fresh for turn in self.model.turns[first:]]
        assert done.status == 0 and len(heard) == len(actions) + 1, (done.out, done.err, heard)
        return heard

    def step(self, action):
        if self.name == "codex" and isinstance(action, Shell):
            return Call("", "command", {"cmd": action.command})
        return action


def name_in(text):
    found = re.search(r"You are (\w+_\w+)", text)
    assert found, text
    return found[1]


@pytest.mark.parametrize("name", ONE_TURN)
def test_shell_tools_and_notices_share_one_identity_that_a_resume_keeps(name, model, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        user = User(name, tmp_path, model, hub)
        assert any(f": run {name} mcp add" in change for change in user.tool("setup", name)["changes"])
        assert user.tool("setup", name)["changes"] == []

        start, joined, asked = user.turn(Shell(f"{TOOL} join"), Call("runbus", "agents", {}))
        me = name_in(joined)
        assert "runbus: " not in start and name_in(asked) == me

        hub.client.send(note("the zebra is ready", me), "general")
        start, asked = user.turn(Call("runbus", "inbox", {}), resume=True)
        assert f"runbus: You are {me} in the run general" in start
        command = TOOL if name == "codex" else "runbus-agent"
        assert f"1 unread message. List them with `{command} inbox`" in start and "zebra" not in start
        assert "operator-1" in asked

        # Another window in the same workspace is someone else, and it can join without a shell.
        start, joined, asked = user.turn(Call("runbus", "join", {}), Shell(f"{TOOL} whoami"))
        assert "runbus: " not in start and name_in(joined) == name_in(asked) != me

        user.tool("setup", name, "--undo")
        user.turn()
        assert [each for each in model.turns[-1].tools if "runbus" in each] == []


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
