"""What a branch or a commit changes: its commits, its files with their hunks, and its exact patch."""

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ...actors.commits import on_git_thread
from ...rules.git.history import describe
from ...rules.git.refs import held, read_refs
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.refusal import Refusal, quote
from ...rules.text.wrapper import printable
from ...rules.work.attachments import in_units
from ...rules.work.changes import ChangedFile, ChangeKind, ChangeSummary, Comparison, notes_on
from ...rules.work.code import agent_ref, saved_ref
from ...store.db.sql import Row
from ...store.roster import members
from ...store.runs import repositories
from ..controller import Controller
from .branches import git_of, of_agents, scratch

_PATCH_BYTES = 256 * 2**20
_MOST_FILES = 300
# How many changed lines, and bytes of hunks, come with a list of files, and with one file alone.
_LISTED_LINES, _LISTED_BYTES = 1500, 2**19
_ALONE_LINES, _ALONE_BYTES = 20_000, 2**21
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_DIFF = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
_KINDS: dict[str, ChangeKind] = {"A": "added", "D": "deleted", "R": "renamed"}
_RAW = re.compile(rb":(\d+) (\d+) \w+ \w+ (?:R\d*\0([^\0]*)|(\w))\0([^\0]*)\0")
_COUNTS = re.compile(rb"([\d-]+)\t([\d-]+)\t(?:\0[^\0]*\0)?[^\0]*\0")


class Wanted(NamedTuple):
    """Which work is meant: an agent's, that of `commit` since `start` or its parent, or else the run's."""

    agent: str | None = None
    committed: bool = False
    commit: str | None = None
    start: str | None = None


class _Span(NamedTuple):
    start: str
    tip: str
    last_commit: str  # the tip, unless that is saved work


class _Entry(NamedTuple):
    """A file, with git's letter for its change and its paths as git takes them."""

    file: ChangedFile
    letter: str
    paths: tuple[str, ...]


async def summary(controller: Controller, run: Row, wanted: Wanted) -> ChangeSummary:
    """Return where some work starts and ends now, with its commits."""
    git, span = await _span(controller, run, wanted)
    name = wanted.agent and members.find(controller.db, wanted.agent, run["id"])["name"]
    branches = await of_agents(controller, run)
    own = next((each for each in branches if each.agent == name), None)
    count = int(await on_git_thread(partial(git, "rev-list", "--count", span.last_commit, f"^{span.start}")))
    commits = await on_git_thread(partial(describe, git, span.last_commit, span.start)) if count else []
    shown = [each for each in branches if each.commit or each.saved or each is own]
    uncommitted = span.tip != span.last_commit
    return ChangeSummary(span.start, span.tip, uncommitted, commits, count, notes_on(run["name"], own), shown)


async def compare(controller: Controller, run: Row, wanted: Wanted, path: str | None) -> Comparison:
    """List the files that differ, with the hunks of as many as fit. With `path`, list that file alone."""
    git, span = await _span(controller, run, wanted)

    def work() -> Comparison:
        entries = _entries(git, span, path)
        room, most_bytes = (_LISTED_LINES, _LISTED_BYTES) if path is None else (_ALONE_LINES, _ALONE_BYTES)
        fitting: list[_Entry] = []
        for each in entries[:_MOST_FILES]:
            if 0 < (lines := (each.file.added or 0) + (each.file.removed or 0)) <= room:
                fitting.append(each)
                room -= lines
        hunks = _hunks(git, span, fitting, most_bytes) if fitting else {}
        files = [
            replace(file, hunks=hunks.get(paths) if file.added or file.removed else "")
            for file, _, paths in entries[:_MOST_FILES]
        ]
        added = sum(each.file.added or 0 for each in entries)
        return Comparison(files, len(entries), added, sum(each.file.removed or 0 for each in entries))

    return await on_git_thread(work)


