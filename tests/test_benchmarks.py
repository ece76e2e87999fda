import json
import os
import sys

from support.hub import run_command
from support.programs import ROOT, need


def test_a_short_run_finds_every_message_exactly_once(tmp_path):
    need("sshd")
    need("chromium")
    output = tmp_path / "figures.json"
    command = [sys.executable, "-m", "benchmarks", "--short", "--json", output]
    done = run_command(command, {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}, cwd=ROOT)
    assert done.status == 0, done.out + done.err
    measured = json.loads(output.read_text())["measurements"]
    counts = {name: each["exactly_once"] for name, each in measured.items()}
    assert counts == {
        "console": 3,
        "events": 100,
        "idle": 4,
        "latency": 46,
        "retention": 320,
        "throughput": 640,
    }
