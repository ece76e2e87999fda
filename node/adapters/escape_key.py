"""Lets a bridge press Escape at its runtime's terminal, which only the runner holds. No other key passes."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager, suppress

from ...rules.refusal import Refusal
from ..notify_fifo import NotifyFifo, notify

_DAY_SECONDS = 24 * 3600


def press(folder: str) -> None:
    """Ask the runner of the start that has this folder to press the key once."""
    if not notify(_fifo(folder), b"\n"):
        raise Refusal("runtime", "The runtime's terminal is out of reach.", "Press Esc there yourself.")


@contextmanager
def serving(folder: str, press_key: Callable[[], object]) -> Generator[None, None, None]:
    """Call `press_key` on a thread for each `press`, until the `with` block is left."""
    ended = threading.Event()

    def work() -> None:
        while not ended.is_set():
            if fifo.wait(_DAY_SECONDS) and not ended.is_set():
                with suppress(OSError, Refusal):
                    press_key()

    with closing(NotifyFifo(_fifo(folder))) as fifo:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            fifo.wake()
            thread.join()


def _fifo(folder: str) -> str:
    return f"{folder}/escape"
