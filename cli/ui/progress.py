"""A progress bar for long work. It is drawn only on a terminal, and is erased afterwards."""

import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ...rules.refusal import Refusal

_POLL_SECONDS = 0.5


@contextmanager
def progress(
    title: str, stage: Callable[[], str] | None = None, *, wanted: bool = True
) -> Generator[Callable[[int, int], None] | None]:
    """Yield a `report(done, total)` function, or None with no terminal. A thread polls `stage` for text."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, finished = bar.add_task("", total=None), threading.Event()

        def follow() -> None:
            with suppress(Refusal):  # the command's own request reports it
                while stage and not finished.wait(_POLL_SECONDS):
                    bar.update(task, description=stage())

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            finished.set()
