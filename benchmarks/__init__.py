"""Measures a real controller and real OpenSSH nodes from outside. Run `python -m benchmarks --help`."""

import sys
from pathlib import Path

# The tests' controller and sshd serve here too.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
