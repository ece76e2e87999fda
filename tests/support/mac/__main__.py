"""`python -m tests.support.mac ARGS` is pytest, with runbus taking Linux for macOS."""

import os
import sys

from . import on_a_mac

command = [*on_a_mac(), sys.executable, "-m", "pytest", *sys.argv[1:]]
os.execv(command[0], command)
