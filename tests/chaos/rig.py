"""A controller and its nodes, each with a network and a disk of its own. It lives in `run_offline`."""

import ctypes
import os
import re
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import psutil

from benchmarks.cluster import RUN
from runbus.client.channel import Unreachable
from runbus.rules.refusal import Refusal
from support.hub import Hub
from support.offline import is_offline
from support.programs import ROOT, faketime, missing, need
from support.sshd import Sshd

HISTORY = Path("/tmp/history")
DRAIN_SECONDS = 150
# Linux may schedule each session as a group, and then a login or an agent would slip out from under `nice`.
_STAY_NICE = "nice 2>/dev/null >/proc/self/autogroup"
_LIMITS = ("messages", "deliveries", "unresolved", "unresolved_per_recipient")
_CLONE_NEWNET = 0x40000000
_POLL_SECONDS = 0.25
_PASSING = ("storage", "unavailable", "overloaded")


def command(line):
    return subprocess.run(line.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def script(name, *arguments):
    """The command that runs one of this folder's agents."""
    words = (need("python3.9"), Path(__file__).with_name(name), HISTORY, *arguments)
    return ["sh", "-c", f'{_STAY_NICE}; PYTHONPATH=/tmp/lib exec "$@"', "sh", *map(str, words)]


def is_passing(refusal):
    return isinstance(refusal, Unreachable) or refusal.code in _PASSING


def insist(call, *arguments, **options):
    """Repeat a call for as long as its outcome is unknown or its refusal says to."""
    deadline = time.monotonic() + DRAIN_SECONDS
    while True:
        try:
            return call(*arguments, **options)
        except Refusal as refusal:
            if not is_passing(refusal) or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def require():
    if os.getuid():
        missing("the rig mounts disks and moves between networks, which takes root")
    need("python3.9"), need("sshd"), need("tc"), need("git"), faketime()


@lru_cache(1)
def _sockets(moment):
    """The kernel is slow to list them, so all who ask in the same moment share one listing."""
    return Path("/proc/net/tcp").read_text()


class Disk:
    _SIZE = "2g"

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        command(f"mount -t tmpfs -o size={self._SIZE},mode=700 tmpfs {path}")

    @contextmanager
    def full(self):
        # Shrinking it first keeps the ballast small.
        command(f"mount -o remount,size={psutil.disk_usage(str(self.path)).used + 2**24} {self.path}")
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            for _ in range(1024):
                file.write(bytes(2**20))
        try:
            yield
        finally:
            command(f"mount -o remount,size={self._SIZE} {self.path}")
            ballast.unlink()


class Node:
    """Its namespace, and both ends of its veth pair, bear its name."""

    def __init__(self, hub, number):
        self.name = name = f"n{number}"
        self.address = f"192.0.2.{4 * number + 2}"
        self.disk = Disk(hub.folder / f"node-{name}")
        self.journals = []
        command(f"ip netns add {name}")
        command(f"ip link add name {name} type veth peer name {name} netns {name}")
        for ip, address in (("ip", f"192.0.2.{4 * number + 1}"), (f"ip -n {name}", self.address)):
            command(f"{ip} address add {address}/30 dev {name}")
            command(f"{ip} link set dev {name} addrgenmode none")  # no IPv6 chatter to pass for traffic
            command(f"{ip} link set dev {name} up")
        command(f"ip -n {name} link set dev lo up")
        self._clock = Path(f"/tmp/clock-{name}")
        self.set_clock(0)
        env = {
            "LD_PRELOAD": faketime(),
            "FAKETIME_TIMESTAMP_FILE": self._clock,
            "FAKETIME_CACHE_DURATION": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
            "FAKE_UTIME": 1,  # or a file that is touched would show the offset twice
            "FAKETIME_WAIT_MS": 5,  # Python's own interval; without it, threads spin or hang on the GIL
        }
        self.sshd = Sshd(f"/tmp/sshd-{name}", f"ListenAddress {self.address}:22", env=env)
        self.sshd.port = 22
        (self.sshd.home / ".bashrc").write_text(_STAY_NICE)
        self.start_sshd()
        # libfaketime 0.9.10 breaks the way that Python 3.11 sleeps.
        hub.add_node(name, self.sshd, target=f"{self.sshd.user}@{self.address}", python=need("python3.9"))

    def start_sshd(self):
        def inside():
            with open(f"/run/netns/{self.name}") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0
            self.sshd.start()

        with ThreadPoolExecutor(1) as thread:  # only that thread changes its network
            thread.submit(inside).result()

    def set_clock(self, offset):
        staged = self._clock.with_suffix(".new")
        staged.write_text(f"{offset:+d}\n")
        staged.replace(self._clock)

    def sessions(self):
        return psutil.Process(self.sshd._process.pid).children()

    def helpers(self):
        found = []
        for process in psutil.Process(self.sshd._process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith("python") and process.parent().name().startswith("sshd"):
                    found.append(process)
        return found

    def connections(self):
        """The controller's open ones: the bytes that wait for an acknowledgement, by its port."""
        peer = int.from_bytes(socket.inet_aton(self.address), sys.byteorder)
        rows = re.findall(rf":(\w+) {peer:08X}:0016 01 (\w+):", _sockets(time.monotonic() // _POLL_SECONDS))
        return {int(port, 16): int(waiting, 16) for port, waiting in rows}


class Crew:
    """Threads that stop together. One that raises stops the others, and its error counts against the run."""

    def __init__(self, errors):
        self.stopping = threading.Event()
        self._errors = errors
        self._threads = []

    def start(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception:
                self._errors.append(traceback.format_exc())
                self.stopping.set()

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def within(self, seconds, condition):
        """Whether `condition` came true in time, and before the stop."""
        deadline = time.monotonic() + seconds
        while (
            not (value := condition())
            and time.monotonic() < deadline
            and not self.stopping.wait(_POLL_SECONDS)
        ):
            pass
        return value

    def stop(self):
        self.stopping.set()
        for thread in self._threads:
            thread.join()


class Rig:
    """It needs no teardown: every process, mount and link ends with the namespaces."""

    def __init__(self, nodes):
        assert is_offline(), "The rig runs only in namespaces of its own."
        for shared in ("/run", "/dev/shm"):
            command(f"mount -t tmpfs -o mode=755 tmpfs {shared}")
        HISTORY.mkdir()
        Path("/tmp/lib").mkdir()
        Path("/tmp/lib/runbus").symlink_to(ROOT)
        self.errors = []
        self.hub = Hub("/tmp/hub")
        self.disk = Disk(self.hub.state)
        self.hub.configure("[limits]\n" + "".join(f"{name} = 10_000_000\n" for name in _LIMITS))
        self.hub.start().client.create_run(RUN)
        self.nodes = [Node(self.hub, number) for number in range(nodes)]

    def tracebacks(self):
        """The controller's own. Its logger also prints one for each line that a full disk refuses."""
        found = depth = 0
        for line in self.hub.log().splitlines():
            depth += ("--- Logging error in" in line) - ("--- End of logging error" in line)
            found += depth == 0 and "Traceback" in line
        return found
