"""One message at a time, from agent to agent."""

import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from runbus.rules.requests import NewLaunch

from ..arrivals import Copy, Void, exactly_once
from ..cluster import PATIENCE, RUN, Cluster, cluster
from ..registry import Figure, Outcome, Trial, measurement
from ..usage import CpuMeter

# The first notes meet an agent that is still starting.
_WARM_UP_TURNS = 3
# Before each send. On a fast link and disk, the last note's receipts settle in this time.
SHORT_REST = 0.02


class Rally(NamedTuple):
    median: float
    p99: float
    arrived: int


@measurement
def latency(trial: Trial) -> Outcome:
    """From an agent's send on one node until another's wait returns on a second."""
    with cluster(trial.folder, 2) as bus:
        meter = CpuMeter(bus.processes())
        played = rally(bus, 20 if trial.short else 200)
        figures = [
            Figure("agent to agent: median", played.median, "ms", at_most=10),
            Figure("agent to agent: p99", played.p99, "ms", at_most=50),
            *meter.per_message(played.arrived),
        ]
    work = "2 long-lived agents on 2 SSH nodes take turns; CPU includes launches and read receipts"
    return Outcome(work, figures, played.arrived, bus.raised)


def rally(
    bus: Cluster,
    turns: int,
    env: dict[str, str] | None = None,
    sbatch: str | None = None,
    *,
    rest: float = SHORT_REST,
    mcp: bool = False,
) -> Rally:
    """Two new agents, on the first two nodes, each send so many notes. Times are in milliseconds."""
    client, before = bus.hub.client, bus.hub.client.run(RUN).messages
    turns, read = turns + _WARM_UP_TURNS, client.run(RUN).deliveries.get("tool-read", 0)
    ping, pong = f"ping{before}", f"pong{before}"

    def launch(node: str, label: str, partner: str, *flags: str) -> Path:
        report = bus.hub.folder / f"{label}.json"
        script = str(Path(__file__).with_name("rally.py"))
        command = [sys.executable, script, partner, str(turns), str(rest), str(report), *flags]
        command += ["--mcp"] * mcp
        client.launch(RUN, NewLaunch(node, command, label=label, headless=True, env=env or {}, sbatch=sbatch))
        return report

    reports = [launch(bus.nodes[0], pong, ping), launch(bus.nodes[1], ping, pong, "--serve")]
    for report in reports:
        client.wait(RUN, exited=report.stem, timeout=PATIENCE)
        if not report.exists():
            raise Void(f"The agent {report.stem} ended early: {client.logs(report.stem)}")
    bus.wait_for("tool-read", read + 2 * turns)
    sides = [json.loads(report.read_text()) for report in reports]
    sent, arrived = ([Copy(*each) for side in sides for each in side[key]] for key in ("sent", "arrived"))
    if (stored := client.run(RUN).messages - before) != len(sent):
        raise Void(f"The agents sent {len(sent)} messages, and the controller holds {stored}.")
    times = [seconds * 1000 for side in sides for seconds in side["seconds"][_WARM_UP_TURNS:]]
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    return Rally(statistics.median(times), p99, exactly_once(sent, arrived))
