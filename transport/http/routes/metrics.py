"""/metrics, in Prometheus's text format. It reads counters that triggers keep, and never the history."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import get_args

import psutil
from litestar import get

from ....rules.limits import Limits
from ....rules.records import Run
from ....rules.states import DeliveryState, NodeState
from ....rules.work.usage import KINDS
from ....services import health
from ....store.db import hub
from ....store.db.sql import Session
from ....store.retention.snapshots import records as snapshots
from ....store.roster import member_views, members, nodes
from ....store.runs import runs, usage
from ....store.views import events
from ..call import OBSERVE, Call
from ..schema import VERSION

Sample = tuple[dict[str, str], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@get("/metrics", access=OBSERVE, media_type="text/plain; version=0.0.4")
async def metrics(request: Call) -> str:
    """Capacity, nodes, agents, open runs and the controller's process, for Prometheus."""
    limits = request.controller.limits
    of_hub = await request.controller.read(lambda db: "".join(hub_families(db, limits)))
    return of_hub + "".join(_process_families(request.site.started))


def family(name: str, about: str, samples: list[Sample] | float) -> str:
    """Format one metric family. It is a counter if its name ends in `_total`, and else a gauge."""
    lines = [f"# HELP {name} {about}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    for labels, value in samples if isinstance(samples, list) else [(dict[str, str](), samples)]:
        pairs = ",".join(f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels.items())
        lines.append(f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}")
    return "\n".join(lines) + "\n"


def hub_families(db: Session, limits: Limits) -> Iterator[str]:
    yield family("runbus_events_total", "Events that the hub has recorded.", events.last(db))
    yield family("runbus_warnings", "Things that need a human.", len(health.warnings(db, limits)))
    ages: list[Sample] = []
    if newest := snapshots.newest(db):
        ages.append(({}, time.time() - datetime.fromisoformat(newest.taken).timestamp()))
    yield family("runbus_snapshot_age_seconds", "The age of the newest snapshot, if there is one.", ages)

    held = [({"limit": it.limit}, it) for it in hub.usage(db, limits)]
    yield family("runbus_capacity_used", "What the hub holds.", [(of, it.used) for of, it in held])
    yield family("runbus_capacity_allowed", "What it may hold.", [(of, it.allowed) for of, it in held])

    yield family(
        "runbus_node_state",
        "1 for the state that a node is in.",
        [
            ({"node": node.name, "state": state}, int(node.state == state))
            for node in nodes.every(db)
            for state in get_args(NodeState)
        ],
    )
    agents = Counter(
        (it.run, it.run_id, it.node or "", it.state, it.presence)
        for it in map(member_views.view, members.active(db))
    )
    labels = ("run", "run_id", "node", "state", "presence")
    yield family(
        "runbus_agents",
        "Agents that have not stopped or left.",
        [(dict(zip(labels, values, strict=True)), count) for values, count in agents.items()],
    )

    live = [({"run": it.name, "run_id": it.id}, it) for it in runs.every(db) if it.state == "open"]
    yield family("runbus_messages_total", "An open run's messages.", [(of, it.messages) for of, it in live])
    yield family(
        "runbus_deliveries",
        "An open run's deliveries in each state.",
        [
            (of | {"state": state}, it.deliveries.get(state, 0))
            for of, it in live
            for state in get_args(DeliveryState)
        ],
    )
    yield family("runbus_wake_budget", "Wakes left to agents.", [(of, it.wakes.budget) for of, it in live])
    yield family(
        "runbus_wakes_held", "Deliveries whose wake waits.", [(of, it.wakes.held) for of, it in live]
    )
    yield from _usage_families(db, live)


def _usage_families(db: Session, live: list[tuple[dict[str, str], Run]]) -> Iterator[str]:
    """Yield usage and caps. An unknown cost has no sample, and neither has a cap that is not set."""
    rows = [
        (of | {"agent": it.agent, "label": it.label or "", "model": it.model}, it)
        for of, run in live
        for it in usage.by_model(db, run.id)
    ]
    tokens: list[Sample] = [(of | {"kind": kind}, getattr(it, kind)) for of, it in rows for kind in KINDS]
    yield family("runbus_tokens_total", "Tokens that runtimes reported.", tokens)
    costs = [(of, it.cost) for of, it in rows if it.cost]
    yield family("runbus_estimated_cost_dollars_total", "The cost of calls with a known price.", costs)
    unpriced: list[Sample] = [(of, it.unpriced_calls) for of, it in rows]
    yield family("runbus_unpriced_calls_total", "Model calls with no known price.", unpriced)
    unmeasured: list[Sample] = [(of, len(it.usage.unmeasured)) for of, it in live]
    yield family("runbus_unmeasured_agents", "Agents that have reported no usage.", unmeasured)
    for name, cap in (("runbus_max_tokens", "max_tokens"), ("runbus_max_cost_dollars", "max_cost")):
        yield family(
            name, "A run's cap.", [(of, most) for of, it in live if (most := getattr(it.usage, cap))]
        )


def _process_families(started: str) -> Iterator[str]:
    process = psutil.Process()
    cpu = process.cpu_times()
    yield family("runbus_build_info", "The controller's version.", [({"version": VERSION}, 1)])
    yield family(
        "process_start_time_seconds", "When it started.", datetime.fromisoformat(started).timestamp()
    )
    yield family("process_cpu_seconds_total", "User and system time.", cpu.user + cpu.system)
    yield family("process_resident_memory_bytes", "Resident memory.", process.memory_info().rss)
    yield family("process_open_fds", "Open file descriptors.", process.num_fds())
