"""A line that shows long work going on. It is drawn only on a terminal, and is gone afterwards."""

import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ...rules.refusal import Refusal

_LOOK_SECONDS = 0.5


@contextmanager
def progress(
    title: str, stage: Callable[[], str] | None = None
) -> Generator[Callable[[int, int], None] | None]:
    """Yields what to tell how much is done, of how much. `stage` is asked now and then, on a thread."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, over = bar.add_task("", total=None), threading.Event()

        def follow() -> None:
            with suppress(Refusal):  # the command's own request reports it
                while stage and not over.wait(_LOOK_SECONDS):
                    bar.update(task, description=stage())

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            over.set()
