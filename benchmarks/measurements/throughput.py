"""Durable sends over HTTP, beside agent-inbox doing the same."""

import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median

import psutil

from ..arrivals import Copy, exactly_once
from ..callers import Line, in_turns
from ..cluster import RUN, Cluster, cluster, room, unread
from ..load import BatchLoad, Load, draft
from ..peers import Inboxes
from ..prose import prose
from ..registry import Figure, Outcome, Trial, comparison, ratio
from ..usage import CpuMeter

CLIENTS, NODES, READERS, BODY_BYTES = 32, 4, 16, 500
_PEER = "agent-inbox"
_TIMES_THE_PEER = {"sends": 5, "sends until node-stored": 3, "sends in batches of 64": 10}


@comparison
def throughput(trial: Trial) -> Outcome:
    """Sends from 32 clients: to the controller's disk, on to 4 SSH nodes, and in batches. Then one client."""
    count, rounds, singles = (320, 1, 30) if trial.short else (3200, 3, 500)
    with ExitStack() as stack:
        bus = stack.enter_context(cluster(trial.folder, NODES, **room(6 * count * rounds + 1 + singles)))
        tokens, readers = [agent.token for agent in bus.join(CLIENTS)], bus.join(READERS)
        launched = bus.recipients(READERS // NODES)
        near, far = ([agent.name for agent in agents] for agents in (readers, launched))
        if peer := trial.peers and stack.enter_context(Inboxes(trial.folder / "peer")):
            peer.populate(CLIENTS, READERS)
        rates, costs, sent = defaultdict[str, list[float]](list), dict[str, list[Figure]](), list[Copy]()
        for _ in range(rounds):
            loads = (Load, near, count), (Load, far, count), (BatchLoad, near, 4 * count)
            for name, (kind, names, many) in zip(_TIMES_THE_PEER, loads, strict=True):
                load = kind(bus.hub.url, tokens, names, many, BODY_BYTES)
                meter = CpuMeter(bus.processes() if names is far else {"controller": [bus.controller]})
                rates[name].append(node_rate(bus, load) if names is far else many / load.run())
                costs[name] = meter.per_message(many)
                sent += load.sent()
            if peer:
                meter = CpuMeter({_PEER: [psutil.Process(peer.process.pid)]})
                rates[_PEER].append(peer.rate(count, BODY_BYTES))
                costs[_PEER] = meter.per_message(count)

        calls = {"runbus": partial(send_one, Line.bearing(bus.hub.url, tokens[0]), near[0], sent)}
        single = in_turns(calls | ({_PEER: peer.http_send(BODY_BYTES)} if peer else {}), singles)
        rate, figures = {name: median(each) for name, each in rates.items()}, list[Figure]()
        for name in rate:
            floor = 1500 if name == "sends until node-stored" else None
            figures += [Figure(name, rate[name], "/s", at_least=floor, headline=not peer), *costs[name]]
        figures.append(Figure("one send at a time", single["runbus"], "ms", headline=not peer))
        if peer:
            peer.check()
            figures += [
                ratio(f"{name}, to {_PEER}", rate[name], rate[_PEER], "/s", at_least=times)
                for name, times in _TIMES_THE_PEER.items()
            ]
            figures.append(ratio(f"one send at a time, to {_PEER}", *single.values(), "ms", at_most=1))
        arrived = exactly_once(sent, [*bus.inboxes(readers), *unread(launched)])
    work = f"{CLIENTS} agents send {BODY_BYTES}-byte bodies to {READERS}; medians of {rounds} rounds"
    return Outcome(work, figures, arrived, bus.raised)


def node_rate(bus: Cluster, load: Load) -> float:
    """Messages a second, from the first send until the last is `node-stored`."""
    count, before = len(load.answers), bus.hub.client.run(RUN).deliveries.get("node-stored", 0)
    began = time.monotonic()
    load.run()
    bus.wait_for("node-stored", before + count)
    return count / (time.monotonic() - began)


def send_one(line: Line, recipient: str, sent: list[Copy]) -> None:
    text = prose(BODY_BYTES)
    sent.append(Copy(line(f"/v1/runs/{RUN}/messages", draft(text, recipient))["id"], recipient, text))
