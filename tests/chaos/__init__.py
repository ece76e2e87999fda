"""Long runs of real processes under faults. See docs/chaos.md."""

import sys
from pathlib import Path

# Both `support` and `benchmarks` serve here, whether this runs under pytest or by itself.
sys.path.extend(map(str, Path(__file__).resolve().parents[1:3]))
