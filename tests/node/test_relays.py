"""Notifications reach jobs and containers by themselves. Nothing rescans here, so a lost one fails."""

import os
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from runbus.node import rings
from runbus.node.fence import Fence
from runbus.node.layout import LaunchFolder, Spool
from runbus.node.notify_fifo import NotifyFifo, listening, notify_helper, notify_tools
from runbus.node.relays import Relays
from runbus.rules.link.launches import LaunchRecord
from support.waiting import until

RECORD = LaunchRecord("ada", None, "fix", "r1", "node", ["true"], "/", "/bin", True, "generic", [])


class Home:
    """A node's folder with a helper's FIFO, which agents cannot find."""

    def __init__(self, folder):
        self.folder, fence = str(folder), Fence(str(folder))
        fence.fifo = f"{folder}/out-of-reach"
        self._fifo, self.relays, self.spools = NotifyFifo(fence.fifo), Relays(fence), []

    def add(self, agent, **options):
        self.spools.append(spool := Spool.of(self.folder, agent))
        for folder in (*spool.folders, LaunchFolder(spool).path):
            os.makedirs(folder)
        self.relays.prepare(LaunchFolder(spool), replace(RECORD, agent=agent, **options))
        return spool

    def hears(self, *agents):
        heard = set()
        until(lambda: heard.update(self._fifo.wait(0).decode().split()) or heard >= set(agents))
        assert heard == set(agents)

    def close(self):
        for spool in self.spools:
            self.relays.follow(spool, False)
            shutil.rmtree(spool.tmp)
            notify_helper(spool)
        self._fifo.close()


@pytest.fixture
def home(tmp_path):
    yield (made := Home(tmp_path))
    made.close()


def test_one_thread_hears_all_jobs_and_only_while_one_lives(home):
    before = set(threading.enumerate())
    ordinary = home.add("plain")
    notify_helper(ordinary)
    assert set(threading.enumerate()) <= before and not os.path.exists(rings.folder_of(home.folder))

    jobs = [home.add(f"job{number}", sbatch="") for number in range(64)]
    (thread,) = set(threading.enumerate()) - before
    for some in (jobs[:3], jobs[:1]):
        for spool in some:
            notify_helper(spool)
        home.hears(*(spool.agent for spool in some))
    for spool in jobs:
        home.relays.follow(spool, False)
    until(lambda: not thread.is_alive())


def test_a_job_hears_each_ring_and_keeps_its_fifos(home):
    spool = home.add("ada", sbatch="")
    os.mkfifo(elsewhere := f"{spool.bells}/read-on-another-host")
    wait = rings.hearing(spool, time.sleep)
    for _ in range(3):
        notify_tools(spool)
        wait(3600)
    assert os.path.exists(elsewhere) and len(os.listdir(LaunchFolder(spool).rung)) == 1


def test_a_container_speaks_only_for_itself_and_sees_that_the_link_is_up(home):
    spool = home.add("ada", container="image")
    assert notify_helper(spool, changed=False)
    Path(spool.doorbell).write_text("bob\n?challenge\n")
    home.hears("ada")
    assert notify_helper(spool)
    home.hears("ada")


def test_links_and_plain_files_among_the_fifos_lead_nowhere(home, tmp_path):
    spool, outside = home.add("ada"), tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("kept")
    os.mkfifo(outside / "fifo")
    os.link(outside / "file", f"{spool.bells}/plain")
    with listening(spool):
        notify_tools(spool)
    shutil.rmtree(spool.bells)
    os.symlink(outside, spool.bells)
    notify_tools(spool)
    os.symlink(outside / "fifo", spool.doorbell)
    reader = NotifyFifo(str(outside / "fifo"))
    home.relays.prepare(LaunchFolder(spool), replace(RECORD, container="image"))
    assert notify_helper(spool) and not reader.wait(0)
    reader.close()
    assert (outside / "file").read_text() == "kept"
