"""What a reader that has stopped reading the event stream costs the hub."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from itertools import islice
from statistics import median
from typing import NamedTuple

from ..arrivals import Copy, Void, exactly_once
from ..cluster import PATIENCE, Cluster, cluster
from ..load import Load
from ..registry import Figure, Outcome, Trial, measurement
from ..usage import CpuMeter

CLIENTS, BODY_BYTES = 8, 8000


class _Round(NamedTuple):
    rate: float
    cpu: float
    growth: float
    sent: list[Copy]


@measurement
def events(trial: Trial) -> Outcome:
    """Sends with and without an event reader that reads nothing until they are done, in turns."""
    count, pairs = (100, 1) if trial.short else (2000, 5)
    total = count * (2 * pairs + 1)
    needs = dict.fromkeys(("messages", "deliveries", "unresolved", "unresolved_per_recipient"), total)
    with cluster(trial.folder, 0, **needs) as bus:
        token = bus.hub.token("client", "send")
        _send(bus, token, count)  # so that caches are full before memory is compared
        alone: list[_Round] = []
        watched: list[_Round] = []
        caught_up = 0
        for _ in range(pairs):
            alone.append(_send(bus, token, count))
            with closing(HTTPConnection(bus.hub.url.removeprefix("http://"), timeout=PATIENCE)) as reader:
                stream = _subscribe(reader, token)
                watched.append(_send(bus, token, count))
                caught_up += exactly_once(watched[-1].sent, islice(_copies(stream), count))
        figures: list[Figure] = []
        for name, rounds, most in (("no reader", alone, None), ("stalled reader", watched, 4)):
            figures += [
                Figure(f"admitted, {name}", median(it.rate for it in rounds), "/s"),
                Figure(f"CPU a message, {name}", median(it.cpu for it in rounds), "µs"),
                Figure(f"most memory growth, {name}", max(it.growth for it in rounds), "MB", at_most=most),
            ]
        kept = median(slow.rate / free.rate for slow, free in zip(watched, alone, strict=True))
        figures.append(Figure("rate kept with a stalled reader", 100 * kept, "%", at_least=85))
        work = f"{pairs} x {count:,} sends each way; the reader falls {count * BODY_BYTES / 1e6:g} MB behind"
        return Outcome(work, figures, caught_up, bus.raised)


def _send(bus: Cluster, token: str, count: int) -> _Round:
    load = Load(bus.hub.url, [token] * CLIENTS, ["operator"], count, BODY_BYTES)
    meter, before = CpuMeter({"controller": [bus.controller]}), bus.controller.memory_info().rss
    began = time.monotonic()
    load.run()
    rate, cpu = count / (time.monotonic() - began), meter.seconds()["controller"] / count * 1e6
    return _Round(rate, cpu, (bus.controller.memory_info().rss - before) / 1e6, list(load.sent()))


def _subscribe(reader: HTTPConnection, token: str) -> HTTPResponse:
    reader.connect()
    # Or the kernel would do much of the reading for it.
    reader.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
    reader.request("GET", "/v1/events", headers={"Authorization": f"Bearer {token}"})
    stream = reader.getresponse()
    if stream.status != 200:
        raise Void(f"The event stream was refused: {stream.read().decode()}")
    return stream


def _copies(stream: HTTPResponse) -> Iterator[Copy]:
    for line in stream:
        if line.startswith(b": idle"):  # the hub has nothing more
            return
        if line.startswith(b"data:") and (message := json.loads(line[5:])["message"]):
            yield Copy(message["id"], message["to"][0], message["body"]["text"])
