"""Puts off the deleting of attachments and repositories while a snapshot copies them.

The lock is on the state folder itself, and ends with the process that holds it.
"""

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def put_off(state: Path) -> Generator[None]:
    """Wait for deletions that are under way, and allow no others."""
    with _locked(state, fcntl.LOCK_EX):
        yield


@contextmanager
def allowed(state: Path) -> Generator[bool]:
    """Yield whether files may be deleted now. It never waits."""
    with _locked(state, fcntl.LOCK_SH | fcntl.LOCK_NB) as locked:
        yield locked


@contextmanager
def _locked(state: Path, how: int) -> Generator[bool]:
    descriptor, locked = os.open(state, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, how)
        except BlockingIOError:
            locked = False
        yield locked
    finally:
        os.close(descriptor)
