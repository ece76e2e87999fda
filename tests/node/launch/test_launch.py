import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runbus.node.launch import attempts
from runbus.rules.link.checks import Diagnose
from runbus.rules.link.launches import Start, Stop, Tail, Terminal
from runbus.rules.link.wire import ProcessState, Watch
from runbus.rules.refusal import Refusal
from support.processes import in_own_namespaces, is_running, written
from support.programs import need
from support.waiting import until

NOEXEC = 'mount --bind "$1" "$1" && mount -o remount,bind,noexec "$1"'


def refusal(helper, op):
    with pytest.raises(Refusal) as refused:
        helper.call(op)
    return refused.value


def test_an_attempt_starts_once_and_outlives_the_helper(node, helper, headless):
    start = Start(node.record("sh", "-c", "echo $$ >>pids; exec sleep 600", headless=headless), 1)
    assert [each.result(60) for each in [helper.begin(start), helper.begin(start)]] == [
        ProcessState(1, "ready")
    ] * 2
    helper.close()
    assert node.connect().call(start) == ProcessState(1, "ready")
    [pid] = written(node.home / "pids").split()
    assert is_running(int(pid))


def test_a_start_that_was_cut_short_resolves_when_repeated(node, headless):
    for step, agent in enumerate(("early", "later", "last")):
        record = node.record("sh", "-c", f"echo x >>{agent}; exec sleep 600", agent=agent, headless=headless)
        launch, helper = node.launch(agent), node.connect()
        helper.begin(Start(record, 1))
        sign = (launch.path, launch.env, attempts.alive_path(launch, 1))[step]
        until(lambda sign=sign: os.path.exists(sign))
        helper.process.kill()
        assert node.connect().call(Start(record, 1)) == ProcessState(1, "ready")
        assert written(node.home / agent) == "x\n"


