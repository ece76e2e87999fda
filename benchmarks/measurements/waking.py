"""What runbus adds to a wake. The runtime is a stand-in that takes no time of its own."""

import json
import statistics
import sys
import time
from pathlib import Path

from runbus.rules.requests import NewLaunch
from support.hub import note
from support.site import mail_in
from support.waiting import until

from ..arrivals import Copy, Void, exactly_once
from ..cluster import PATIENCE, RUN, cluster
from ..registry import Figure, Outcome, Trial, measurement

_WARM_UP = 3


@measurement
def wake(trial: Trial) -> Outcome:
    """From an agent's direct send on one node until an idle runtime on a second has the prompt."""
    count, report = _WARM_UP + (20 if trial.short else 200), trial.folder / "prompts.jsonl"
    began: dict[str, float] = {}
    sent: list[Copy] = []
    with cluster(trial.folder, 2) as bus:
        client = bus.hub.client
        client.change_wakes(RUN, add=count)
        sender = bus.hub.puppet(RUN, bus.nodes[0], may_wake=True)
        command = [sys.executable, str(Path(__file__).with_name("stopwatch_agent.py")), str(report)]
        agent = client.launch(RUN, NewLaunch(bus.nodes[1], command, adapter="acp", headless=True)).name
        for number in range(1, count + 1):
            until(lambda: client.agent(agent).presence == "idle", PATIENCE)
            text = f"wake {number}"
            began[text] = time.monotonic()
            posted = sender.mail.send(note(text, agent, mode="direct"))
            if posted.sent is None:
                raise Void("A send got no verdict.")
            sent.append(Copy(posted.sent.id, agent, text))
            bus.wait_for("session-included", number)

    prompts = map(json.loads, report.read_text().splitlines())
    arrived = [(when, Copy(id, agent, text)) for when, prompt in prompts for id, text in mail_in(prompt)]
    times = [(when - began[copy.text]) * 1000 for when, copy in arrived[_WARM_UP:]]
    figures = [
        Figure("median", statistics.median(times), "ms", at_most=25),
        Figure("p99", statistics.quantiles(times, n=100, method="inclusive")[-1], "ms"),
    ]
    work = "one wake at a time between 2 SSH nodes, through the ACP adapter to an agent that does no work"
    return Outcome(work, figures, exactly_once(sent, (copy for _, copy in arrived)), bus.raised)
