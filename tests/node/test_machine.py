"""Telling the machine that launched an agent from another that shares its home."""

import json
import os
import signal
from pathlib import Path

import pytest

from runbus.node import attempts
from runbus.rules.refusal import Refusal
from runbus.rules.wire import Process, Start, Stop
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
    assert renamed.call(Start(record, 2)) == Process(2, "ready")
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
