import json
import os
import sys
from xml.etree import ElementTree

import pytest

from support.hub import run_command
from support.programs import ROOT, missing, need

# How many messages each short measurement must find exactly once.
ARRIVALS = {
    "code": 8,
    "console": 3,
    "disk": 605,
    "events": 100,
    "features": 3,
    "federation": 101,
    "files": 6,
    "history": 12,
    "latency": 46,
    "limits": 1024,
    "link": 264,
    "retention": 320,
    "scale": 146,
    "stored": 740,
    "sweep": 1792,
    "teams": 80,
    "terminal": 6,
    "throughput": 1951,
    "tools": 41,
    "unattended": 8,
    "wake": 23,
}
RATIOS_TO_PEERS = {"stored": 2, "throughput": 4, "tools": 2}


def python(folder, *arguments):
    return run_command(
        [sys.executable, *arguments], {"HOME": str(folder), "PATH": os.environ["PATH"]}, cwd=ROOT
    )


def bench(folder, name, *flags):
    need("sshd")
    done = python(folder, "-m", "benchmarks", name, "--short", "--output", folder, *flags)
    assert done.status == 0, done.out + done.err
    return done.out, json.loads((folder / "figures.json").read_text())


def ratios_to_peers(measured):
    names = [each["name"] for each in measured["figures"]]
    return sum(", to agent-inbox" in name or ", to hcom" in name for name in names)


@pytest.mark.parametrize("name", ARRIVALS)
def test_a_short_run_finds_every_message_exactly_once(tmp_path, name):
    _, results = bench(tmp_path, name)
    if name in results["skipped"]:
        missing(results["skipped"][name])
    measured = results["measurements"][name]
    assert measured["exactly_once"] == ARRIVALS[name]
    if name in RATIOS_TO_PEERS and results["ratios_skipped"]:
        missing(results["ratios_skipped"])
    assert ratios_to_peers(measured) == RATIOS_TO_PEERS.get(name, 0)


def test_without_the_peers_it_says_that_the_ratios_were_skipped(tmp_path):
    printed, results = bench(tmp_path, "tools", "--no-peers")
    assert "The ratios were skipped" in printed
    assert ratios_to_peers(results["measurements"]["tools"]) == 0


@pytest.mark.parametrize(("held", "fault"), [("[a]", "1 missing"), ("[a, b, b]", "1 repeated")])
def test_a_lost_or_repeated_message_voids_the_figures(tmp_path, held, fault):
    code = f"""
from benchmarks.arrivals import Copy, exactly_once
a, b = Copy("a-1", "reader", "one"), Copy("a-2", "reader", "two")
exactly_once([a, b], {held})
"""
    assert f"Void: Of 2 messages: {fault}" in python(tmp_path, "-c", code).err


def test_publishing_replaces_the_figures_and_marks_a_missed_target(tmp_path):
    page, figures = tmp_path / "page.md", tmp_path / "figures.json"
    page.write_text("Before\n<!-- figures -->\nstale\n<!-- end -->\nAfter\n")
    machine = dict.fromkeys(("cpu", "system", "filesystem", "python", "sqlite"), "any")
    machine |= {"cores": 2, "memory_gb": 8, "load": 0.1}
    rows = [
        {"name": "slow & late", "value": 12, "unit": "ms", "at_most": 10},
        {"name": "brisk", "value": 4, "unit": "x", "at_least": 3},
        {"name": "detail", "value": 1, "unit": ""},
    ]
    measured = {"sample": {"work": "", "figures": rows, "exactly_once": 1}}
    figures.write_text(json.dumps({"machine": machine, "short": False, "measurements": measured}))
    done = python(tmp_path, "-m", "benchmarks.publish", figures, "--page", page)
    assert done.status == 0, done.err
    text = page.read_text()
    assert "| slow & late | 12 ms | at most 10 | **missed** |" in text
    assert "| brisk | 4 x | at least 3 | met |" in text
    assert text.startswith("Before") and text.endswith("After\n")
    assert "stale" not in text and "detail" not in text
    assert {"sample", "slow & late", "brisk"} < set(
        ElementTree.parse(tmp_path / "page.svg").getroot().itertext()
    )
