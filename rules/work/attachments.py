"""The files of a message. An attachment names a blob: bytes that the hub keeps once, under their hash."""

import re
from collections.abc import Sequence
from typing import Optional

from ..frozen import frozen
from ..refusal import Refusal, quote
from ..shapes import check_text

MAX_ATTACHMENTS = 16
MAX_FILE_NAME = 255
# The code of a send that lacks only its bytes: supply them, and send it again.
MISSING = "missing-attachment"
# The code of an outbox item whose files the hub has no room for now. Its key may be tried again.
FILES_FULL = "files-full"


@frozen
class Attachment:
    """A file of a message. `name` is untrusted text, and never a path.

    `path` is where the bytes lie on the machine that holds this value. The hub neither uses nor stores it.
    """

    name: str
    size: int
    sha256: str
    path: Optional[str] = None


@frozen
class Upload:
    """How many of a file's bytes the hub has from this sender. Once `complete`, a message may name it."""

    held: int
    complete: bool


@frozen
class FileLimits:
    file_bytes: int
    total_file_bytes: int


def check_blob(sha256: str, size: int = 0) -> None:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise Refusal("invalid", f"{quote(sha256)} is not a SHA-256.", "Give 64 lower-case hex digits.")
    if not 0 <= size <= 2**53:
        raise Refusal("invalid", f"{quote(size)} is not a file's size.", "Give its number of bytes.")


def check_count(count: int) -> None:
    if count > MAX_ATTACHMENTS:
        cause = f"{count} files; a message carries at most {MAX_ATTACHMENTS}."
        raise Refusal("invalid", cause, "Pack them into one archive, or send several messages.")


def check_attachments(attachments: Sequence[Attachment]) -> None:
    """Refuse attachments for whatever can be judged without the hub's state."""
    check_count(len(attachments))
    sizes: dict[str, int] = {}
    for each in attachments:
        check_text(each.name, "A file's name")
        if not 0 < len(each.name) <= MAX_FILE_NAME:
            raise Refusal("invalid", f"A file's name has 1 to {MAX_FILE_NAME} characters.", "Rename it.")
        check_blob(each.sha256, each.size)
        if sizes.setdefault(each.sha256, each.size) != each.size:
            raise Refusal("invalid", f"{quote(each.name)} has another file's SHA-256, but not its size.")


def as_rows(attachments: Sequence[Attachment]) -> list[tuple[str, int, str]]:
    """Return what the hub stores of each, which is also what a request key covers."""
    return [(each.name, each.size, each.sha256) for each in attachments]


def in_units(size: int) -> str:
    """Write a number of bytes for a person: `812 bytes`, `62.0 KiB`."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return "1 byte" if size == 1 else f"{size} bytes"
