"""The controller's setting of the garbage collector."""

import subprocess
import sys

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


def test_a_cycle_that_lived_long_is_freed_soon():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stdout == "True\n"
