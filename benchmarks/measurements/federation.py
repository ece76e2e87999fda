"""Mail from one hub to another, signed and stored on both."""

import statistics
import time
from collections.abc import Iterator

import psutil

from runbus.rules.body import MAX_BODY_BYTES
from runbus.rules.federation import authority_of
from runbus.rules.joining import DEFAULT_RUN
from support.hub import Hub, note

from ..arrivals import Copy, Void, exactly_once
from ..cluster import RUN, cluster
from ..load import Load
from ..prose import prose
from ..registry import Figure, Outcome, Trial, measurement
from ..usage import CpuMeter

CLIENTS, RECIPIENTS, BODY_BYTES = 8, 4, 500
# The recipients read nothing, so the peer's share has to hold all of it.
_ROOMY = "[federation]\nshare = 1\n[limits]\nunresolved_per_recipient = 4096"


@measurement
def federation(trial: Trial) -> Outcome:
    """From a send on one hub until it is `delivered` to another: one at a time, then many at once."""
    singles, count = (10, 80) if trial.short else (200, 3000)
    with (
        cluster(trial.folder, 0, unresolved_per_recipient=4096) as bus,
        Hub(trial.folder / "far", _ROOMY) as far,
    ):
        near = bus.hub
        for hub, other in ((near, far), (far, near)):
            hub.client.switch_federation(True, allow_http=True)
            hub.client.add_peer(other.url)
        names = [f"reader{number}" for number in range(RECIPIENTS)]
        for name in names:
            far.token(name, "send")
        addresses = [f"{name}@{authority_of(far.url)}" for name in names]
        # The first one includes discovery.
        texts = [prose(size) for size in (50, *[50, MAX_BODY_BYTES] * singles)]
        times = list(_one_by_one(near, addresses[0], texts))

        tokens = [near.token(f"client{number}", "send") for number in range(CLIENTS)]
        load = Load(near.url, tokens, addresses, count, BODY_BYTES)
        meter = CpuMeter({"sender": [bus.controller], "receiver": [psutil.Process(far.process.pid)]})
        began = time.monotonic()
        load.run()
        bus.wait_for("delivered", len(texts) + count)
        figures = [
            Figure("median", statistics.median(times[1::2]), "ms", at_most=15),
            Figure("median, 8 KiB bodies", statistics.median(times[2::2]), "ms", headline=True),
            Figure("delivered", count / (time.monotonic() - began), "/s", at_least=300),
            *meter.per_message(count),
        ]
        # Each hub gives a message an id of its own, so the text stands for it.
        sent = [Copy(text, addresses[0], "") for text in texts]
        sent += [Copy(each.text, each.recipient, "") for each in load.sent()]
        held = [
            Copy(each.body["text"], addresses[names.index(each.to[0])], "")
            for each in far.client.log(DEFAULT_RUN)
        ]
    work = f"2 hubs over plain HTTP; {CLIENTS} clients, {BODY_BYTES}-byte bodies, {RECIPIENTS} recipients"
    return Outcome(work, figures, exactly_once(sent, held), bus.raised)


def _one_by_one(hub: Hub, address: str, texts: list[str]) -> Iterator[float]:
    """Milliseconds from each send until the event stream reports its receipt."""
    watcher = hub.new_client()
    events = watcher.events(RUN, after=watcher.last_event())
    for text in texts:
        began = time.monotonic()
        hub.client.send(note(text, address), RUN)
        if next(each.state for each in events if each.state in ("delivered", "failed")) == "failed":
            raise Void(f"A delivery failed: {hub.client.receipts(RUN)[-1].detail}")
        yield (time.monotonic() - began) * 1000
