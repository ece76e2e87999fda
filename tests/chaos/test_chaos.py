"""A short chaos run passes, and its checker objects once the record of that run is falsified."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from support.offline import run_offline
from support.programs import ROOT

from .history import History
from .rig import require
from .soak import growth

_FIRST = "(SELECT min(id) FROM message)"
_READ = "(SELECT min(id) FROM delivery WHERE state = 'tool-read')"
_IN_DATABASE = {
    "lost": f"DELETE FROM message WHERE id = {_FIRST}",
    "doubled": f"""INSERT INTO message (run, sender, seq, ts, type, body, audience, uid)
        SELECT run, sender, seq + 1e6, ts, type, body, audience, 'x' FROM message WHERE id = {_FIRST}""",
    "invented": f"UPDATE message SET sender = 'nobody' WHERE id = {_FIRST}",
    "answer": "UPDATE message SET seq = -seq",
    "gap": "UPDATE message SET seq = seq + 1 WHERE id = (SELECT max(id) FROM message)",
    "order": f"UPDATE message SET id = 1e9 WHERE id = {_FIRST}",
    "receipt": f"UPDATE event SET state = 'queued' WHERE delivery = {_READ} AND state != 'host-stored'",
    "unresolved": f"UPDATE delivery SET state = 'node-stored' WHERE id = {_READ}",
    "cancel": "UPDATE delivery SET state = 'cancelled'",
    "counters": "UPDATE hub SET unresolved = unresolved + 1",
}
_IN_READS = [
    ("arrival", lambda reads: reads[1:]),
    ("arrival", lambda reads: [reads[0], *reads]),
    ("reading order", lambda reads: reads[::-1]),
]


@pytest.mark.timeout(600)
def test_every_kind_of_fault_breaks_no_promise_and_a_falsified_history_is_caught(tmp_path):
    require()
    run_offline(["true"], tmp_path)  # skips where there are no namespaces
    goal = ["--seed=1", "--nodes=2", "--seconds=120", "--faults=10", "--messages=300", "--rate=40"]
    subprocess.run(
        [sys.executable, "-m", "tests.chaos", "chaos", *goal, f"--keep={tmp_path}/run"], cwd=ROOT, check=True
    )
    recorded = tmp_path / "run/history"
    assert History(recorded).violations() == {}

    for promise, change in _IN_DATABASE.items():
        falsified = shutil.copytree(recorded, tmp_path / promise)
        with closing(sqlite3.connect(falsified / "runbus.db")) as db:
            db.executescript(change)
        assert promise in History(falsified).violations()
    for promise, change in _IN_READS:
        history = History(recorded)
        history.said["read"] = change(history.said["read"])
        assert list(history.violations()) == [promise]


def test_the_soak_objects_to_a_slow_leak_but_not_to_warming_up():
    warming, leaking = [min(n, 50) for n in range(240)], [n / 20 for n in range(240)]
    samples = {("controller", "MiB"): warming, ("helper", "descriptors"): leaking}
    assert growth(samples) == ["growth: helper, 6.0 descriptors"]
