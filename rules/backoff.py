"""Exponential backoff, for everything that tries again after a failure."""

import random

LONGEST_PAUSE = 30


class Backoff:
    """Pauses that double from `first` to `longest` seconds. Each is cut at random by up to `jitter` of it."""

    def __init__(self, first: float, longest: float = LONGEST_PAUSE, jitter: float = 0) -> None:
        self._first, self._longest, self._jitter = first, longest, jitter
        self.pause: float = 0  # the last one, without jitter

    def next(self) -> float:
        """Return how long to wait after one more failure."""
        self.pause = min(max(2 * self.pause, self._first), self._longest)
        return self.pause * random.uniform(1 - self._jitter, 1)

    def reset(self) -> None:
        self.pause = 0
