"""What processes spend. On a busy machine this varies far less than time on the clock does."""

from contextlib import suppress

import psutil

from .registry import Figure


class CpuMeter:
    """Counts from when it is made, for each named group of processes."""

    def __init__(self, parts: dict[str, list[psutil.Process]]) -> None:
        self._parts = parts
        self._before = self._totals()

    def seconds(self) -> dict[str, float]:
        return {part: total - self._before[part] for part, total in self._totals().items()}

    def per_message(self, count: int) -> list[Figure]:
        spent = self.seconds().items()
        return [Figure(f"CPU a message: {part}", seconds / count * 1e6, "µs") for part, seconds in spent]

    def _totals(self) -> dict[str, float]:
        return {
            part: sum(times.user + times.system for times in (each.cpu_times() for each in processes))
            for part, processes in self._parts.items()
        }


def context_switches(process: psutil.Process) -> int:
    """Linux counts them for each thread, and answers for the main one alone."""
    if not psutil.LINUX:
        return sum(process.num_ctx_switches())
    total = 0
    for thread in process.threads():
        with suppress(psutil.NoSuchProcess):
            total += sum(psutil.Process(thread.id).num_ctx_switches())
    return total
