"""A controller with many runs, nodes and agents."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle

from runbus.rules.link.wire import HEARTBEAT_SECONDS
from support.hub import Puppet, note
from support.waiting import until

from ..arrivals import Copy, exactly_once
from ..callers import Line, in_turns
from ..cluster import PATIENCE, RUN, Cluster, cluster, unread
from ..prose import prose
from ..registry import Figure, Outcome, Trial, measurement, ratio
from ..usage import CpuMeter, context_switches
from .latency import rally
from .throughput import BODY_BYTES, send_one


@measurement
def scale(trial: Trial) -> Outcome:
    """128 open runs, 64 SSH nodes and 512 agents: latency beside a small hub's, idle CPU, memory, start."""
    runs, nodes, count, turns = (4, 3, 6, 10) if trial.short else (128, 64, 512, 75)
    seconds, name = 1 if trial.short else HEARTBEAT_SECONDS, f"{nodes} nodes"
    with ExitStack() as stack:
        small = stack.enter_context(cluster(trial.folder / "small", 2))
        hubs = bus, _ = stack.enter_context(cluster(trial.folder / "large", nodes)), small
        names = [RUN, *(bus.hub.client.create_run(f"run{each}").name for each in range(1, runs))]
        with ThreadPoolExecutor(4) as pool:
            homes = [names[each * runs // count] for each in range(count)]
            agents = list(zip(homes, pool.map(partial(_launch, bus), homes, cycle(bus.nodes)), strict=True))
        sent = _write_to_all(bus, agents)

        meter, switches = CpuMeter(bus.processes()), context_switches(bus.controller)
        time.sleep(seconds)
        switches, spent = context_switches(bus.controller) - switches, meter.seconds()
        played = [rally(each, turns) for each in hubs]
        readers, direct = {each: each.join(2) for each in hubs}, {each: list[Copy]() for each in hubs}
        sends = {
            each: partial(send_one, Line.bearing(each.hub.url, sender.token), reader.name, direct[each])
            for each, (sender, reader) in readers.items()
        }
        watcher = Line.bearing(bus.hub.url, bus.hub.token("watcher"))
        views = {path: partial(watcher, path) for path in ("/v1/status", "/v1/overview", "/metrics")}
        figures = [
            ratio(f"{name}: agent to agent, to 2 nodes", *(each.median for each in played), "ms", at_most=2),
            ratio(f"{name}: one send, to 2 nodes", *in_turns(sends, 4 * turns).values(), "ms", at_most=2),
            *(Figure(f"GET {path}", each, "ms") for path, each in in_turns(views, 5).items()),
            Figure(f"{name}: idle controller", spent["controller"] / seconds * 100, "% of a core", at_most=2),
            Figure("each idle helper", spent["helpers"] / seconds / nodes * 100, "% of a core"),
            Figure("idle controller's context switches", switches / seconds, "/s"),
            Figure(f"{name}: controller memory", bus.controller.memory_info().rss / 1e6, "MB", at_most=250),
            Figure("controller threads", bus.controller.num_threads(), ""),
            Figure(f"{name}: start", bus.restart(), "s", at_most=2),
        ]
        # A controller that had lost its nodes would have been idle too.
        began = time.monotonic()
        sent += _write_to_all(bus, agents)
        figures.append(
            Figure(f"{name}: then mail to every agent", time.monotonic() - began, "s", headline=True)
        )
        arrived = exactly_once(sent, unread([agent for _, agent in agents]))
        arrived += sum(exactly_once(direct[each], each.inboxes(readers[each])) for each in hubs)
    work = f"{runs} open runs, {nodes} SSH nodes and {count} launched agents, idle for {seconds} s"
    return Outcome(work, figures, arrived + sum(each.arrived for each in played), bus.raised)


def _launch(bus: Cluster, run: str, node: str) -> Puppet:
    client = bus.hub.new_client()
    try:
        return bus.hub.puppet(run, node, client=client)
    finally:
        client.http.close()


def _write_to_all(bus: Cluster, agents: list[tuple[str, Puppet]]) -> list[Copy]:
    client, sent = bus.hub.client, list[Copy]()

    def on_nodes() -> int:
        return sum(run.deliveries.get("node-stored", 0) for run in client.runs())

    goal = on_nodes() + len(agents)
    for run, agent in agents:
        text = prose(BODY_BYTES)
        sent.append(Copy(client.send(note(text, agent.name), run).id, agent.name, text))
    until(lambda: on_nodes() >= goal, PATIENCE)
    return sent
