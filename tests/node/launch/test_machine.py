"""Telling the machine that launched an agent from another that shares its home."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from runbus.node.launch import attempts
from runbus.rules.link.launches import Start, Stop
from runbus.rules.link.wire import ProcessState
from runbus.rules.refusal import Refusal
from support.processes import in_own_namespaces, is_running, written


def host(node, name, id="a", boot="first"):
    """A helper on a machine with this name, id and boot."""
    if not os.path.exists("/etc/machine-id"):
        pytest.skip("this machine has no id to replace")
    files = [node.home / f"id-{id}", node.home / f"boot-{boot}"]
    for file, text in zip(files, (id * 32, boot), strict=True):
        file.write_text(f"{text}\n")
    script = (
        'hostname "$1" && mount --bind "$2" /etc/machine-id'
        ' && mount --bind "$3" /proc/sys/kernel/random/boot_id'
    )
    return node.connect(in_own_namespaces(script, name, *files))


def start(node, helper):
    record = node.record("sh", "-c", "echo $$ >pid; exec sleep 600")
    helper.call(Start(record, 1))
    return record, int(written(node.home / "pid"))


def record_by_name_alone(node):
    """As the first release did."""
    path = Path(node.launch().attempts, "1.json")
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "machine"}))


def power_off(node):
    os.killpg(attempts.latest(node.launch()).pid, signal.SIGKILL)


@pytest.mark.parametrize("known_by", ["id", "name"])
def test_an_agent_is_stopped_after_its_host_was_renamed(node, known_by):
    record, pid = start(node, host(node, "at-home"))
    if known_by == "name":
        record_by_name_alone(node)
    renamed = host(node, "at-work")
    assert renamed.exchange().process.state == "ready"
    assert renamed.call(Stop(record)).state == "exited"
    assert not is_running(pid)


@pytest.mark.parametrize("known_by", ["id", "name"])
def test_an_agent_is_resumed_after_its_host_restarted_under_another_name(node, known_by):
    record, _ = start(node, first := host(node, "at-home"))
    if known_by == "name":
        record_by_name_alone(node)
        first.exchange()
    power_off(node)
    renamed = host(node, "at-work", boot="second")
    renamed.exited()
    assert renamed.call(Start(record, 2)) == ProcessState(2, "ready")
    renamed.call(Stop(record))


@pytest.mark.parametrize("other", [("login2", "b", "other"), ("login1", "b", "first")])
def test_from_another_machine_an_agent_is_unknown_and_cannot_be_stopped(node, other):
    record, _ = start(node, host(node, "login1"))
    power_off(node)  # no other machine sees its runner alive either
    helper = host(node, *other)
    assert helper.exchange().process.state == helper.call(Start(record, 1)).state == "unknown"
    with pytest.raises(Refusal, match="login1"):
        helper.call(Stop(record))
    assert not node.spool().is_sealed()


def test_an_agent_known_by_another_hosts_name_alone_is_unknown(node):
    start(node, host(node, "login1"))
    record_by_name_alone(node)
    power_off(node)
    assert host(node, "login2", "b", "other").exchange().process.state == "unknown"


def test_another_machine_cannot_stop_an_agent_whose_folder_was_deleted(node):
    record, pid = start(node, first := host(node, "login1"))
    stop = Stop(record, first.exchange().process.origin)
    first.close()
    shutil.rmtree(node.folder)
    with pytest.raises(Refusal, match="login1"):
        host(node, "login2", "b", "other").call(stop)
    host(node, "login1").call(stop)
    assert not is_running(pid)


def test_an_agent_outlives_a_copy_of_its_folder_being_put_back(node, helper, headless):
    record = node.record("sleep", "600", headless=headless)
    helper.call(Start(record, 1))
    helper.close()
    subprocess.run(["cp", "-a", node.folder.rename(node.home / "earlier"), node.folder], check=True)
    helper = node.connect()
    assert helper.exchange().process.state == "ready"
    with pytest.raises(Refusal, match="still be running"):
        helper.call(Start(record, 2))


@pytest.mark.parametrize("move", ["mv", "cp -a"])
def test_an_agent_and_its_daemon_are_ended_from_a_folder_that_has_moved(node, helper, headless, move):
    script = "(setsid sh -c 'echo $$ >daemon; exec sleep 600' &); echo $$ >main; exec sleep 600"
    record = node.record("sh", "-c", script, headless=headless)
    helper.call(Start(record, 1))
    pids = [int(written(node.home / name)) for name in ("daemon", "main")]
    helper.close()
    old, node.folder = node.folder, node.home / "moved"
    subprocess.run([*move.split(), old, node.folder], check=True)
    shutil.rmtree(old, ignore_errors=True)
    helper = node.connect()
    assert helper.exchange().process.state == "ready"
    helper.call(Stop(record))
    assert not any(map(is_running, pids))
