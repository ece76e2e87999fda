"""What a run's branch, an agent's branch or one commit changes, and the sentences that go with that."""

from typing import Literal, Optional

from ..frozen import frozen
from .code import Branch, pulled_top, ref_part
from .commits import Commit

ChangeKind = Literal["added", "deleted", "changed", "renamed"]


@frozen
class ChangeSummary:
    """The work between the commits `start` and `tip`, and the branches of all the run's agents.

    `commits` are the newest of `commit_count`. With `uncommitted`, `tip` is saved work on top of them.
    `notes` name work that is not shown as it is.
    """

    start: str
    tip: str
    uncommitted: bool
    commits: list[Commit]
    commit_count: int
    notes: list[str]
    branches: list[Branch]


@frozen
class ChangedFile:
    """A file that differs. A binary one has no counts. `modes` are git's, before and after, if they differ.

    `hunks` is for reading only, and None if it was left out for size. Bytes that are not UTF-8 are
    written as `\\xff`, there and in paths.
    """

    path: str
    kind: ChangeKind
    old_path: Optional[str]
    modes: list[str]
    added: Optional[int]
    removed: Optional[int]
    hunks: Optional[str] = None


@frozen
class Comparison:
    """The first of the `file_count` files that differ between two commits. The counts cover them all."""

    files: list[ChangedFile]
    file_count: int
    added: int
    removed: int


def half_done(name: str, what: str) -> str:
    return f"A {what} is in progress in the checkout of {name}. Its saved work may hold conflict markers."


def notes_on(run: str, it: Optional[Branch]) -> list[str]:
    """Return a sentence for each kind of work that an agent's patch does not show as it is."""
    notes: list[str] = []
    if it and it.under_way:
        notes.append(half_done(it.name, it.under_way))
    if it and it.other:
        ref = f"{pulled_top(run)}/other/{ref_part(it.name)}"
        notes.append(f"It has other branches, stashes or dropped commits: pull, and see {ref}.")
    if it and not it.has_checkout:
        notes.append("It works in a folder of its own, which runbus does not save.")
    return notes
