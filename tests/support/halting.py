"""Runs a helper that halts at one step of its work: `halting.py FOLDER STEP HELPER-COMMAND...`.

A step lies before each change to a file's name and each signal, and on both sides of a program's start.
FOLDER/steps counts them. At step STEP, FOLDER/halted appears, and the helper waits for FOLDER/go.
"""

import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

folder, wanted, counter = Path(sys.argv[1]), int(sys.argv[2]), itertools.count(1)


def step():
    if threading.current_thread().name.startswith("ThreadPoolExecutor"):  # serving a request
        number = next(counter)
        (folder / "steps").write_text(str(number))
        if number == wanted:
            (folder / "halted").touch()
            while not (folder / "go").exists():
                time.sleep(0.01)


def stepping(function, after=False):
    def call(*arguments, **options):
        step()
        result = function(*arguments, **options)
        if after:
            step()
        return result

    return call


os.rename, os.link, os.kill = map(stepping, (os.rename, os.link, os.kill))
subprocess.Popen.__init__ = stepping(subprocess.Popen.__init__, after=True)
exec(sys.argv[-1])
