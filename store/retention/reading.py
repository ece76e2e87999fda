"""Reads the mail in archives and exports, with no hub. It streams, so memory stays small."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

import msgspec

from ...rules.body import Body, MessageType
from ...rules.draft import split_names
from ...rules.mail import Found, Message
from ...rules.names import suggest
from ...rules.refusal import Refusal, quote
from ...rules.roster import HUB
from ...rules.text.search import Hits, indexed_text, match_expression
from ...rules.work.attachments import Attachment
from ...rules.work.commits import Commit
from ..mail.log import time_of
from . import bundles

T = TypeVar("T")

SPOOLS = "spools"  # where automatic archival puts what it pulls from the nodes

_READ = ("run.json", "messages.jsonl", "audiences.jsonl", "attachments.jsonl")
_UNREADABLE = (OSError, ValueError, RecursionError)
_CHUNK = 1024
# The same columns and words as the hub's index.
_INDEX = """CREATE VIRTUAL TABLE search USING fts5 (
    words, parts, content = '', tokenize = "unicode61 remove_diacritics 0 categories 'L* N* M* Co'"
)"""


class _Run(msgspec.Struct):
    id: str
    name: str
    created: str


class _Agent(msgspec.Struct):
    name: str
    label: str | None = None
    node: str | None = None
    machine: str | None = None


class _About(msgspec.Struct):
    run: _Run
    agents: list[_Agent]
    remote_senders: dict[str, str] = {}


class _Envelope(msgspec.Struct):
    agent: str
    seq: int
    ts: str
    type: MessageType
    body: Body


class _Audience(msgspec.Struct):
    to: list[str]
    cc: list[str]
    subject: str | None
    reply_to: str | None
    commits: list[Commit] = []


class _File(msgspec.Struct):
    message: str
    name: str
    size: int
    sha256: str


class ArchivedRun:
    """One archive or export. Only the files that hold its mail are read, and checked against their hashes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if bundles.verify(folder, only=_READ).kind not in ("archive", "export"):
            raise Refusal("damaged", f"{folder} is a copy of a hub, not of a run.", "Restore it to read it.")
        try:
            about = msgspec.json.decode((folder / "run.json").read_bytes(), type=_About)
        except _UNREADABLE as error:
            raise self._unreadable(error) from None
        self.id, self.name, self.created = about.run.id, about.run.name, about.run.created
        self._agents, self._addresses = {each.name: each for each in about.agents}, about.remote_senders

    def label(self, name: str) -> str:
        agent = self._agents.get(name)
        return (agent and agent.label) or name

    def names(self) -> set[str]:
        """Return the names, labels and addresses of its agents, its remote senders and the hub."""
        return {HUB, *self._agents, *map(self.label, self._agents), *self._addresses.values()}

    def messages(self, senders: Sequence[str] = (), since: datetime | None = None) -> Iterator[Message]:
        """Yield the messages that fit, oldest first. `senders` are names, labels or addresses."""
        wanted = set(split_names(senders))
        try:
            for it in self._every():
                sent = time_of(it.ts)  # always, so that no caller meets a time that it cannot read
                if (not wanted or wanted & {it.agent, it.label}) and (not since or sent >= since):
                    yield it
        except _UNREADABLE as error:
            raise self._unreadable(error) from None

    def _every(self) -> Iterator[Message]:
        by_message = groupby(self._records("attachments.jsonl", _File), lambda each: each.message)
        files = {
            message: [Attachment(each.name, each.size, each.sha256) for each in group]
            for message, group in by_message
        }
        lines = self._records("messages.jsonl", _Envelope)
        pairs = zip(lines, self._records("audiences.jsonl", _Audience), strict=True)
        for position, (line, beside) in enumerate(pairs, 1):
            message, agent = f"{line.agent}-{line.seq}", self._agents.get(line.agent)
            address = self._addresses.get(line.agent)
            yield Message(
                *(message, self.name, self.id, address or line.agent, line.seq, line.ts, line.type),
                *(line.body, beside.to, beside.cc, beside.subject, beside.reply_to),
                label=agent.label if agent else None,
                machine=(agent.machine or agent.node) if agent else None,
                position=position,
                delivery=None,
                sender_kind="agent" if agent else "remote" if address else None,
                attachments=files.get(message, []),
                commit=beside.commits[0].id if beside.commits else None,
                commits=beside.commits,
            )

    def _records(self, name: str, kind: type[T]) -> Iterator[T]:
        if (path := self.folder / name).exists() or name != "attachments.jsonl":  # old archives lack it
            with open(path, "rb") as lines:
                yield from map(msgspec.json.Decoder(kind).decode, lines)

    def _unreadable(self, error: Exception) -> Refusal:
        return Refusal("damaged", f"{self.folder} cannot be read: {error}", "Use another copy.")


def open_all(folder: Path, run: str | None) -> tuple[list[ArchivedRun], list[Refusal]]:
    """Open an archive, or each one in a folder, oldest first. Also return why any could not be opened."""
    with bundles.explained(folder):
        inside = sorted(each for each in folder.iterdir() if each.is_dir() and not each.name.startswith("."))
    inside = [each for each in inside if each.name != SPOOLS]
    if os.path.lexists(folder / bundles.MANIFEST) or not any(
        os.path.lexists(each / bundles.MANIFEST) for each in inside
    ):
        found, refused = [ArchivedRun(folder)], list[Refusal]()
    else:
        found, refused = list[ArchivedRun](), list[Refusal]()
        for each in inside:
            try:
                found.append(ArchivedRun(each))
            except Refusal as refusal:
                refused.append(refusal)
    found = [each for each in found if run in (None, each.id, each.name)]
    if not (found or refused):
        raise Refusal("unknown-run", f"{folder} holds no run {quote(run)}.", "Leave out --run to read all.")
    return sorted(found, key=lambda each: each.created), refused


def check_senders(runs: Collection[ArchivedRun], senders: Sequence[str]) -> None:
    """Refuse a name that none of these runs knows. An operator is known by its mail alone."""
    known = {name for run in runs for name in run.names()}
    unknown = [name for name in split_names(senders) if name not in known]
    for message in (it for run in runs for it in run.messages()) if unknown else ():
        known.update((message.agent, *message.to, *message.cc))
        if known.issuperset(unknown):
            return
    for name in unknown:
        if name not in known:
            hint = suggest(name, known, "Leave out --from to see who wrote.")
            raise Refusal("unknown-agent", f"Nobody in the archive is called {quote(name)}.", hint)


def search(messages: Iterable[Message], query: str, limit: int) -> list[Found]:
    """Return the newest messages that fit a query, by the same rules as the hub's search."""
    expression, newest, rest = match_expression(query), list[Message](), iter(messages)
    while expression and (chunk := list(islice(rest, _CHUNK))):
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute(_INDEX)
            entries = ((number, *indexed_text(it.subject, it.body)) for number, it in enumerate(chunk))
            index.executemany("INSERT INTO search (rowid, words, parts) VALUES (?, ?, ?)", entries)
            matches = index.execute("SELECT rowid FROM search WHERE search MATCH ? ORDER BY 1", [expression])
            newest += [chunk[number] for (number,) in matches]
        newest = sorted(newest, key=lambda it: time_of(it.ts))[-limit:]
    hits, found = Hits(query), list[Found]()
    for it in reversed(newest):
        spelled, excerpt = hits.of(it.subject, it.body)
        found.append(Found(**vars(it), hits=spelled, excerpt=excerpt))
    return found
