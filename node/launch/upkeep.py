"""Chores that a runner repeats while its agent runs."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ...rules.refusal import Refusal

_SECONDS = 2


@contextmanager
def repeating(chore: Callable[[], object]) -> Generator[None, None, None]:
    """Runs `chore` on a thread until the `with` block is left. One that fails is tried again next time."""
    over = threading.Event()

    def work() -> None:
        while not over.wait(_SECONDS):
            with suppress(OSError, Refusal):
                chore()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
