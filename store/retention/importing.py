"""Imports a JSONL file as a closed run, whose messages are addressed to nobody.

Every line is checked before anything is stored. The checked rows wait in a temporary file, so memory
stays small and the input is read once.
"""

import hashlib
import os
import stat
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec

from ...rules import envelope
from ...rules.authority import THE_OWNER
from ...rules.body import RANKABLE
from ...rules.envelope import MAX_LINE_BYTES, Envelope
from ...rules.limits import Limits, hub_full
from ...rules.names import split_id
from ...rules.refusal import Refusal, quote
from ...rules.retention import Imported
from ..db import audit, hub, starts
from ..db.sql import Transaction
from ..mail import messages, search
from ..runs import runs
from ..sending.insert_buffer import ADD_MESSAGES, MessageRow
from .bundles import PROGRESS_EVERY, Progress, explained, read_manifest

_LOST_OR_RESTORED = (
    "Lines are missing or out of order. If the run went on after a restore, import the unchanged "
    "messages.jsonl in its export's folder, whose manifest shows that it is whole."
)


@dataclass(frozen=True)
class Checked:
    """A checked file. `digest` covers its envelopes as an export would write them, however it was saved."""

    name: str
    count: int
    digest: str
    rows: IO[bytes]


class _History:
    """What later lines may refer to. Messages are numbered from 0, in the file's order.

    After a restore, a run's `seq` leaps, and mail is recovered late or not at all. Such a file `has_gaps`,
    as one with lost lines has, and a strict history refuses it.
    """

    def __init__(self, *, is_strict: bool) -> None:
        self._is_strict, self.has_gaps = is_strict, False
        self.name: str | None = None
        self.roots = array("q")
        self._rankable = bytearray()
        self._numbers: dict[str, array[int]] = {}  # by `seq`, as far as that has no gap
        self._past_gap: dict[tuple[str, int], int] = {}

    def add(self, line: Envelope) -> int | None:
        """Check a line against the earlier ones. Return the number of its thread's root, if it is a reply."""
        self.name = self.name or line.run
        if line.run != self.name:
            raise Refusal(
                "invalid", f"The run is {line.run}, but it was {self.name}.", "A file holds one run."
            )
        numbers = self._numbers.setdefault(line.agent, array("q"))
        is_id = line.seq > 0 and split_id(f"{line.agent}-{line.seq}")
        if not is_id or self._number(line.agent, line.seq) is not None:
            cause = f"`seq` is {quote(line.seq)}, which {line.agent} has used already or cannot have."
            raise Refusal("invalid", cause, "It counts from 1, with no gap or repeat.")
        if not (is_next := line.seq == len(numbers) + 1):
            self._note_gap(f"`seq` is {line.seq}, but the next for {line.agent} is {len(numbers) + 1}.")
        root = self._root(line) if line.type in ("rank", "question", "answer") and "re" in line.body else None
        if is_next:
            numbers.append(len(self.roots))
        else:
            self._past_gap[line.agent, line.seq] = len(self.roots)
        self.roots.append(len(self.roots) if root is None else root)
        self._rankable.append(line.type in RANKABLE)
        return root

    def _note_gap(self, cause: str) -> None:
        if self._is_strict:
            raise Refusal("invalid", cause, _LOST_OR_RESTORED)
        self.has_gaps = True

    def _number(self, agent: str, seq: int) -> int | None:
        numbers = self._numbers.get(agent, ())
        return numbers[seq - 1] if seq <= len(numbers) else self._past_gap.get((agent, seq))

    def _root(self, line: Envelope) -> int | None:
        agent, seq = split_id(line.body["re"]) or ("", 1)
        if (parent := self._number(agent, seq)) is None:
            return self._note_gap(f"`re` is {quote(line.body['re'])}, which names no earlier message.")
        if line.type == "rank" and not self._rankable[parent]:
            raise Refusal("invalid", f"A rank names a finding or a handoff, and {agent}-{seq} is neither.")
        return self.roots[parent]


