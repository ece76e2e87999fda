"""Export, import and archival, as the commands that an operator types, at two sizes."""

import json
import os
import resource
import subprocess
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from runbus.node.disk import entries
from runbus.rules.body import MAX_BODY_BYTES
from runbus.rules.draft import new_key
from runbus.rules.platform.system import start_writeback
from support.hub import BIN, Hub, Puppet
from support.waiting import until

from ..arrivals import Copy, Void, exactly_once
from ..cluster import PATIENCE, RUN, Cluster, cluster
from ..prose import prose
from ..registry import Figure, Outcome, Trial, measurement
from ..usage import CpuMeter

NODES, AGENTS_PER_NODE, BODY_BYTES = 4, 4, 500
FULL_HUB, FACTOR = 16_384, 10
_ROUND = 128  # messages from each agent between two reads, which keeps within the limits on unread mail


class Cost(NamedTuple):
    """`cpu` covers every process that took part. `megabytes` is the peak of the largest."""

    seconds: float
    cpu: float
    megabytes: float


@measurement
def retention(trial: Trial) -> Outcome:
    """Exports, imports and archives a run whose agents have sent and read every message in their spools."""
    count, nodes = (32, 1) if trial.short else (FULL_HUB, NODES)
    small, _, _ = _measure(trial.folder / "small", nodes, count, BODY_BYTES)
    heavy, _, _ = _measure(trial.folder / "heavy", nodes, few := max(32, count // 4), MAX_BODY_BYTES)
    cold, _, _ = _measure(trial.folder / "cold", nodes, count, BODY_BYTES, cached=False)
    large, arrived, raised = _measure(trial.folder / "large", nodes, FACTOR * count, BODY_BYTES)
    figures: list[Figure] = []
    for name in small:
        figures += [
            Figure(f"{name} of {count:,}", small[name].seconds, "s", at_most=3),
            Figure("  its CPU time", small[name].cpu, "s"),
            Figure(f"{name} of {FACTOR * count:,}", large[name].seconds, "s"),
            Figure("  its CPU time", large[name].cpu, "s"),
            Figure(f"{name}: growth in time", large[name].seconds / small[name].seconds, "x", at_most=FACTOR),
            Figure(f"{name}: peak memory", large[name].megabytes, "MB", at_most=200),
            Figure(f"{name} of {few:,} 8 KiB bodies", heavy[name].seconds, "s"),
            Figure(f"{name}: peak memory, 8 KiB bodies", heavy[name].megabytes, "MB", at_most=200),
        ]
    figures.append(
        Figure(f"archival of {count:,}, spools' contents not cached", cold["archival"].seconds, "s")
    )
    work = f"{BODY_BYTES}-byte notes among {nodes * AGENTS_PER_NODE} agents on {nodes} SSH nodes"
    return Outcome(work, figures, arrived, raised)


def _measure(
    folder: Path, nodes: int, count: int, size: int, *, cached: bool = True
) -> tuple[dict[str, Cost], int, dict[str, int]]:
    folder.mkdir()
    export, archive = folder / "export", folder / "archive"
    with cluster(folder, nodes, messages=count, deliveries=count) as bus:
        hub, sent = bus.hub, _converse(bus, count, size)
        hub.client.finish(RUN)
        hub.client.shutdown()
        hub.process.wait()
        costs = {"export": _command(hub, [], "bus-export", "--run", RUN, "--output", export)}

        other = Hub(folder / "other", (hub.state / "config.toml").read_text())
        costs["import"] = _command(other, [], "bus-import", "--input", export / "messages.jsonl")
        _command(other, [], "bus-export", "--run", RUN, "--output", folder / "again")

        hub.restart()
        for node in bus.nodes:
            hub.node_becomes(node, "connected")
        bus.controller = psutil.Process(hub.process.pid)
        servers = [each for part in bus.processes().values() for each in part]
        _set_cache(folder, cached)
        costs["archival"] = _command(
            hub, servers, "bus-archive", "--run", RUN, "--output", archive, "--confirm"
        )
        if any(each.used for each in hub.client.status().capacity):
            raise Void("Archival left rows behind.")
    if len({(each / "messages.jsonl").read_bytes() for each in (export, folder / "again", archive)}) > 1:
        raise Void("The export, the export of its import, and the archive differ.")
    return costs, exactly_once(sent, _archived(archive)), bus.raised


def _set_cache(folder: Path, cached: bool) -> None:
    """Bring the spools' files into the page cache, or drop their contents from it.

    The large run takes minutes to fill. Left alone, only its files would have been evicted meanwhile.
    """
    os.sync()
    for path in folder.glob("**/spools/**/*"):
        if path.is_file():
            with open(path, "rb") as file:
                if cached:
                    file.read()
                else:
                    start_writeback(file.fileno(), 0, 0)


def _converse(bus: Cluster, count: int, size: int) -> list[Copy]:
    """Each agent writes to the next, who reads it."""
    agents, sent = bus.recipients(AGENTS_PER_NODE), list[Copy]()
    numbers = iter(range(1, count // len(agents) + 1))
    while batch := list(islice(numbers, _ROUND)):
        for sender, recipient in zip(agents, agents[1:] + agents[:1], strict=True):
            sent += [_send(sender, seq, recipient.name, prose(size)) for seq in batch]
        until(
            lambda: sum(len(entries(f"{each.spool}/inbox")) for each in agents) == len(batch) * len(agents),
            PATIENCE,
        )
        for agent in agents:
            for name in entries(f"{agent.spool}/inbox"):
                agent.mail.read(name.removesuffix(".json"))
    bus.wait_for("tool-read", count)
    return sent


def _send(sender: Puppet, seq: int, recipient: str, text: str) -> Copy:
    sender.drop(
        f"{seq:020}.json", {"key": new_key(), "type": "note", "body": {"text": text}, "to": [recipient]}
    )
    return Copy(f"{sender.name}-{seq}", recipient, text)


def _archived(folder: Path) -> list[Copy]:
    with open(folder / "messages.jsonl", "rb") as lines, open(folder / "audiences.jsonl", "rb") as audiences:
        pairs = zip(map(json.loads, lines), map(json.loads, audiences), strict=True)
        return [Copy(beside["id"], beside["to"][0], line["body"]["text"]) for line, beside in pairs]


def _command(hub: Hub, servers: list[psutil.Process], *arguments: str | Path) -> Cost:
    meter, spent, peak, began = CpuMeter({"servers": servers}), _children_cpu(), 0, time.monotonic()
    with psutil.Popen([BIN / "runbus", *arguments], env=hub.env, stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(each.memory_info().rss for each in [command, *servers]))
            time.sleep(0.02)
    seconds = time.monotonic() - began
    if command.returncode:
        raise Void(f"`runbus {arguments[0]}` failed.")
    return Cost(seconds, _children_cpu() - spent + meter.seconds()["servers"], peak / 1e6)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
