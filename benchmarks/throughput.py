"""Many senders at once, through to the nodes' disks."""

import time

import psutil

from .arrivals import exactly_once
from .cluster import cluster, unread
from .load import Load
from .registry import Figure, Outcome, Trial, measurement
from .usage import CpuMeter, context_switches

CLIENTS, NODES, AGENTS_PER_NODE, BODY_BYTES = 32, 4, 4, 500


@measurement
def throughput(trial: Trial) -> Outcome:
    """Sends over HTTP with tokens and request keys, until all are `node-stored`."""
    count = 640 if trial.short else 16_000
    with cluster(trial.folder, NODES, messages=count, deliveries=count, unresolved=count) as bus:
        agents = bus.recipients(AGENTS_PER_NODE)
        tokens = [bus.hub.token(f"client{number}", "send") for number in range(CLIENTS)]
        load = Load(bus.hub.url, tokens, [agent.name for agent in agents], count, BODY_BYTES)
        meter = CpuMeter(bus.processes() | {"generator": [psutil.Process()]})
        switches, began = context_switches(bus.controller), time.monotonic()
        load.run()
        admitted = time.monotonic() - began
        bus.wait_for("node-stored", count)
        stored = time.monotonic() - began
        figures = [
            Figure("admitted", count / admitted, "/s"),
            Figure("node-stored", count / stored, "/s", at_least=1500),
            *meter.per_message(count),
            Figure(
                "controller switches a message", (context_switches(bus.controller) - switches) / count, ""
            ),
        ]
        work = f"{CLIENTS} clients, {BODY_BYTES}-byte bodies, {len(agents)} agents on {NODES} SSH nodes"
        return Outcome(work, figures, exactly_once(load.sent(), unread(agents)), bus.raised)
