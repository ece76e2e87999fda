"""What a runner looks after while its agent runs: the log, the last screen and the temporary folder."""

import gzip
import os
import re
import shutil
import signal
import stat
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runbus.node.launch import attempts
from runbus.rules.link.archives import RetireHistory
from runbus.rules.link.launches import Start, Stop, Tail, Terminal
from support.hub import ACP_AGENT
from support.piped_helper import message
from support.programs import need
from support.waiting import until

MIB = 1024 * 1024
# Asked for its options, it names those that the adapter needs. Then it only draws.
WINDOW = """#!/bin/sh
case "$*" in *--help*) echo --mcp-config --settings; exit;; esac
echo last words; exec sleep 600
"""


def test_a_log_keeps_its_end_and_no_more_than_its_bound(node, helper):
    helper.call(Start(node.record("sh", "-c", f"yes | head -c {40 * MIB}; echo end"), 1))
    assert helper.exited().exit_code == 0
    assert sum(each.stat().st_size for each in Path(node.launch().path).glob("log*")) < 17 * MIB
    assert helper.call(Tail("ada", 2)) == "y\nend\n"


def test_what_an_agent_leaves_running_can_still_print(node, helper):
    os.mkfifo(node.home / "go")
    helper.call(Start(node.record("sh", "-c", "(read x <go; echo later) &"), 1))
    helper.exited()
    (node.home / "go").write_text("\n")
    until(lambda: helper.call(Tail("ada", 1)) == "later\n")


@pytest.mark.parametrize("terminal", ["tmux", "unseen"])
def test_the_last_screen_outlasts_a_power_cut_and_a_resume(node, helper, terminal):
    need("tmux")
    (program := node.home / "window").write_text(WINDOW)
    program.chmod(0o700)
    record = node.record(str(program), headless=terminal == "unseen")
    record = replace(record, adapter="claude") if terminal == "unseen" else record
    helper.call(Start(record, 1))
    launch = node.launch()
    until(lambda: os.path.exists(launch.screen) and "last words" in Path(launch.screen).read_text())
    os.killpg(attempts.latest(launch).pid, signal.SIGKILL)
    helper.exited()
    assert helper.call(Tail("ada", 5)) == "last words\n"
    helper.call(Start(record, 2))
    until(lambda: helper.call(Tail("ada", 5)) == "last words\n" * 2)


def test_a_terminal_can_be_reached_after_the_temporary_folder_was_cleared(node, helper):
    need("tmux")
    helper.call(Start(node.record("sh", "-c", "echo hello; exec sleep 600", headless=False), 1))
    socket = Path(attempts.latest(node.launch()).socket)
    shutil.rmtree(socket.parent)
    until(socket.exists)
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    assert str(socket) in helper.call(Terminal("ada"))
    until(lambda: helper.call(Tail("ada", 1)) == "hello\n")


def test_an_agent_can_be_woken_after_the_temporary_folder_was_cleared(node, helper):
    helper.call(Start(replace(node.record(node.python, "-c", ACP_AGENT), adapter="acp"), 1))
    until(lambda: helper.exchange().process.state == "ready")
    started = psutil.Process(attempts.latest(node.launch()).pid).children()
    (host,) = (each.cmdline()[-1] for each in started if "acp.host" in each.cmdline()[-1])
    temporary = re.search(r"'(/tmp/runbus-\w+)/[\w/]*acp.json'", host)[1]
    shutil.rmtree(temporary)
    helper.exchange(store=[message(1)], wake=["bob-1"])
    until(lambda: {"adapter-submitted", "session-included"} & {it.state for it in helper.exchange().receipts})
    helper.call(Stop(node.records["ada"]))
    assert not os.path.exists(temporary)


def test_all_that_a_launch_leaves_is_private_whatever_the_umask(node, helper):
    record = node.record("echo", "a secret")
    helper.call(Start(record, 1))
    helper.exited()
    helper.call(Stop(record))
    assert helper.call(RetireHistory([])) == ["ada"]
    assert gzip.decompress((node.folder / "hub/node/history/ada.log.gz").read_bytes()) == b"a secret\n"
    assert [each for each in node.folder.rglob("*") if each.stat().st_mode & 0o077] == []
