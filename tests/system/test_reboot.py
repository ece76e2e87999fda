"""A team comes back by itself after its controller's machine or a node restarts."""

import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from support.hub import Hub, note
from support.processes import is_running
from support.programs import need
from support.sshd import Sshd
from support.waiting import until

# Like a runtime that shuts down tidily, it exits with 0 when it is told to end.
AGENT = """#!/bin/sh
trap 'exit 0' TERM HUP
runbus-agent send --to operator "$1 has $KEY" >/dev/null
sleep 600 & wait
"""
TEAM = """run = "crew"
[agents.here]
command = ["{0}", "here"]
env = ["KEY"]
[agents.there]
command = ["{0}", "there"]
env = ["KEY"]
node = "far"
headless = true
"""


def shut_down(home, how):
    """Signal every process with this HOME at one moment, and then clear what a boot clears."""
    every = psutil.process_iter(["environ"])
    processes = [each for each in every if (each.info["environ"] or {}).get("HOME") == str(home)]
    for which in (signal.SIGSTOP, how, signal.SIGCONT):
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(which)
    until(lambda: not any(is_running(each.pid) for each in processes))
    (boot := home / f"boot-{how}").write_text(f"{boot}\n")
    subprocess.run(["mount", "--bind", boot, "/proc/sys/kernel/random/boot_id"], check=True)


def test_a_team_comes_back_after_a_power_cut_and_after_a_shutdown(offline, tmp_path):
    need("tmux")
    (program := tmp_path / "agent").write_text(AGENT)
    program.chmod(0o700)
    (file := tmp_path / "runbus.toml").write_text(TEAM.format(program))
    with Sshd(tmp_path / "sshd") as sshd, Hub(tmp_path / "hub") as hub:
        hub.add_node("far", sshd)
        up = hub.runbus("up", file, "--confirm", "--json", env={"KEY": "its key"}).ok
        names = {it["label"]: it["name"] for it in up["agents"]}

        def started(here, there):
            wanted = ["here has its key"] * here + ["there has its key"] * there
            until(lambda: sorted(it for it in hub.texts("crew") if " has " in it) == wanted)
            for name in names.values():
                hub.becomes(name, "ready")

        started(1, 1)
        for starts, how in enumerate((signal.SIGKILL, signal.SIGTERM), 2):
            sshd.stop()
            shut_down(sshd.home, how)
            waiting = hub.client.send(note("sent meanwhile", "there"), "crew")
            shut_down(hub.home, how)
            for pattern in ("runbus-*", "tmux-*"):  # this /tmp is the test's own
                for folder in Path("/tmp").glob(pattern):
                    shutil.rmtree(folder)
            sshd.start()
            hub.restart()  # as its service does
            started(starts, starts)
            hub.reaches("crew", waiting, "node-stored")
        assert {it.label: it.name for it in hub.client.agents("crew")} == names
        assert "Traceback" not in hub.log()
