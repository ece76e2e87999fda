"""Reads strace's output, and works out what a power cut at some moment would have left on disk.

It assumes no more than POSIX promises: data is kept once its file is synced, and a name once its folder is.
"""

import re
from pathlib import Path
from typing import NamedTuple

from support.programs import need

_WRITES = ("write", "writev", "pwrite64", "sendto", "sendmsg")
_SYNCS = ("fsync", "fdatasync")
_MOVES = ("rename", "renameat", "renameat2", "link", "linkat")
_MAKES = ("mkdir", "mkdirat")
_LINE = re.compile(r"([\d.]+) (\w+)\((.*)\) += \d+.* <([\d.]+)>")


class Call(NamedTuple):
    """A call that succeeded. `file` is what its first argument, a descriptor, stands for."""

    began: float
    ended: float
    trace: str
    name: str
    file: str
    text: str

    @property
    def paths(self):
        return re.findall(r'"(/[^"]*)"', self.text)


def tracing(folder, name):
    """A command prefix. The command stays the caller's own child."""
    calls = ",".join(f"?{each}" for each in (*_WRITES, *_SYNCS, *_MOVES, *_MAKES, "execve"))
    return [
        need("strace"),
        "-D",
        "--seccomp-bpf",
        "-ff",
        "-ttt",
        "-T",
        "-y",
        "-s",
        "9000",
        "-e",
        calls,
        "-o",
        f"{folder}/{name}",
    ]


class Trace:
    def __init__(self, calls):
        self.calls = sorted(calls)

    @classmethod
    def read(cls, folder):
        calls = []
        for path in Path(folder).iterdir():
            for match in filter(None, map(_LINE.fullmatch, path.read_text().splitlines())):
                began, file = float(match[1]), re.match(r"\d+<(.*?)>", match[3])
                text = match[3].replace('\\"', '"')
                calls.append(
                    Call(began, began + float(match[4]), path.stem, match[2], file[1] if file else "", text)
                )
        return cls(calls)

    def without_syncs(self, unwanted):
        return Trace(call for call in self.calls if not (call.name in _SYNCS and unwanted(call)))

    def said(self, pattern, trace):
        """When these words first left a process, through a pipe, a socket or the start of a program."""
        for call in self.calls:
            outward = call.name == "execve" or (call.name in _WRITES and not call.file.startswith("/"))
            if outward and call.trace == trace and re.search(pattern, call.text):
                return call.began
        raise LookupError(f"nobody said {pattern}")

    def is_committed(self, words, moment):
        """Whether the log that SQLite first wrote these words to has been synced since."""
        log = [call for call in self.calls if call.file.endswith("-wal") and call.began < moment]
        first = next((call for call in log if words in call.text), None)
        return bool(first) and self._is_synced(first.file, first.began, moment)

    def is_on_disk(self, pattern, moment):
        """Whether the file that was given this name has its data, and each name on the way to it, on disk."""
        named = [call for call in self.calls if call.name in _MOVES and call.began < moment]
        path = next((call.paths[-1] for call in named if re.search(pattern, call.paths[-1])), None)
        if path is None:
            return False
        return self._has_data(path, moment) and all(
            self._has_name(str(each), moment) for each in (Path(path), *Path(path).parents)
        )

    def _has_data(self, path, moment):
        """A name can reach the disk at any time, so the data must be there before each move."""
        if move := self._naming(path, moment):
            return self._has_data(move.paths[0], move.began)
        writes = [call.began for call in self.calls if call.name in _WRITES and call.file == path]
        return not writes or self._is_synced(path, max(writes), moment)

    def _has_name(self, path, moment):
        if call := self._naming(path, moment):
            return self._is_synced(str(Path(path).parent), call.began, moment)
        for folder in Path(path).parents:  # it may have been made in a folder that was then moved here
            if (move := self._naming(str(folder), moment)) and move.name in _MOVES:
                return self._has_name(path.replace(str(folder), move.paths[0], 1), move.began)
        return True  # older than the trace

    def _naming(self, path, moment):
        calls = (
            call for call in reversed(self.calls) if call.name in _MOVES + _MAKES and call.began < moment
        )
        return next((call for call in calls if call.paths[-1:] == [path]), None)

    def _is_synced(self, file, after, before):
        syncs = (call for call in self.calls if call.name in _SYNCS and call.file == file)
        return any(after < call.began and call.ended <= before for call in syncs)
