"""Files on this machine that are to be attached: opening one safely, and describing it."""

import hashlib
import os
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from io import FileIO
from typing import Optional

from ..rules.refusal import Refusal, quote_path
from ..rules.work.attachments import Attachment

# Called with the bytes done and the bytes in all.
Progress = Callable[[int, int], None]

PIECE_BYTES = 256 * 1024
NOTHING_SENT = "Nothing was sent."


@contextmanager
def if_interrupted(outcome: str) -> Generator[None, None, None]:
    """Give a Ctrl-C in this block the words that the command then prints."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.args = interrupt.args or (f"Interrupted. {outcome}",)
        raise


def open_regular(path: str, opener: Callable[[str, int], int] = os.open) -> FileIO:
    """Open a regular file to read, and refuse anything else. A FIFO or device never blocks the caller."""
    try:
        _check_regular(path, os.stat(path))  # even opening a device can have an effect
        file = FileIO(path, opener=lambda name, flags: opener(name, flags | os.O_NONBLOCK | os.O_NOCTTY))
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    try:
        _check_regular(path, os.fstat(file.fileno()))
    except Refusal:
        file.close()
        raise
    return file


def pieces(file: FileIO, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes from `start` to `end`. Refuse a file that has become shorter."""
    while start < end:
        try:
            piece = os.pread(file.fileno(), min(PIECE_BYTES, end - start), start)
        except OSError as error:
            raise _unreadable(str(file.name), error) from None
        if not piece:
            raise changed(str(file.name))
        start += len(piece)
        yield piece


def attachment_of(
    path: str, name: Optional[str] = None, *, progress: Optional[Progress] = None
) -> Attachment:
    """Hash a file, for a draft's `attachments`. Of a file that grows, what is there now is attached."""
    name = name_of(path) if name is None else name
    with open_regular(path) as file:
        size, digest, done = os.fstat(file.fileno()).st_size, hashlib.sha256(), 0
        if not size and has_content(file):
            raise changed(path)
        for piece in pieces(file, 0, size):
            digest.update(piece)
            done += len(piece)
            if progress:
                progress(done, size)
    return Attachment(name, size, digest.hexdigest(), os.path.abspath(path))


def name_of(path: str) -> str:
    return os.fsencode(os.path.basename(path)).decode(errors="replace")


def changed(path: str) -> Refusal:
    cause = f"{quote_path(path)} changed while it was read, so nothing was sent."
    return Refusal("file-changed", cause, "Attach it once it is finished, or attach a copy.")


def has_content(file: FileIO) -> bool:
    """Tell whether a file of size 0 has bytes all the same, as those under /proc do."""
    try:
        return bool(file.read(1))
    except OSError as error:
        raise _unreadable(str(file.name), error) from None


def _check_regular(path: str, found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode):
        raise Refusal(
            "bad-path", f"{quote_path(path)} is a folder.", "Attach its files, or a tar archive of it."
        )
    if not stat.S_ISREG(found.st_mode):
        cause = f"{quote_path(path)} is a device, pipe or socket, not a regular file."
        raise Refusal("bad-path", cause, "Save its content to a file, and attach that.")


def _unreadable(path: str, error: Exception) -> Refusal:
    why = getattr(error, "strerror", None) or error
    return Refusal(
        "bad-path", f"{quote_path(path)} cannot be read: {why}.", f"Check the path. {NOTHING_SENT}"
    )
