"""One message at a time, from agent to agent."""

import json
import statistics
import sys
from pathlib import Path

from runbus.rules.requests import NewLaunch

from .arrivals import Copy, Void, exactly_once
from .cluster import PATIENCE, RUN, cluster
from .registry import Figure, Outcome, Trial, measurement
from .usage import CpuMeter

# The first notes meet an agent that is still starting.
_WARM_UP_TURNS = 3


@measurement
def latency(trial: Trial) -> Outcome:
    """From an agent's send on one node until another's wait returns on a second."""
    turns = _WARM_UP_TURNS + (20 if trial.short else 250)
    with cluster(trial.folder, 2) as bus:
        client, meter = bus.hub.client, CpuMeter(bus.processes())

        def launch(node: str, label: str, partner: str, *flags: str) -> Path:
            report = trial.folder / f"{label}.json"
            command = [sys.executable, str(Path(__file__).with_name("rally.py")), partner, str(turns)]
            client.launch(RUN, NewLaunch(node, [*command, str(report), *flags], label=label, headless=True))
            return report

        reports = [launch(bus.nodes[0], "pong", "ping"), launch(bus.nodes[1], "ping", "pong", "--serve")]
        for report in reports:
            client.wait(RUN, exited=report.stem, timeout=PATIENCE)
            if not report.exists():
                raise Void(f"The agent {report.stem} ended early: {client.logs(report.stem)}")
        bus.wait_for("tool-read", 2 * turns)
        spent = meter.per_message(2 * turns)
        stored = client.run(RUN).messages

    sides = [json.loads(report.read_text()) for report in reports]
    sent, arrived = ([Copy(*each) for side in sides for each in side[key]] for key in ("sent", "arrived"))
    if stored != len(sent):
        raise Void(f"The agents sent {len(sent)} messages, and the controller holds {stored}.")
    times = [seconds * 1000 for side in sides for seconds in side["seconds"][_WARM_UP_TURNS:]]
    figures = [
        Figure("median", statistics.median(times), "ms", at_most=15),
        Figure("p99", statistics.quantiles(times, n=100, method="inclusive")[-1], "ms", at_most=50),
        *spent,
    ]
    work = "2 long-lived agents on 2 SSH nodes take turns; CPU includes launches and read receipts"
    return Outcome(work, figures, exactly_once(sent, arrived), bus.raised)
