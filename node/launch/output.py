"""What an agent prints: a log that keeps only its end, and the last screen of its terminal."""

import os
import select
import stat
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Optional

from ...rules.link.launches import MAX_LOG_BYTES
from ...rules.refusal import Refusal
from ..disk import exists, open_plainly, publish, read, remove, status
from ..layout import LaunchFolder
from .polling import repeating

_PART_BYTES = 8 * 1024 * 1024  # the log is two parts, and a full one replaces the older
_PIPE_BYTES = 1024 * 1024  # as much as a pipe can hold


def open_log(launch: LaunchFolder) -> int:
    return open_plainly(launch.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def append(launch: LaunchFolder, data: bytes) -> None:
    """Append to the log, and rotate it when full. On a full disk the output is silently lost."""
    with suppress(OSError), open(open_log(launch), "ab") as log:
        log.write(data)
        if log.tell() >= _PART_BYTES:
            os.rename(launch.log, launch.older_log)


def parts(launch: LaunchFolder) -> list[str]:
    """Return the files that hold the agent's output, oldest first. A link or the like is left out."""
    return list(filter(_is_file, (launch.older_log, launch.log, launch.screen)))


def _is_file(path: str) -> bool:
    try:
        return stat.S_ISREG(status(path).st_mode)
    except FileNotFoundError:
        return False


def tail(launch: LaunchFolder, lines: int, screen: Optional[bytes]) -> str:
    """Return the last lines of output. The live `screen`, if given, takes the place of the saved one."""
    text = b""
    for path in parts(launch):
        if screen is None or path != launch.screen:
            with suppress(FileNotFoundError), open(path, "rb", opener=open_plainly) as part:
                part.seek(max(0, os.fstat(part.fileno()).st_size - MAX_LOG_BYTES))
                text += part.read(MAX_LOG_BYTES)
    every = (text + (screen or b""))[-MAX_LOG_BYTES:].splitlines(keepends=True)
    return b"".join(every[max(0, len(every) - lines) :]).decode(errors="replace")


def log_earlier_screen(launch: LaunchFolder) -> None:
    """Move the screen that a vanished runner saved into the log."""
    if exists(launch.screen):
        append(launch, read(launch.screen))
        remove(launch.screen)


@contextmanager
def keeping_screen(
    launch: LaunchFolder, recent: Callable[[], Optional[bytes]], whole: Callable[[], bytes]
) -> Generator[None, None, None]:
    """Save the `recent` screen regularly, in case the runner is killed, and log the `whole` at the end."""
    kept = b""

    def keep() -> None:
        nonlocal kept
        if (screen := recent()) and screen != kept:
            publish(launch.own, launch.screen, screen, durable=False)
            kept = screen

    try:
        with repeating(keep):
            yield
    finally:
        with suppress(OSError, Refusal):
            append(launch, whole())
            remove(launch.screen)


class LogPipe:
    """A pipe whose `end` feeds the rotating log. Given the file itself, a program could fill the disk."""

    def __init__(self, launch: LaunchFolder) -> None:
        self._launch = launch
        self._lock = threading.Lock()
        self._source, self.end = os.pipe()
        os.set_blocking(self._source, False)
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def flush(self) -> bool:
        """Log all that has been written so far. Return False once no writer is left."""
        with self._lock:
            try:
                data = os.read(self._source, _PIPE_BYTES)
            except BlockingIOError:
                return True
            if data:
                append(self._launch, data)
            return bool(data)

    def finish(self) -> None:
        """Wait until no process holds the pipe, since closing it sooner would kill the next one to print."""
        os.close(self.end)
        self._thread.join()

    def _copy(self) -> None:
        while self.flush():
            select.select([self._source], [], [])