async def patch(controller: Controller, run: Row, wanted: Wanted, path: str | None) -> str:
    """Write a patch for `git apply` to a file, which the caller removes, and return its path."""
    (git, span), folder = await _span(controller, run, wanted), scratch(controller)

    def write() -> str:
        only = [] if path is None else _only(_entries(git, span, path))
        command = (*_DIFF, "-p", "--binary", span.start, span.tip, *only)
        os.makedirs(folder, 0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            try:
                if span.start != span.tip:
                    git.run(*command, output=file.write, seconds=LONG_SECONDS, most_bytes=_PATCH_BYTES)
            except BaseException:
                os.unlink(file.name)
                raise
        return file.name

    try:
        return await on_git_thread(write)
    except Refusal as refusal:
        if refusal.code != "too-large":
            raise
        cause = f"The patch has over {in_units(_PATCH_BYTES)}."
        raise Refusal("too-large", cause, "Use `runbus run pull`, and then git.") from None


async def _span(controller: Controller, run: Row, wanted: Wanted) -> tuple[Git, _Span]:
    """Find the ends of some work. An agent's starts at its merge base with the run's branch."""
    repository, git = repositories.require(controller.db, run), git_of(controller, run)
    agent, committed, commit, start = wanted
    if (agent is not None and commit is not None) or (start is not None and commit is None):
        raise Refusal("invalid", "Give `agent`, or else `commit` with or without `start`.")
    if commit is not None:
        return git, await on_git_thread(partial(_of_commit, git, commit, start))
    head = repositories.head(repository)
    if agent is None:
        return git, _Span(repository.base, head, head)
    name = members.find(controller.db, agent, run["id"])["name"]

    def of_agent() -> _Span:
        tips = read_refs(git, saved_ref(name), agent_ref(name))
        last = tips.get(agent_ref(name), head)
        tip = last if committed else tips.get(saved_ref(name), last)
        base = git.run("merge-base", head, tip, ok=(0, 1)).text or _EMPTY_TREE
        return _Span(base, tip, last if agent_ref(name) in tips else base)

    return git, await on_git_thread(of_agent)


def _of_commit(git: Git, commit: str, start: str | None) -> _Span:
    named = [commit] if start in (None, _EMPTY_TREE) else [commit, start or ""]
    if lacking := set(named) - set(held(git, named)):
        cause = f"The run's repository has no commit {min(lacking)}."
        raise Refusal("unknown-ref", cause, "Take one from a message or a branch of this run.")
    start = start or git.run("rev-parse", "--verify", "--quiet", f"{commit}^", ok=(0, 1)).text
    return _Span(start or _EMPTY_TREE, commit, commit)


def _entries(git: Git, span: _Span, path: str | None) -> list[_Entry]:
    """Return every file that differs, or the one at `path`."""
    out = git.run(*_DIFF, "-z", "--raw", "--numstat", span.start, span.tip).out
    raw, end = _raw(out)
    entries: list[_Entry] = []
    for match, counts in zip(raw, _COUNTS.finditer(out, end), strict=True):
        before, after, old, letter, new = match.groups()
        letter = (letter or b"R").decode()
        modes = [before.decode(), after.decode()] if before != after and letter not in "AD" else []
        added, removed = (None if each == b"-" else int(each) for each in counts.groups())
        kind = _KINDS.get(letter, "changed")
        file = ChangedFile(_readable(new), kind, _readable(old) if old else None, modes, added, removed)
        entries.append(_Entry(file, letter, _paths(match)))
    if path is not None and not (entries := [each for each in entries if each.file.path == path]):
        raise Refusal("invalid", f"{quote(path)} is not among these changes.", "Go back to all files.")
    return entries


def _hunks(git: Git, span: _Span, entries: list[_Entry], most_bytes: int) -> dict[tuple[str, ...], str]:
    """Return the hunks of these files by their paths, as far as they fit whole."""
    out, command = bytearray(), (*_DIFF, "-z", "--raw", "-p", span.start, span.tip, *_only(entries))
    is_cut = True
    with suppress(_Full):
        git.run(*command, output=partial(_gather, out, most_bytes))
        is_cut = False
    raw, end = _raw(bytes(out))
    sections = re.split(rb"(?m)^(?=diff --git )", bytes(out[end + 1 :]))[1:]
    # A file that becomes a link, or the reverse, has two sections with one first line.
    files = [list(same) for _, same in groupby(sections, lambda each: each.partition(b"\n")[0])]
    return {
        _paths(match): "".join(map(_without_header, parts))
        for match, parts in zip(raw, files[:-1] if is_cut else files, strict=False)
    }


def _without_header(section: bytes) -> str:
    """Return a file's hunks. A colour code or a lone carriage return is content here, so it is spelt out."""
    text = _readable(section[start + 1 :]) if (start := section.find(b"\n@@ ")) >= 0 else ""
    return re.sub(r"\x1b|\r(?!\n)", lambda found: printable(found[0]), text)


class _Full(Exception):
    """Ends git, once enough of its output is here."""


def _gather(out: bytearray, most_bytes: int, piece: bytes) -> None:
    out += piece
    if len(out) > most_bytes:
        del out[out.rfind(b"\n", 0, most_bytes) + 1 :]  # half a header would pass for another file's
        raise _Full


def _only(entries: list[_Entry]) -> list[str]:
    """Return the arguments that select these files. The filter leaves out a folder that replaces a file."""
    letters = "".join({each.letter for each in entries})
    return [f"--diff-filter={letters}", "--", *(path for each in entries for path in each.paths)]


def _raw(out: bytes) -> tuple[list[re.Match[bytes]], int]:
    """Return the `--raw` records at the start of git's output, and where they end."""
    records: list[re.Match[bytes]] = []
    end = 0
    while match := _RAW.match(out, end):
        records.append(match)
        end = match.end()
    return records, end


def _paths(record: re.Match[bytes]) -> tuple[str, ...]:
    return tuple(os.fsdecode(each) for each in record.group(3, 5) if each)


def _readable(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
