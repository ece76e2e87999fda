"""What a controller costs while nothing happens."""

import time

from runbus.rules.wire import HEARTBEAT_SECONDS

from .arrivals import exactly_once
from .cluster import cluster, unread
from .load import Load
from .registry import Figure, Outcome, Trial, measurement
from .usage import CpuMeter, context_switches

NODES = 4


@measurement
def idle(trial: Trial) -> Outcome:
    """The controller's CPU time and context switches, with nodes connected and no mail."""
    seconds = 2 if trial.short else HEARTBEAT_SECONDS + 5
    with cluster(trial.folder, NODES) as bus:
        agents = bus.recipients(1)
        load = Load(bus.hub.url, [bus.hub.token("client", "send")], [a.name for a in agents], NODES, 50)
        meter, before = CpuMeter(bus.processes()), context_switches(bus.controller)
        time.sleep(seconds)
        switches, spent = context_switches(bus.controller) - before, meter.seconds()
        figures = [
            Figure("CPU: controller", spent["controller"] / seconds * 100, "% of a core", at_most=2),
            Figure("CPU: helpers", spent["helpers"] / seconds * 100, "% of a core"),
            Figure("controller switches", switches / seconds, "/s"),
            Figure("controller memory", bus.controller.memory_info().rss / 1e6, "MB"),
        ]
        # A controller that had lost its nodes would be idle too.
        load.run()
        bus.wait_for("node-stored", NODES)
        work = f"{seconds:g} s with {NODES} SSH nodes, then a message to an agent on each"
        return Outcome(work, figures, exactly_once(load.sent(), unread(agents)), bus.raised)
