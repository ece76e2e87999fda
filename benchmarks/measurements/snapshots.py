"""Sends to a full hub, with and without a snapshot under way."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from runbus.rules.limits import Limits
from runbus.rules.work.snapshots import Snapshot
from runbus.store.retention import bundles
from support.hub import Hub, note

from ..arrivals import Copy, exactly_once
from ..cluster import RUN, cluster, room
from ..load import BatchLoad, Load
from ..registry import Figure, Outcome, Trial, measurement, ratio

CLIENTS, READERS, BODY_BYTES, FILE_BYTES = 32, 16, 500, 2**20
# The sends come in short loads, so that little is measured after a snapshot has ended.
_LOADS_BEFORE, _MOST_LOADS = 8, 64


@measurement
def snapshots(trial: Trial) -> Outcome:
    """Takes snapshots of a full hub with files, while 32 clients send as fast as they can."""
    full, files, count, rounds = (320, 2, 32, 1) if trial.short else (Limits().messages, 128, 320, 3)
    with cluster(trial.folder, 0, **room(full + files + rounds * _MOST_LOADS * count)) as bus:
        hub, tokens, readers = bus.hub, [each.token for each in bus.join(CLIENTS)], bus.join(READERS)
        names, sent = [each.name for each in readers], list[Copy]()
        (filling := BatchLoad(hub.url, tokens, names, full, BODY_BYTES)).run()
        sent += filling.sent()
        for _ in range(files):
            (path := hub.home / "file").write_bytes(os.urandom(FILE_BYTES))
            hub.client.send(note("a file", "operator", attachments=hub.client.attach(str(path))), RUN)
        first, made = _take(hub, trial.folder / "first")
        again, _ = _take(hub, trial.folder / "again")

        alone, beside, lasted = list[float](), list[float](), list[float]()
        for number in range(rounds):
            loads = [Load(hub.url, tokens, names, count, BODY_BYTES) for _ in range(_MOST_LOADS)]
            alone.append(_LOADS_BEFORE * count / sum(load.run() for load in loads[:_LOADS_BEFORE]))
            with ThreadPoolExecutor(1) as pool:
                taking = pool.submit(_take, hub, trial.folder / str(number))
                seconds = [loads[_LOADS_BEFORE].run()]
                seconds += (load.run() for load in loads[_LOADS_BEFORE + 1 :] if not taking.done())
            beside.append(len(seconds) * count / sum(seconds))
            lasted.append(taking.result()[0])
            sent += (copy for load in loads for copy in load.sent())
        arrived = exactly_once(sent, bus.inboxes(readers))
        bundles.verify(trial.folder / str(rounds - 1))
    figures = [
        ratio("sends during a snapshot, to without", median(beside), median(alone), "/s", at_least=0.8),
        Figure("the first snapshot, of an idle hub", first, "s", basis=f"{made.size / 1e6:,.0f} MB"),
        Figure("the next", again, "s"),
        Figure("one during the sends", median(lasted), "s"),
    ]
    work = f"{full:,} messages and {files} files of 1 MiB; {CLIENTS} agents send; medians of {rounds} rounds"
    return Outcome(work, figures, arrived, bus.raised)


def _take(hub: Hub, output: Path) -> tuple[float, Snapshot]:
    began, client = time.monotonic(), hub.new_client()
    with closing(client.http):
        made = client.snapshot(str(output))
    return time.monotonic() - began, made
