"""A long, light load from careless clients, under which nothing may grow."""

import os
import socket
import struct
import time
from collections import Counter, defaultdict
from contextlib import suppress
from random import Random
from statistics import median

import psutil

from benchmarks.cluster import RUN
from runbus.rules.refusal import Refusal

from .drain import drain
from .rig import Crew, Rig
from .team import Team
from .traffic import Traffic, open_request

# How far a median may rise between the second quarter of the run and the last.
ALLOWED = {"MiB": 3, "threads": 2, "descriptors": 4, "processes": 6}
_RATE = 10
_DROPPED = {
    "inbox polls": ("GET /v1/inbox?wait=30", b"", ""),
    "run polls": (f"GET /v1/runs/{RUN}/wait?type=cost&wait=30", b"", ""),
    "live event streams": ("GET /v1/events", b"", ""),
    "replayed event streams": ("GET /v1/events?after=0", b"", ""),
    "half-sent requests": (f"POST /v1/runs/{RUN}/messages", b'{"to":', "Content-Length: 99\r\n"),
}


def soak(seed, seconds):
    rig = Rig(4)
    team, traffic, crew, done = Team(rig, seed), Traffic(rig, seed, _RATE), Crew(rig.errors), Counter()
    steady, flapping = rig.nodes[:2], rig.nodes[2:]
    watched = {"controller": psutil.Process(rig.hub.process.pid)}
    watched |= {f"helper {node.name}": node.helpers()[0] for node in steady}
    crew.start(_hang_up, rig.hub, crew, Random(seed), done)
    for node in flapping:
        crew.start(_reconnect, rig.hub, node, crew, Random(f"{seed} {node.name}"), done)

    samples, deadline = defaultdict(list), time.monotonic() + seconds
    while time.monotonic() < deadline and not crew.stopping.wait(seconds / 240):
        samples["all", "processes"].append(len(psutil.pids()))
        for part, process in watched.items():
            memory = process.memory_info()  # less the pages of files, whose eviction would hide a rise
            samples[part, "MiB"].append((memory.rss - memory.shared) / 2**20)
            samples[part, "threads"].append(process.num_threads())
            samples[part, "descriptors"].append(len(os.listdir(f"/proc/{process.pid}/fd")))
    crew.stop()
    done.update(team.done())

    print(*(f"{count:7,} {what}" for what, count in sorted(done.items())), sep="\n")
    print("Medians of each quarter:")
    for (part, unit), series in samples.items():
        print(f"  {part:11} {unit:12}", *(f"{each:7.1f}" for each in quarters(series)))
    drain(rig, team, traffic)
    rig.errors += growth(samples)
    return rig


def quarters(series):
    return [median(series[len(series) * n // 4 : len(series) * (n + 1) // 4]) for n in range(4)]


def growth(samples):
    """The first quarter is left for caches and pools to fill."""
    rises = {key: quarters(series)[3] - quarters(series)[1] for key, series in samples.items()}
    return [
        f"growth: {part}, {rise:.1f} {unit}" for (part, unit), rise in rises.items() if rise > ALLOWED[unit]
    ]


def _hang_up(hub, crew, dice, done):
    token = hub.token("careless", "observe", "send")
    while not crew.stopping.is_set():
        what = dice.choice(list(_DROPPED))
        with open_request(hub.url, token, *_DROPPED[what]) as connection:
            time.sleep(dice.uniform(0, 0.2))
            connection.setblocking(False)
            with suppress(BlockingIOError):
                answer = connection.recv(200)
                assert answer.startswith(b"HTTP/1.1 200") and "streams" in what, (what, answer)
            if dice.random() < 0.5:  # a reset, in place of an orderly close
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        done[f"dropped {what}"] += 1


def _reconnect(hub, node, crew, dice, done):
    client = hub.new_client()
    while not crew.stopping.wait(dice.uniform(2, 6)):
        helpers, way = node.helpers(), dice.choice(["helper killed", "sshd killed", "new login"])
        if not helpers or way == "new login":  # which also spares the run the longest pauses between dials
            with suppress(Refusal):
                client.login(node.name)
                done["reconnects: new login"] += 1
            continue
        if way == "helper killed":
            with suppress(psutil.NoSuchProcess):
                helpers[0].kill()
        else:
            node.sshd.stop()
            node.start_sshd()
        done[f"reconnects: {way}"] += 1
