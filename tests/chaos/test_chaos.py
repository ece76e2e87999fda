"""A short chaos run passes, and its checker objects once the record of that run is falsified."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from support.offline import run_offline
from support.programs import ROOT
from support.repos import Clone

from .history import History
from .journal import Journal, said
from .rig import require
from .soak import growth

_MAIL = "(SELECT id FROM run WHERE name != 'team')"
_FIRST = f"(SELECT min(id) FROM message WHERE run = {_MAIL})"
_READ = f"(SELECT min(id) FROM delivery WHERE state = 'tool-read' AND run = {_MAIL})"
_IN_DATABASE = {
    "lost": f"DELETE FROM message WHERE id = {_FIRST}",
    "doubled": f"""INSERT INTO message (run, sender, seq, ts, type, body, audience, uid)
        SELECT run, sender, seq + 1e6, ts, type, body, audience, 'x' FROM message WHERE id = {_FIRST}""",
    "invented": f"UPDATE message SET sender = 'nobody' WHERE id = {_FIRST}",
    "answer": "UPDATE message SET seq = -seq",
    "gap": f"UPDATE message SET seq = seq + 1 WHERE id = (SELECT max(id) FROM message WHERE run = {_MAIL})",
    "order": f"UPDATE message SET id = 1e9 WHERE id = {_FIRST}",
    "receipt": f"UPDATE event SET state = 'queued' WHERE delivery = {_READ} AND state != 'host-stored'",
    "unresolved": f"UPDATE delivery SET state = 'node-stored' WHERE id = {_READ}",
    "cancel": "UPDATE delivery SET state = 'cancelled'",
    "counters": "UPDATE hub SET unresolved = unresolved + 1",
    "landed": "UPDATE landing SET state = 'landed' WHERE state = 'check-failed'",
    "task": "UPDATE task SET owner = 'nobody'",
    "spawn": """UPDATE launch SET record = json_set(record, '$.label', 'child-0')
        WHERE record ->> 'label' = 'lead'""",
    "approval": "DELETE FROM approval WHERE position = 1",
    "approval's answer": "UPDATE approval SET state = iif(state = 'allowed', 'denied', 'allowed')",
}
_OTHER = {"allowed": "denied", "denied": "allowed"}
# A promise, a kind of entry in the journals, and a change to those entries.
_IN_JOURNALS = [
    ("arrival", "read", lambda reads: reads[1:]),
    ("arrival", "read", lambda reads: [reads[0], *reads]),
    ("reading order", "read", lambda reads: reads[::-1]),
    ("files", "received", lambda parcels: parcels[1:]),
    ("files", "received", lambda parcels: [parcels[0], *parcels]),
    ("files", "received", lambda parcels: [(*each[:3], ["0" * 64, each[3][1]]) for each in parcels]),
    ("unchecked", "passed", lambda passes: []),
    ("forward", "saw", lambda heads: [("one watcher", head) for _, head in heads * 2]),
    ("two owners", "claimed", lambda claims: [claims[0], (*claims[0][:2], "another", None), *claims[1:]]),
    ("prerequisite", "claimed", lambda claims: [(*each[:3], claims[0][3]) for each in claims]),
    ("prerequisite", "task event", lambda events: sorted(events, key=lambda each: each[2] == "done")),
    ("spawn", "started", lambda starts: [starts[0], *starts]),
    ("spawn limit", "agent event", lambda events: sorted(events, key=lambda each: each[2] != "starting")),
    ("approval", "answered", lambda answers: [answers[0], *answers]),
    ("approval's answer", "answered", lambda answers: [(*each[:2], _OTHER[each[2]]) for each in answers]),
    ("approval's answer", "decided", lambda given: [(*each[:3], "not-taken") for each in given]),
    ("settled twice", "approval event", lambda events: [*events, events[-1]]),
    ("not notified", "notified", lambda notifications: []),
    ("notified twice", "notified", lambda notifications: notifications * 100),
]


def _lose_a_commit(folder):
    project = Clone(folder / "project")
    project.git(
        "update-ref", "-d", project.git("for-each-ref", "--count=1", "--format=%(refname)", "refs/**/mail/*")
    )


def _take_the_branch_back(folder):
    Clone(folder / "project").git("update-ref", "refs/remotes/runbus/team/main", "runbus/team/main^")


def _damage_snapshots(folder):
    for path in folder.glob("snapshots/*/runbus.db"):
        path.write_bytes(path.read_bytes()[:-1] + b"?")


def _acknowledge_before_snapshots(folder):
    (late := Journal(folder, "late")).write("asked", "nobody-1")
    for _, name in said(folder)["snapshot"]:
        late.write("snapshot begun", name, {"late": late.size()})


_IN_FOLDER = {
    "sent commit": _lose_a_commit,
    "landed": _take_the_branch_back,
    "damaged snapshot": _damage_snapshots,
    "snapshot lacks": _acknowledge_before_snapshots,
}


def _change_database(change, folder):
    with closing(sqlite3.connect(folder / "runbus.db")) as db:
        db.executescript(change)


def _objects(history, promise):
    return any(broken == promise for broken, _ in history.breaches())


@pytest.mark.timeout(600)
def test_every_kind_of_fault_breaks_no_promise_and_a_falsified_history_is_caught(tmp_path):
    require()
    run_offline(["true"], tmp_path)  # skips where there are no namespaces
    goal = ["--seed=1", "--nodes=2", "--seconds=120", "--faults=10", "--messages=300", "--rate=40"]
    subprocess.run(
        [sys.executable, "-m", "tests.chaos", "chaos", *goal, "--work=0", f"--keep={tmp_path}/run"],
        cwd=ROOT,
        check=True,
    )
    recorded = tmp_path / "run/history"
    assert History(recorded).violations() == {}

    in_database = [(promise, partial(_change_database, change)) for promise, change in _IN_DATABASE.items()]
    for promise, falsify in (*in_database, *_IN_FOLDER.items()):
        falsify(falsified := shutil.copytree(recorded, tmp_path / "falsified"))
        assert _objects(History(falsified), promise), promise
        shutil.rmtree(falsified)
    for promise, kind, change in _IN_JOURNALS:
        history = History(recorded)
        history.said[kind] = change(history.said[kind])
        assert _objects(history, promise), (promise, kind)


def test_the_soak_objects_to_a_slow_leak_but_not_to_warming_up():
    warming, leaking = [min(n, 50) for n in range(240)], [n / 20 for n in range(240)]
    samples = {("controller", "MiB"): warming, ("helper", "descriptors"): leaking}
    assert growth(samples) == ["growth: helper, 6.0 descriptors"]
