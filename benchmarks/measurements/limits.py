"""Each limit filled to its last slot, by many clients at once."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from runbus.rules.draft import new_key
from runbus.rules.limits import Limits
from support.waiting import until

from ..arrivals import Void, exactly_once
from ..cluster import PATIENCE, RUN, Cluster, cluster, room
from ..load import Flood, Load, bearers, draft
from ..registry import Figure, Outcome, Trial, measurement, ratio, worst
from .throughput import BODY_BYTES, CLIENTS

# Each limit on mail, with the readers to write to and the recipients of one message.
_MAIL = {
    "messages": (16, 1),
    "deliveries": (16, 8),
    "unresolved": (16, 1),
    "unresolved_per_recipient": (1, 1),
}
_SHORT = Limits(
    runs=16, messages=256, deliveries=512, unresolved=128, unresolved_per_recipient=128, rejects=16
)


@measurement
def limits(trial: Trial) -> Outcome:
    """Each default limit is overrun by 32 clients, with the others raised. Then refusals are timed."""
    allowed = vars(_SHORT if trial.short else Limits())
    admitted: dict[str, int] = {}
    ratios, arrived = list[Figure](), 0
    for limit, (readers, width) in _MAIL.items():
        with _only(trial.folder, limit, allowed[limit]) as bus:
            tokens, agents = [each.token for each in bus.join(CLIENTS)], bus.join(readers)
            fit, names = allowed[limit] // width, [agent.name for agent in agents]
            filling, refused = (
                Load(bus.hub.url, tokens, names, count, BODY_BYTES, width)
                for count in (fit + CLIENTS, fit // 2)
            )
            costs = [each.run(may_refuse=True) / len(each.answers) * 1000 for each in (filling, refused)]
            _check_refusals(filling, refused)
            admitted[limit] = exactly_once([*filling.sent(), *refused.sent()], bus.inboxes(agents))
            arrived += admitted[limit]
            ratios.append(ratio(limit, *reversed(costs), "ms"))
    overruns: dict[str, Callable[[Cluster, int], int]] = {"runs": _overrun_runs, "rejects": _overrun_rejects}
    for limit, overrun in overruns.items():
        with _only(trial.folder, limit, allowed[limit]) as bus:
            admitted[limit] = overrun(bus, allowed[limit])
    off = sum(abs(count - allowed[limit]) for limit, count in admitted.items())
    basis = ", ".join(f"{limit} {count:,}" for limit, count in admitted.items())
    if off:
        raise Void(f"A limit was exceeded, or not reached: {basis}.")
    figures = [
        Figure(f"{len(admitted)} limits overrun: slots over or unused", off, "", at_most=0, basis=basis),
        *ratios,
        worst("a refusal's time, to a send's", ratios, at_most=1),
    ]
    return Outcome(f"{CLIENTS} clients, {BODY_BYTES}-byte bodies", figures, arrived)


def _only(folder: Path, limit: str, allowed: int):
    return cluster(folder / limit, 0, exact={limit: allowed}, **room(65_536))


def _check_refusals(*floods: Flood) -> None:
    for status, answer in (each for flood in floods for each in flood.answers):
        if status != 201 and msgspec.json.decode(answer)["error"]["code"] not in (
            "capacity",
            "recipient-full",
        ):
            raise Void(f"A request was refused, but not for a limit: {answer.decode()}")


def _overrun_runs(bus: Cluster, allowed: int) -> int:
    clients = bearers("/v1/runs", [bus.hub.token("client", "send")] * CLIENTS)
    flood = Flood(bus.hub.url, clients, [{"name": f"run{each}"} for each in range(allowed + CLIENTS)])
    flood.run(may_refuse=True)
    _check_refusals(flood)
    return len(bus.hub.client.runs())


def _overrun_rejects(bus: Cluster, allowed: int) -> int:
    """This limit is for one agent, whose outbox has one order."""
    agent = bus.hub.puppet(RUN)
    for each in range(allowed + CLIENTS):
        agent.drop(f"{each:020}.json", {"key": new_key(), **draft("Anyone there?", "nobody")})
    until(lambda: bus.hub.client.agent(agent.name).waiting, PATIENCE)
    until(lambda: len(agent.files("outbox")) <= CLIENTS)
    return len(agent.mail.rejects())
