"""A node's mark: the latest controller start and clock that it has seen, as a file's name in `mark/`.

A hub whose past does not hold the mark is behind the node. The mark moves by a rename, which needs no space,
and which only one of two helpers can win.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from threading import Lock
from typing import Optional

from ..rules.link.greeting import Mark
from ..rules.refusal import Refusal
from .disk import entries, make_folder, remove, remove_folder, sync
from .fence import Fenced

_NAME = re.compile(r"([0-9a-f]{1,32})\.([0-9]{1,18})")


def marks_in(home: str) -> list[Mark]:
    found = map(_NAME.fullmatch, sorted(entries(f"{home}/mark", missing_ok=True)))
    return [Mark(name[1], int(name[2])) for name in found if name]


class Marker:
    """Moves the mark for one start of the controller."""

    def __init__(self, home: str, start: str) -> None:
        self._home, self._start = home, start
        self._folder = f"{home}/mark"
        self._lock = Lock()
        self._clock = self._synced = -1

    def take(self, accepted: Optional[Collection[Mark]]) -> None:
        """Replace the marks that the hub has accepted, or with None any, with this start's."""
        if not marks_in(self._home):
            self._make()
        if not self._move(0, accepted):
            raise Refusal("busy", "The node's mark changed while the hub connected.", "Try again.")
        self.sync()

    def advance(self, clock: int) -> bool:
        """Move the mark on to `clock`. Raise `Fenced` if it is no longer this start's."""
        with self._lock:
            if clock > self._clock and not self._move(clock, ()):
                raise Fenced
        return True

    def sync(self) -> None:
        """Sync the mark. Mail does not wait for this, since a lagging mark never refuses the current hub."""
        if (clock := self._clock) != self._synced:
            sync(self._folder)
            self._synced = clock

    def _move(self, clock: int, accepted: Optional[Collection[Mark]]) -> bool:
        while found := marks_in(self._home):
            if accepted is not None and any(
                mark.start != self._start and mark not in accepted for mark in found
            ):
                break
            clock = max([clock, *(mark.clock for mark in found if mark.start == self._start)])
            target = Mark(self._start, clock)
            with suppress(FileNotFoundError):  # another helper moved it just now
                os.rename(self._path(found[0]), self._path(target))
                for other in set(found[1:]) - {target}:
                    remove(self._path(other))
                self._clock = clock
                return True
        return False

    def _make(self) -> None:
        """Create the first mark. A folder cannot be renamed over a non-empty one, so only one helper does."""
        staged = f"{self._home}/.{os.urandom(8).hex()}"
        make_folder(staged)
        try:
            os.close(os.open(f"{staged}/{self._start}.0", os.O_CREAT, 0o600))
            os.rename(staged, self._folder)
        except OSError:
            remove_folder(staged)
            if not marks_in(self._home):
                raise
        sync(self._home)

    def _path(self, mark: Mark) -> str:
        return f"{self._folder}/{mark.start}.{mark.clock}"