def check(
    path: Path, rows: IO[bytes], limits: Limits, keep_extra_fields: bool, progress: Progress | None
) -> Checked:
    exported = _exported_hash(path)
    history, digest = _History(is_strict=not exported), hashlib.sha256()
    for number, raw in enumerate(_lines(path, progress), 1):
        try:
            if not (text := _decode(raw)).strip():
                continue
            line = envelope.read_line(text.rstrip("\r\n"), keep_extra_fields)
            root = history.add(line)
            if len(history.roots) > limits.messages:
                raise hub_full(limits, "messages")
        except Refusal as refusal:
            raise Refusal(
                refusal.code, f"{path}, line {number}: {refusal.message}", "Nothing was imported."
            ) from None
        digest.update(envelope.line(*line[:5], line.text).encode())
        rows.write(msgspec.json.encode((*line[1:5], line.text, root)) + b"\n")
    if history.name is None:
        raise Refusal("invalid", f"{path} holds no message, so it names no run.")
    if history.has_gaps and digest.hexdigest() != exported:
        cause = f"{path} has gaps, and differs from the manifest beside it, so lines may be missing."
        raise Refusal("damaged", cause, "Nothing was imported. Use another copy.")
    return Checked(history.name, len(history.roots), digest.hexdigest(), rows)


def _exported_hash(path: Path) -> str | None:
    """Return the hash of the messages of the export in which the file lies, if it lies in one."""
    with suppress(Refusal, OSError, KeyError):
        return read_manifest(path.parent).files["messages.jsonl"].sha256
    return None


def store(tx: Transaction, checked: Checked, progress: Progress | None) -> Imported:
    if first := runs.imported_from(tx, checked.digest):
        return Imported(first, checked.name, checked.count, new=False)
    if hub.facts(tx)["messages"] + checked.count > tx.limits.messages:
        raise hub_full(tx.limits, "messages")
    starts.begin(tx)  # an import moves the hub's clock, which must not count towards the last start
    run = runs.add(tx, checked.name, source=checked.digest)
    rows = _rows(checked, run, messages.last_position(tx) + 1, progress)
    while some := list(islice(rows, PROGRESS_EVERY)):
        tx.change_all(ADD_MESSAGES, some)
    search.catch_up(tx)
    audit.record(tx, THE_OWNER, "run.import", run, f"{checked.count} messages")
    return Imported(run, checked.name, checked.count, new=True)


def _rows(checked: Checked, run: str, first: int, progress: Progress | None) -> Iterator[MessageRow]:
    checked.rows.seek(0)
    for done, row in enumerate(checked.rows):
        if progress and not done % PROGRESS_EVERY:
            progress(checked.count + done, 2 * checked.count)
        sender, seq, ts, kind, body, root = msgspec.json.decode(row)
        thread = None if root is None else first + root
        yield MessageRow(first + done, run, sender, seq, ts, kind, body, messages.new_uid(), thread)


def _lines(path: Path, progress: Progress | None) -> Iterator[bytes]:
    with explained(path), _open_own(path) as file:
        size = os.fstat(file.fileno()).st_size
        for done, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b"")):
            if progress and not done % PROGRESS_EVERY:
                progress(file.tell(), 2 * size)
            yield raw


def _decode(raw: bytes) -> str:
    if len(raw) > MAX_LINE_BYTES:
        raise Refusal(
            "too-large", f"The line is over {MAX_LINE_BYTES:,} bytes.", "Each line holds one envelope."
        )
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal("invalid", "This is not UTF-8 text.", "Save the file as UTF-8.") from None


def _open_own(path: Path) -> IO[bytes]:
    """Open a regular file of this account's that is no symbolic link, and is not writable by everyone."""
    if path.is_symlink():
        raise Refusal("unsafe-file", f"{path} is a symbolic link.", "Name the file itself.")
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        problem, remedy = "is not a regular file", "Name a .jsonl file, such as an export's messages.jsonl."
    elif found.st_uid != os.getuid():
        problem, remedy = "belongs to another account", "Import a copy of your own."
    elif found.st_mode & stat.S_IWOTH:
        problem, remedy = "can be written by anyone", "Check it, then run `chmod o-w` on it."
    else:
        return open(descriptor, "rb")
    os.close(descriptor)
    raise Refusal("unsafe-file", f"{path} {problem}.", remedy)