@pytest.mark.parametrize(("ending", "code"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_an_exit_is_news_with_its_code_and_leaves_a_log(node, helper, headless, ending, code):
    os.mkfifo(node.home / "go")
    helper.call(Start(node.record("sh", "-c", f"read x <go; seq 3000; {ending}", headless=headless), 1))
    assert helper.exchange().process.state == "ready"
    (node.home / "go").write_text("\n")
    assert helper.call(Watch()).agents == ["ada"]
    assert helper.exchange().process.exit_code == code
    assert helper.call(Tail("ada", 2)) == "2999\n3000\n"
    assert helper.call(Tail("ada", 5000)).startswith("1\n2\n")
    assert refusal(helper, Terminal("ada")).code == "no-terminal"


def test_arguments_workspace_and_environment_arrive_unchanged(node, headless):
    node.env["RUNBUS_TOKEN"] = "the controller's"
    helper, workspace = node.connect(), node.home / "a #{pid} b;"
    workspace.mkdir()
    words = ["two words", ";", "end;", "#{pid}", "$(id) 'q' \\", "", "é\n"]
    script = "import json,os,sys; json.dump([sys.argv[1:], dict(os.environ), os.umask(0)], open('out', 'w'))"
    record = node.record(node.python, "-c", script, *words, headless=headless, env=["KEY"])
    helper.call(Start(replace(record, workspace=str(workspace)), 1, {"KEY": "a b;\n"}))
    assert helper.exited().exit_code == 0
    arguments, env, umask = json.loads((workspace / "out").read_text())
    assert (arguments, umask, env["KEY"]) == (words, 0o027, "a b;\n")
    assert (env["RUNBUS_SPOOL"], env["RUNBUS_AGENT"], env["RUNBUS_RUN"]) == (node.spool().path, "ada", "fix")
    assert env["PATH"] == f"{node.launch().bin}:{record.path}"
    assert not {"RUNBUS_TOKEN", "TMUX"} & set(env)


def test_a_secret_is_in_one_private_file_until_the_stop(node, helper, headless):
    def holders():
        return [str(path) for path in node.folder.rglob("*") if path.is_file() and secret in path.read_text()]

    secret = os.urandom(12).hex()
    record = node.record("sleep", "600", headless=headless, env=["KEY"])
    helper.call(Start(record, 1, {"KEY": secret}))
    assert holders() == [node.launch().env]
    assert not any(secret in str(each.info) for each in psutil.process_iter(["cmdline"]))
    helper.call(Stop(record))
    assert holders() == []


def test_a_resume_keeps_the_values_and_a_missing_one_stops_the_start(node, helper):
    record = node.record("sh", "-c", "echo $A$B >>out", env=["A", "B"])
    failed = helper.call(Start(record, 1, {"A": "a"}))
    assert (failed.state, failed.exit_code) == ("exited", None)
    assert "no value for B" in failed.detail
    helper.call(Start(record, 2, {"B": "b"}))
    assert helper.exited() == helper.call(Start(record, 1)) == ProcessState(2, "exited", 0)
    assert written(node.home / "out") == "ab\n"


def test_a_running_agent_is_not_resumed(node, helper, spool):
    assert refusal(helper, Start(node.records["ada"], 2)).code == "still-running"


def test_a_command_that_cannot_run_has_exited_with_the_reason(node, helper, headless):
    process = helper.call(Start(node.record("/no/such/program", headless=headless), 1))
    assert process.state == "exited"
    assert "/no/such/program" in process.detail


def test_a_stop_ends_every_descendant_and_nobody_else(node, helper, headless):
    node.start_idle(helper, "eve")
    script = """
        (setsid sh -c 'echo $$ >daemon; exec sleep 600' &)
        env -i setsid sh -c 'echo $$ >bare; exec sleep 600' &
        trap 'echo bye >trapped; exit 3' TERM; echo $$ >main; while :; do sleep 0.1; done
    """
    need("setsid")
    record = node.record("sh", "-c", script, headless=headless)
    helper.call(Start(record, 1))
    pids = [int(written(node.home / name)) for name in ("daemon", "bare", "main")]
    assert helper.call(Stop(record)) == helper.call(Stop(record)) == ProcessState(1, "exited", 3)
    assert not any(map(is_running, pids))
    assert helper.exchange("eve").process.state == "ready"


def test_a_stop_tells_each_process_before_its_child_ends(node, helper):
    script = """
        [ "$1" = 0 ] && echo >deepest && exec sleep 600
        trap 'echo >>told; exit' TERM
        sh -c "$0" "$0" $(($1 - 1)) & wait
    """
    record = node.record("sh", "-c", script, script, "60")
    helper.call(Start(record, 1))
    written(node.home / "deepest")
    helper.call(Stop(record))
    assert len((node.home / "told").read_text()) == 60


def test_a_stubborn_agent_is_killed_while_exchanges_go_on(node, helper):
    record = node.record("sh", "-c", "trap '' TERM; echo >deaf; exec sleep 600")
    helper.call(Start(record, 1))
    written(node.home / "deaf")
    stopping = helper.begin(Stop(record))
    until(lambda: os.path.exists(node.launch().stopped))
    assert helper.exchange().process.state == "ready"
    assert stopping.result(60).exit_code == 137


def test_nothing_starts_after_a_stop(node, helper):
    record = node.record("touch", "ran", env=["KEY"])
    assert helper.call(Stop(record)).state == "exited"
    assert node.spool().is_sealed()
    assert helper.call(Start(record, 1, {"KEY": "value"})).state == "exited"
    assert not (node.home / "ran").exists()
    assert not os.path.exists(node.launch().env)


def test_a_vanished_runner_has_no_code_and_a_resume_leaves_one_copy(node, helper):
    record = node.record("sh", "-c", "echo $$ >>pids; exec sleep 600")
    helper.call(Start(record, 1))
    first = int(written(node.home / "pids"))
    os.kill(attempts.latest(node.launch()).pid, signal.SIGKILL)
    assert helper.exited().exit_code is None
    assert helper.call(Start(record, 2)) == ProcessState(2, "ready")
    assert not is_running(first)


def test_a_reused_pid_is_never_signalled(node, helper):
    record = node.record("true")
    helper.call(Start(record, 1))
    helper.exited()
    attempt = attempts.latest(node.launch())
    until(lambda: not is_running(attempt.pid))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        attempts.update(node.launch(), replace(attempt, state="ready", pid=stranger.pid))
        helper.call(Stop(record))
    assert stranger.returncode == 0


def test_the_terminal_shows_the_agent_and_ends_with_it(node, helper):
    need("tmux")
    (node.home / ".tmux.conf").write_text("set -g remain-on-exit on\n")
    helper.call(Start(node.record("sh", "-c", "echo name?; read x; echo hi $x", headless=False), 1))
    until(lambda: helper.call(Tail("ada", 5)) == "name?\n")
    command = helper.call(Terminal("ada"))
    keyboard, terminal = os.openpty()
    env = {**node.env, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=env) as attached:
        screen = b""
        while b"name?" not in screen:
            screen += os.read(keyboard, 4096)
        os.write(keyboard, b"ada\r")
        attached.wait(30)
    os.close(keyboard)
    os.close(terminal)
    assert helper.call(Tail("ada", 1)) == "hi ada\n"


@pytest.mark.parametrize("ending", ["exit", "stop", "killed runner"])
def test_no_tmux_server_or_socket_outlasts_its_agent(node, helper, ending):
    record = node.record("sh", "-c", "read x", headless=False)
    helper.call(Start(record, 1))
    attempt = attempts.latest(node.launch())
    tmux = [need("tmux"), "-S", attempt.socket]
    server = int(subprocess.check_output([*tmux, "new-window", "-dPF", "#{pid}", "sleep 60"]))
    if ending == "exit":
        subprocess.run([*tmux, "send-keys", "-t", attempt.pane, "Enter"], check=True)
    else:
        if ending == "killed runner":
            os.kill(attempt.pid, signal.SIGKILL)
        helper.call(Stop(record))
    until(lambda: not is_running(server) and not os.listdir(os.path.dirname(attempt.socket)))


def test_an_agent_in_a_terminal_has_the_environment_of_its_own_login(node):
    need("tmux")
    for agent in ("ada", "eve"):
        node.env["LOGIN"] = agent
        record = node.record("sh", "-c", f"echo $LOGIN >{agent}; exec sleep 600", agent=agent, headless=False)
        node.connect().call(Start(record, 1))
        assert written(node.home / agent) == f"{agent}\n"


def test_the_tool_runs_from_a_folder_mounted_noexec(node):
    node.folder.mkdir()
    helper = node.connect(in_own_namespaces(NOEXEC, node.folder))
    helper.call(Start(node.record("sh", "-c", "command -v runbus-agent; runbus-agent whoami"), 1))
    assert helper.exited().exit_code == 0
    shim, answer = helper.call(Tail("ada", 2)).splitlines()
    assert answer == "You are ada (lead) in the run fix."
    assert not Path(shim).parent.exists()
    assert any("noexec" in check.detail for check in helper.call(Diagnose()))


def test_a_tool_in_the_temporary_folder_is_made_again(node):
    node.folder.mkdir()
    helper = node.connect(in_own_namespaces(NOEXEC, node.folder))
    helper.call(Start(node.record("sh", "-c", "command -v runbus-agent >shim; exec sleep 600"), 1))
    shim = Path(written(node.home / "shim").strip())
    shutil.rmtree(shim.parent)
    until(lambda: os.access(shim, os.X_OK))
    assert b"You are ada" in subprocess.check_output([shim, "whoami"], env=node.env)


def test_a_command_that_fails_at_once_is_never_called_ready(node, helper, headless):
    assert helper.call(Start(node.record("false", headless=headless), 1)) == ProcessState(1, "exited", 1)


def test_a_runtime_that_fails_at_once_is_not_called_ready_and_inbox_only(node, helper):
    (program := node.home / "old").write_text(
        '#!/bin/sh\n[ "$1" = --help ] && echo usage || { sleep 0.02; exit 3; }\n'
    )
    program.chmod(0o700)
    record = replace(node.record(str(program)), adapter="claude")
    assert helper.call(Start(record, 1)) == ProcessState(1, "exited", 3)


def test_a_terminal_that_the_node_does_not_know_attaches_and_passes_shift_enter(node, helper):
    need("tmux")
    script = r"printf '\033[>4;1mkey?'; stty raw; exec cat >keys"
    helper.call(Start(node.record("sh", "-c", script, headless=False), 1))
    keyboard, terminal = os.openpty()
    env = {**node.env, "TERM": "xterm-unheard-of"}
    with subprocess.Popen(helper.call(Terminal("ada")), stdin=terminal, stdout=terminal, env=env) as attached:
        os.close(terminal)
        try:
            screen = b""
            while b"key?" not in screen:
                screen += os.read(keyboard, 4096)
            until((keys := node.home / "keys").exists)
            os.write(keyboard, b"\x1b[13;2u.")
            until(lambda: keys.read_bytes().endswith(b"."))
            assert keys.read_bytes() in (b"\x1b[13;2u.", b"\x1b[27;2;13~.")
        finally:
            attached.kill()
            os.close(keyboard)
