"""Doing something at intervals: in the background, or until a condition holds."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext, suppress

from ...rules.refusal import Refusal

_SECONDS = 2


@contextmanager
def repeating(action: Callable[[], object]) -> Generator[None, None, None]:
    """Run `action` every 2 s on a thread until the `with` block is left, even after it fails."""
    ended = threading.Event()

    def work() -> None:
        while not ended.wait(_SECONDS):
            with suppress(OSError, Refusal):
                action()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def once_possible(write: Callable[[], object]) -> Generator[None, None, None]:
    """Write now or, if that fails as on a full disk, as soon as it works inside the `with` block."""
    pending = [write]

    def attempt() -> None:
        if pending:
            write()
            pending.clear()

    with suppress(OSError):
        attempt()
    with repeating(attempt) if pending else nullcontext():
        yield


def wait_until(condition: Callable[[], bool], seconds: float, pause: float = 0.01) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
