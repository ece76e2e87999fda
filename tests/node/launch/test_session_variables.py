"""What each real runtime adds to the environment of a command that it runs."""

import subprocess

import pytest

from runbus.node.launch.environment import users_own
from support.model import Shell
from support.processes import variables
from support.runtimes import Runtime

ORDINARY = {"PWD", "SHELL", "LOGNAME", "LC_ALL", "LC_CTYPE"}
ONE_TURN = {
    "claude": ["--allowedTools=Bash", "-p"],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write"],
    "opencode": ["run"],
    "gemini": ["--yolo", "-p"],
}


@pytest.mark.parametrize("name", ONE_TURN)
def test_an_agent_launched_from_inside_a_runtime_has_none_of_its_session(name, model, tmp_path):
    runtime = Runtime(name, tmp_path, model)
    runtime.env["OPENCODE_PERMISSION"] = '{"bash": "allow"}'
    report = runtime.workspace / "env"
    line = f"env -0 > {report}"
    call = Shell(line, sandboxed=True)
    model.script = lambda turn: call if len(model.turns) == 1 else None
    command = [*runtime.command, *ONE_TURN[name], "go"]
    subprocess.run(command, env=runtime.env, cwd=runtime.workspace, stdin=subprocess.DEVNULL, timeout=90)
    passed_on = users_own(variables(report))
    assert passed_on.keys() - ORDINARY == runtime.env.keys() - ORDINARY
