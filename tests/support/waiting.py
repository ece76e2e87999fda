"""Waiting for a condition, in place of a fixed sleep."""

import time


def until(condition, timeout=30):
    """Wait for `condition` to return something true, and return that."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(pause)
        pause = min(2 * pause, 0.02)
    return value
