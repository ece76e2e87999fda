"""The rig itself: each runtime talks to the scripted model, and to nothing else."""

import socket

import psutil
import pytest

from support.hub import run_command
from support.runtimes import Runtime

ONE_SHOT = {
    "claude": ["-p"],
    "codex": ["exec", "--skip-git-repo-check"],
    "opencode": ["run"],
    "gemini": ["-p"],
}


def test_an_offline_test_sees_only_loopback_and_its_own_processes(offline):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert len(psutil.pids()) == 2


@pytest.mark.parametrize("name", ONE_SHOT)
def test_a_runtime_prints_what_the_script_says(name, model, tmp_path):
    runtime = Runtime(name, tmp_path, model)
    model.script = lambda turn: "pong" if "ping-7" in turn.fresh else None
    done = run_command([*runtime.command, *ONE_SHOT[name], "ping-7"], runtime.env, cwd=runtime.workspace)
    assert "pong" in done.out, done.err
