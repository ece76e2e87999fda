"""How soon an operator learns of stopped work, and is obeyed. The runtime takes no time of its own."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from runbus.rules.requests import NewLaunch
from runbus.rules.work.concerns import NewTarget
from support.hub import note
from support.site import mail_in
from support.targets import Webhook
from support.waiting import until

from ..arrivals import Copy, Void, exactly_once
from ..cluster import PATIENCE, RUN, cluster
from ..registry import Figure, Outcome, Trial, measurement

_WARM_UP = 1
# For each step of the agent's: the figure's name, and its target in milliseconds.
_FIGURES = {
    "asked": ("prompt listed", 250),
    "answered": ("answer reaches the runtime", 100),
    "failed": ("failed turn reaches a target", 1000),
}


@measurement
def unattended(trial: Trial) -> Outcome:
    """Until a prompt is listed, its answer is at the runtime, and a failed turn is at a local webhook."""
    count, report = _WARM_UP + (3 if trial.short else 50), trial.folder / "steps.jsonl"
    at_hub: dict[str, list[float]] = {step: [] for step in _FIGURES}
    sent: list[Copy] = []
    with cluster(trial.folder, 1) as bus, Webhook() as webhook:
        client = bus.hub.client
        command = [sys.executable, str(Path(__file__).with_name("troubled_agent.py")), str(report)]
        agent = client.launch(RUN, NewLaunch(bus.nodes[0], command, adapter="acp", headless=True)).name

        def tell(text: str) -> None:
            until(lambda: client.agent(agent).presence == "idle", PATIENCE)
            # Mail whose turn failed stays unproved, which is a concern that does not end.
            until(lambda: all(each.kind == "uncertain" for each in client.concerns()), PATIENCE)
            draft = note(text, agent)
            sent.append(Copy(client.confirm(draft, client.preview(draft, RUN)).id, agent, text))

        for number in range(count):
            tell(f"do-ask {number}")
            at_hub["asked"].append(_when(client.approvals))
            (request,) = client.approvals()
            at_hub["answered"].append(time.monotonic())
            if client.approve(request.id).outcome != "taken":
                raise Void("An answer was not taken.")
        for number in range(count):
            # A new one each time, since a target gets only a few notifications of one kind at once.
            target = client.add_target(NewTarget(webhook.url))
            webhook.taken.clear()
            tell(f"do-fail {number}")
            at_hub["failed"].append(_when(lambda: "had a turn fail" in str(webhook.taken)))
            client.remove_target(target.id)
            client.continue_agent(agent)

    steps = [json.loads(line) for line in report.read_text().splitlines()]
    figures: list[Figure] = []
    for step, (name, target_ms) in _FIGURES.items():
        at_agent = [when for each, when, _ in steps if each == step]
        pairs = zip(at_hub[step], at_agent, strict=True)
        times = [abs(one - other) * 1000 for one, other in pairs][_WARM_UP:]
        figures.append(Figure(f"{name}: median", statistics.median(times), "ms", at_most=target_ms))
        figures.append(Figure(f"{name}: slowest", max(times), "ms"))
    arrived = (Copy(id, agent, text) for _, _, prompt in steps for id, text in mail_in(prompt))
    work = "one at a time on an SSH node, through the ACP adapter; the hub is looked at every 2 to 20 ms"
    return Outcome(work, figures, exactly_once(sent, arrived), bus.raised)


def _when(condition: Callable[[], object]) -> float:
    until(condition, PATIENCE)
    return time.monotonic()
