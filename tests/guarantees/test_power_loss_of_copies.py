"""In a system-call trace, a copy is on disk before it is reported, and before its original is given up."""

import shutil
import tarfile
from pathlib import Path

import psutil
import pytest
from guarantees.syscalls import Trace, tracing

from support.history import History
from support.hub import BIN, Hub, run_command
from support.waiting import until

EXPORT = [
    "messages.jsonl",
    "audiences.jsonl",
    "receipts.jsonl",
    "rejections.jsonl",
    "run.json",
    "manifest.json",
]


def bundle(folder, *files):
    """A folder is filled under another name, and then published."""
    return [f"/{folder}$", *(f"{folder}[^/]*/{file}$" for file in files)]


# Who speaks, the words, and the names that must be on disk by then. With no words, it is the first write
# of the commit that lets the rows go.
STEPS = {
    "an export is reported": ("export", "^1<.*messages", bundle("exported", *EXPORT)),
    "the node reports a retained spool": (
        "hub",
        '"result":"[^"]*/archive/[^"]*/AGENT"',
        ["/archive/.*/AGENT$"],
    ),
    "rows are deleted": ("hub", None, bundle("archive-of-work", *EXPORT, "archive.json", "archive.sha256")),
    "the node is told to free a spool": ("hub", '"op":"Discard".*AGENT', ["/pulled/.*/AGENT.tar$"]),
    "the node reports a retired log": ("hub", r'"result":\[[^]]*"AGENT"[^]]*\]', ["/history/AGENT.log.gz$"]),
    "a backup is reported": ("backup", "^1<.*messages", bundle("backed-up", "config.toml", "manifest.json")),
    "a restore is reported": ("restore", "^1<.*messages", ["/restored/runbus.db$", "/restored/config.toml$"]),
}


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """The trace of a run's way out of a hub, and the name of one of its agents."""
    folder, traces = tmp_path_factory.mktemp("hub"), tmp_path_factory.mktemp("traces")

    def offline(name, *arguments, **env):
        assert run_command([*tracing(traces, name), BIN / "runbus", *arguments, "--json"], hub.env | env).ok

    with Hub(folder) as hub:
        history = History(hub)
        hub.kill()
        offline("export", "bus-export", "--run", "work", "--output", folder / "exported")
        offline("backup", "backup", "--output", folder / "backed-up")
        offline("restore", "restore", "--input", folder / "backed-up", RUNBUS_STATE_DIR=f"{folder}/restored")
        hub.prefix = tracing(traces, "hub")
        hub.start().node_becomes("local", "connected")
        assert history.archive().ok
        assert hub.client.pull_archives("local", str(folder / "pulled")).files
        assert hub.client.archive_history().retired
    return finished(traces), history.first.name


def finished(traces):
    until(
        lambda: not any(str(traces) in str(each.info["cmdline"]) for each in psutil.process_iter(["cmdline"]))
    )
    return Trace.read(traces)


def deletion(trace):
    return next(
        call.began
        for call in trace.calls
        if call.file.endswith("-wal") and "archive-of-workdeleting" in call.text
    )


@pytest.mark.parametrize("step", STEPS)
def test_a_copy_is_on_disk_before_anything_depends_on_it(traced, step):
    (trace, agent), (speaker, words, names) = traced, STEPS[step]
    moment = trace.said(words.replace("AGENT", agent), speaker) if words else deletion(trace)
    for name in (each.replace("AGENT", agent) for each in names):
        assert trace.is_on_disk(name, moment), name
        assert not trace.without_syncs(lambda call: True).is_on_disk(name, moment), f"{name}: proves nothing"


def test_the_database_in_a_backup_is_synced_before_the_backup_is_published(traced):
    """SQLite writes it in place, so it has no move for `is_on_disk` to start from."""
    calls = [call for call in traced[0].calls if "backed-up" in call.file and call.file.endswith(".db")]
    assert any(call.name == "pwrite64" for call in calls)
    assert calls[-1].name in ("fsync", "fdatasync") and calls[-1].file.endswith(".partial/runbus.db")


def test_a_copy_that_was_found_is_synced_too(tmp_path, tmp_path_factory):
    """Whoever put it there may not have: a controller that was killed, or a person with `cp`."""
    traces, pulled = tmp_path_factory.mktemp("traces"), tmp_path / "pulled"
    with Hub(tmp_path) as hub:
        history = History(hub)
        away = history.first.spool.rename(tmp_path / "away")
        assert history.archive().code == "no-spool"
        away.rename(history.first.spool)
        history.output = shutil.copytree(history.output, tmp_path / "disk/archive-of-work")
        hub.prefix = tracing(traces, "hub")
        hub.restart().node_becomes("local", "connected")
        assert history.archive().ok
        (pulled / history.id).mkdir(parents=True)
        with tarfile.open(copy := pulled / history.id / f"{history.first.name}.tar", "w") as tar:
            shelf = history.shelf(history.first)
            for name in sorted(str(each.relative_to(shelf)) for each in shelf.rglob("*") if each.is_file()):
                tar.add(shelf / name, name)
        assert hub.client.pull_archives("local", str(pulled)).files
    trace = finished(traces)

    def synced(moment):
        return {Path(call.file) for call in trace.calls if call.name == "fsync" and call.ended < moment}

    assert {*history.output.iterdir(), history.output, history.output.parent} <= synced(deletion(trace))
    assert {copy, copy.parent} <= synced(trace.said(f'"op":"Discard".*{history.first.name}', "hub"))
