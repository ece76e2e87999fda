"""Runs the chaos or the soak test in namespaces of its own, and judges what was recorded."""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support.offline import is_offline, run_offline

from .faults import chaos
from .history import History
from .rig import DRAIN_SECONDS, HISTORY, require
from .soak import soak

_SETUP_SECONDS = 300


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    tests = parser.add_subparsers(dest="test", required=True)
    for name, numbers in {
        "chaos": {"seconds": 720, "faults": 1000, "messages": 100_000, "rate": 200, "nodes": 6, "work": 3},
        "soak": {"seconds": 1200},
    }.items():
        test = tests.add_parser(name)
        test.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the history and logs")
        test.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
        for option, default in numbers.items():
            test.add_argument(f"--{option}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def outside(options):
    require()
    if options.keep:
        options.keep.mkdir()
    folder = options.keep or Path(tempfile.mkdtemp(prefix=f"runbus-{options.test}-"))
    limit = options.seconds + 2 * DRAIN_SECONDS + _SETUP_SECONDS
    command = ["timeout", "--verbose", str(limit), sys.executable, "-um", "tests.chaos", *sys.argv[1:]]
    status = run_offline(command, folder.resolve()).returncode
    if status or options.keep:
        print(f"The history and the logs are in {folder}.")
    else:
        shutil.rmtree(folder)
    return status


def inside(options):
    print(f"Seed {options.seed}, for at most {options.seconds} s.")
    run, numbers = {"soak": soak, "chaos": chaos}[options.test], vars(options)
    rig = run(**{name: numbers[name] for name in numbers.keys() - {"test", "keep"}})
    history = History(HISTORY)
    print(history.summary())
    broken = [
        f"{promise}: {len(cases):,}, such as {cases[:3]}" for promise, cases in history.violations().items()
    ]
    if rig.tracebacks():
        broken.append("hub/serve.log holds a traceback")
    print(*[f"FAILED {each}" for each in rig.errors + broken] or ["No violation."], sep="\n")
    return bool(rig.errors or broken)


try:
    sys.exit((inside if is_offline() else outside)(parse()))
except pytest.skip.Exception as lack:
    sys.exit(f"This cannot run here: {lack}.")
