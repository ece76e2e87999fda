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
SCATTERING = """
import psutil
from runbus.rules.platform.processes import return_free_memory

pieces = [b"x" * (60_000 + n) for n in range(1000)]
del pieces[::2]
before = psutil.Process().memory_info().rss
return_free_memory()
print(before - psutil.Process().memory_info().rss)
"""


def test_a_cycle_that_lived_long_is_freed_soon():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stdout == "True\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked")
def test_holes_in_the_heap_go_back_to_the_system():
    returned = int(subprocess.check_output([sys.executable, "-c", SCATTERING]))
    assert returned > 10_000_000  # of 30 MB
