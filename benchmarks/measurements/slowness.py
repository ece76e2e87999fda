"""Throughput and latency where the link or the disk is slow."""

from functools import partial

from runbus.rules.link.wire import BATCH

from ..arrivals import Copy, Void, exactly_once
from ..callers import Line, in_turns
from ..cluster import Cluster, cluster, room, unread
from ..injected_latency import slow_sync
from ..load import Load
from ..registry import Figure, Outcome, Trial, measurement, ratio
from .latency import SHORT_REST, rally
from .throughput import BODY_BYTES, CLIENTS, NODES, node_rate, send_one

ROUND_TRIP, SYNC = 0.05, 0.005
_EACH = 10 * BATCH  # messages for each spool
# Seconds from a read to the next send. After the short one, the last note's receipts are still under way.
_RESTS = {"idle bus": 0.25, "quick replies": SHORT_REST}


@measurement
def link(trial: Trial) -> Outcome:
    """Nodes behind a relay with a round trip of 50 ms."""
    with cluster(trial.folder, 2 if trial.short else NODES, round_trip=ROUND_TRIP, **room(8192)) as bus:
        return _through_nodes(trial, bus, "50 ms link", ROUND_TRIP, {})


@measurement
def disk(trial: Trial) -> Outcome:
    """A controller, helpers and agents whose every sync takes 5 ms longer."""
    env = slow_sync(trial.folder, SYNC)
    with cluster(trial.folder, 2 if trial.short else NODES, env=env, **room(12_288)) as bus:
        tokens, readers, count = _tokens(bus), bus.join(1), 320 if trial.short else 3200
        load = Load(bus.hub.url, tokens, [readers[0].name], count, BODY_BYTES)
        rate, sent = count / load.run(), list(load.sent())
        send = partial(send_one, Line.bearing(bus.hub.url, tokens[0]), readers[0].name, sent)
        single = in_turns({"send": send}, 20)["send"]
        if single < SYNC * 1000:
            raise Void(f"A send took {single:.1f} ms, so it did not wait for a slow sync.")
        arrived = exactly_once(sent, bus.inboxes(readers))
        far = _through_nodes(trial, bus, "5 ms sync", SYNC, env)
    figures = [
        Figure("5 ms sync: sends", rate, "/s", headline=True),
        Figure("5 ms sync: one send at a time", single, "ms", headline=True),
    ]
    return Outcome(far.work, figures + far.figures, arrived + far.exactly_once, bus.raised)


def _through_nodes(trial: Trial, bus: Cluster, name: str, floor: float, env: dict[str, str]) -> Outcome:
    figures, arrived = list[Figure](), 0
    for when, rest in _RESTS.items():
        played = rally(bus, 3 if trial.short else 20, env, rest=rest, mcp=True)
        if played.median < floor * 1000:
            raise Void(f"A message took {played.median:.1f} ms, so nothing slowed it.")
        shown, arrived = f"{name}: agent to agent by MCP, {when}", arrived + played.arrived
        if floor == ROUND_TRIP:
            figures.append(ratio(f"{shown}, to the limit", played.median, floor * 1000, "ms", at_most=1.4))
        else:
            figures.append(Figure(shown, played.median, "ms", at_most=30))
    tokens, agents, sent = _tokens(bus), bus.recipients(1 if trial.short else 12), list[Copy]()
    for spools in sorted({1, min(16, len(agents)), len(agents)}):
        load = Load(bus.hub.url, tokens, [each.name for each in agents[:spools]], spools * _EACH, BODY_BYTES)
        shown = f"{name}: node-stored, {spools} spool{'s' * (spools > 1)}"
        bound = f"{BATCH} an exchange allows {spools * BATCH / floor:,.0f}" if floor == ROUND_TRIP else ""
        figures.append(Figure(shown, node_rate(bus, load), "/s", basis=bound, headline=True))
        sent += load.sent()
    work = f"{CLIENTS} clients, {BODY_BYTES}-byte bodies, {len(bus.nodes)} SSH nodes"
    return Outcome(work, figures, arrived + exactly_once(sent, unread(agents)), bus.raised)


def _tokens(bus: Cluster) -> list[str]:
    return [bus.hub.token("client", "send")] * CLIENTS
