"""Files from agent to agent, beside `scp -3`, and what a large one costs everybody else."""

import filecmp
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from support.hub import Puppet, note
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..cluster import Cluster, cluster
from ..registry import Figure, Outcome, Trial, measurement, ratio
from ..usage import CpuMeter
from .slowness import ROUND_TRIP

MIB = 2**20
_PATIENCE = 600  # seconds, for one file
_REST_SECONDS = 0.02  # between notes, as in `latency`


@measurement
def files(trial: Trial) -> Outcome:
    """An attached file from one SSH node to another, beside `scp -3`; memory and other mail meanwhile."""
    if not shutil.which("scp"):
        raise Skipped("it needs `scp`")
    large, huge = (4 * MIB, 32 * MIB) if trial.short else (64 * MIB, 1024 * MIB)
    with cluster(trial.folder / "near", 2) as bus:
        pair = _Pair(bus, trial.folder)
        pair.write(1)
        with pair.waiting() as move:
            move()  # the nodes compile what they first import
        figures = _beside_scp(pair, "200 KB", 200_000, 2 if trial.short else 15, at_least=3)
        figures += _beside_scp(pair, f"{large // MIB} MiB", large, 1 if trial.short else 7, at_least=1.5)
        figures += _meanwhile(pair, f"{huge // MIB:,} MiB", huge)
    with cluster(trial.folder / "far", 2, round_trip=ROUND_TRIP) as far_bus:
        far = _Pair(far_bus, trial.folder)
        figures += _meanwhile(far, f"{huge // MIB:,} MiB, 50 ms link", huge)
    work = "random bytes between 2 SSH nodes, from the start of `runbus-agent send` until `wait` has ended"
    return Outcome(work, figures, exactly_once(pair.sent, pair.arrived) + exactly_once(far.sent, far.arrived))


class _Pair:
    """A launched agent on each of two nodes, whose real commands send and await files."""

    def __init__(self, bus: Cluster, folder: Path) -> None:
        self.bus, self.source = bus, folder / "source"
        self.sender, self.reader = bus.recipients(1)
        self.sent: list[Copy] = []
        self.arrived: list[Copy] = []
        self.tools: dict[str, subprocess.Popen[bytes]] = {}

    def write(self, size: int) -> None:
        """Make a source that no node has seen."""
        block = os.urandom(MIB)
        with self.source.open("wb") as file:
            for offset in range(0, size, MIB):
                file.write(block[: size - offset])
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def waiting(self) -> Generator[Callable[[], float]]:
        """Yield a function that sends the source and returns the seconds. Then check what has arrived."""
        text, bells = f"file {len(self.sent)}", set(self.reader.files("bells"))
        wait = self._start("wait", self.reader, "--timeout", str(_PATIENCE))
        until(lambda: set(self.reader.files("bells")) - bells)

        def move() -> float:
            began = time.monotonic()
            send = self._start("send", self.sender, "--to", self.reader.name, "--attach", self.source, text)
            wait.communicate()
            seconds = time.monotonic() - began
            self.sent.append(Copy(json.loads(send.communicate()[0])["id"], self.reader.name, text))
            return seconds

        try:
            yield move
        finally:
            for tool in self.tools.values():
                tool.kill()
        for unread in self.reader.mail.inbox():
            message = self.reader.mail.read(unread.id)
            self.check(Path(message.attachments[0].path or ""))
            self.arrived.append(Copy(message.id, self.reader.name, message.body["text"]))

    def check(self, copy: Path) -> None:
        if not filecmp.cmp(self.source, copy, shallow=False):
            raise Void(f"{copy} differs from what was sent.")

    def _start(self, verb: str, agent: Puppet, *arguments: str | Path) -> subprocess.Popen[bytes]:
        command = ["runbus-agent", verb, *arguments, "--json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        self.tools[verb] = subprocess.Popen(command, env=agent.env, **pipes)
        return self.tools[verb]


def _beside_scp(pair: _Pair, name: str, size: int, rounds: int, at_least: float) -> list[Figure]:
    copy = pair.source.with_name("copy")
    first, second = pair.bus.nodes
    scp = ["scp", "-3", "-F", pair.bus.ssh_config(), f"{first}:{pair.source}", f"{second}:{copy}"]
    ours: list[float] = []
    theirs: list[float] = []
    meter = CpuMeter(pair.bus.processes())
    for _ in range(rounds):
        pair.write(size)
        with pair.waiting() as move:
            ours.append(move() * 1000)
        began = time.monotonic()
        subprocess.run(scp, check=True, stdin=subprocess.DEVNULL)
        theirs.append((time.monotonic() - began) * 1000)
        pair.check(copy)
        copy.unlink()
    spent = meter.seconds().items()
    return [
        Figure(f"{name}: agent to agent", median(ours), "ms", headline=True),
        ratio(f"{name}: speed, to scp -3", median(theirs), median(ours), "ms", at_least=at_least),
        *(Figure(f"{name}: CPU of {part}", seconds / rounds * 1000, "ms") for part, seconds in spent),
    ]


def _meanwhile(pair: _Pair, name: str, size: int) -> list[Figure]:
    """Two other agents on the same nodes take turns with notes: first alone, then while a file moves."""
    agents = pair.bus.recipients(1)
    pair.write(size)
    with ThreadPoolExecutor(2) as threads, pair.waiting() as move:

        def one_note() -> float:
            agents.reverse()
            mail = threads.submit(lambda: (agents[1].mail.wait(timeout=60), time.monotonic()))
            time.sleep(_REST_SECONDS)
            began = time.monotonic()
            sent = agents[0].mail.send(note(repr(began), agents[1].name)).sent
            messages, ended = mail.result()
            if not sent or [each.id for each in messages] != [sent.id]:
                raise Void("A note beside the file did not arrive exactly once.")
            agents[1].mail.read(sent.id)
            return (ended - began) * 1000

        usual = median(one_note() for _ in range(30))
        memory, beside = _Memory(pair), list[float]()
        moving = threads.submit(move)
        while not beside or not moving.done():
            beside.append(one_note())
            memory.look()
        seconds = moving.result()
    slow = sorted(beside)[len(beside) * 9 // 10]
    return [
        Figure(f"{name}: agent to agent, beside mail", seconds, "s", headline=True),
        ratio(f"{name}: other mail, to its usual time", median(beside), usual, "ms", at_most=2),
        ratio(f"{name}: other mail's p90, to its usual time", slow, usual, "ms"),
        memory.figure(f"{name}: most memory added to a process"),
    ]


class _Memory:
    """The highest growth of each process. All that an agent's command holds counts as growth."""

    def __init__(self, pair: _Pair) -> None:
        self._pair = pair
        parts = pair.bus.processes().items()
        self._before = {each: (part, each.memory_info().rss) for part, group in parts for each in group}
        self._added: dict[str, float] = {}

    def look(self) -> None:
        for verb, tool in list(self._pair.tools.items()):
            with suppress(psutil.NoSuchProcess):
                self._before.setdefault(psutil.Process(tool.pid), (verb, 0))
        for process, (part, before) in self._before.items():
            with suppress(psutil.NoSuchProcess):
                self._added[part] = max(self._added.get(part, 0), (process.memory_info().rss - before) / 1e6)

    def figure(self, name: str) -> Figure:
        basis = ", ".join(f"{part} {added:.0f}" for part, added in self._added.items())
        return Figure(name, max(self._added.values()), "MB", at_most=100, basis=basis)
