"""How the controller frees memory."""

import platform
import subprocess
import sys

import pytest

SCRIPT = """
import gc, weakref
from runbus.server.process import tune_collector

class Link:
    def __init__(self):
        self.owner = self

tune_collector()
link = Link()
watched = weakref.ref(link)
gc.collect(1)  # it has lived long enough to count as old
del link
for _ in range(100_000):
    Link()
print(watched() is None)
"""
IN_TURNS = """
import psutil
from concurrent.futures import ThreadPoolExecutor
from runbus.rules.platform.processes import share_one_heap

def scatter():
    pieces = [b"x" * (60_000 + n) for n in range(200)]
    return pieces[-1]  # so that the heap cannot shrink

share_one_heap()
before, threads = psutil.Process().memory_info().rss, [ThreadPoolExecutor(1) for _ in range(6)]
kept = [thread.submit(scatter).result() for thread in threads]
print(psutil.Process().memory_info().rss - before)
"""


def test_a_cycle_that_lived_long_is_freed_soon():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stdout == "True\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked")
def test_one_thread_fills_the_holes_that_another_left():
    grown = int(subprocess.check_output([sys.executable, "-c", IN_TURNS]))
    assert grown < 24_000_000  # each of the six takes 12 MB for a moment
