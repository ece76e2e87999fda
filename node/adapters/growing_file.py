"""Reads the rows that another process appends to a JSON Lines file."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

MOST_ROW_BYTES = 16 * 1024 * 1024


class GrowingFile:
    """`offset` is the end of the last line that was read. A file that shrank or was replaced is read anew."""

    def __init__(self, path: str, offset: int = 0) -> None:
        self.path, self.offset = path, offset
        self._inode = self._size = -1

    def rows(self, *words: bytes) -> Iterator[dict[str, Any]]:
        """Yield each new, complete line that is a JSON object and, if `words` are given, holds one of them.

        Other lines, and those that are too long, are skipped. With nothing new, this costs one `stat`.
        """
        try:
            found = os.stat(self.path)
        except FileNotFoundError:
            return
        if found.st_size < self.offset or self._inode not in (-1, found.st_ino):
            self.offset, self._size = 0, -1
        self._inode = found.st_ino
        if found.st_size in (self.offset, self._size):
            return
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            is_whole = True
            while line := file.readline(MOST_ROW_BYTES):
                if not line.endswith(b"\n"):
                    if len(line) < MOST_ROW_BYTES:
                        break
                    is_whole = False
                    continue
                self.offset, row = file.tell(), None
                if is_whole and (not words or any(word in line for word in words)):
                    with suppress(ValueError, RecursionError):
                        row = json.loads(line)
                is_whole = True
                if isinstance(row, dict):
                    yield cast("dict[str, Any]", row)
        self._size = found.st_size
