"""Exports, archives, backups and snapshots: private folders with a manifest, made whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...rules.link.partial_file import PartialFile, pieces_of
from ...rules.refusal import Refusal
from ...rules.retention import Bundle
from ...rules.scratch import scratch_folder
from ..db.files import make_folder, newer_format, private, sync

FORMAT = 1
_WITH_FOLDERS = 2  # the format of a manifest that names files in subfolders
_SNAPSHOT = 3  # the format of a snapshot's manifest
_PROBLEMS_SHOWN = 50
MANIFEST = "manifest.json"
ARCHIVE = "archive.json"
ARCHIVE_SUM = "archive.sha256"

Kind = Literal["export", "backup", "snapshot"]
# Called with the amount done and the total.
Progress = Callable[[int, int], None]
PROGRESS_EVERY = 1024


class ManifestEntry(msgspec.Struct):
    size: int
    sha256: str


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned, omit_defaults=True):
    """`left_out` names the files that were damaged on the hub, and that the owner chose to go without.

    `snapshot` is the random name by which the hub knows a snapshot as its own.
    """

    kind: Kind
    run_id: str | None
    messages: int
    files: dict[str, ManifestEntry]
    left_out: list[str] = []
    snapshot: str | None = None


def measure(path: Path) -> ManifestEntry:
    with open(path, "rb") as file:
        return ManifestEntry(os.fstat(file.fileno()).st_size, hashlib.file_digest(file, "sha256").hexdigest())


def pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def write(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a private file durably, whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    with open(partial, "wb", opener=private) as file:
        file.writelines(chunks)
    place(partial, path)


def add(folder: Path, name: str, source: Path, sha256: str | None = None) -> ManifestEntry:
    """Copy a file of any size to `name`, which may have folders. The copy is private, durable and whole.

    Refuse with `hash-mismatch` if it does not have the given hash, and with `storage` if it does not fit.
    """
    target = folder / name
    partial = target.with_name(f".{target.name}.partial")
    with open(source, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        make_folder(target.parent)
        partial.unlink(missing_ok=True)
        copy = PartialFile(str(partial), size, sha256, disk=f"The disk of {folder.parent}", lock=False)
        try:
            for piece in pieces_of(file.fileno(), size):
                copy.write(piece)
            return ManifestEntry(size, copy.finish(str(target)))
        finally:
            copy.discard()


def place(partial: Path, path: Path) -> None:
    """Sync a finished file or folder, and rename it to `path` durably."""
    sync(partial)
    partial.rename(path)
    sync(path.parent)


def sync_all(path: Path) -> None:
    """Sync a file or a folder, and its name: whoever put it there may not have."""
    for each in (*path.rglob("*"), path, path.parent):
        if each.is_file() or each.is_dir():
            sync(each)


@contextmanager
def explained(path: Path) -> Generator[None]:
    """Turn an `OSError` into a refusal that names the path."""
    try:
        yield
    except OSError as error:
        cause = f"{path} cannot be used: {error.strerror}."
        raise Refusal(
            "bad-path", cause, "Check the path, its permissions and its disk's free space."
        ) from None


def check_new(output: Path) -> None:
    if os.path.lexists(output):
        raise Refusal("exists", f"{output} already exists, and is never overwritten.", "Name a new folder.")


def check_usable(output: Path) -> None:
    """Refuse a folder that could not be made, and leave nothing."""
    check_new(output)
    with explained(output):
        nearest = next(parent for parent in output.parents if os.path.lexists(parent))
        with scratch_folder(str(nearest)) as trial:
            os.mkdir(f"{trial}/.{output.name}..partial")


@contextmanager
def staged(output: Path, owner: str) -> Generator[Path]:
    """Yield a folder beside `output`, to fill and then `publish`. It is removed if that fails."""
    check_new(output)
    staging = output.with_name(f".{output.name}.{owner}.partial")
    with explained(output):
        make_folder(output.parent)
        shutil.rmtree(staging, ignore_errors=True)  # left by an attempt that was killed
        staging.mkdir(0o700)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def seal(
    staging: Path,
    kind: Kind,
    run: str | None,
    messages: int,
    added: Mapping[str, ManifestEntry | None] = {},
    snapshot: str | None = None,
) -> str:
    """Write the manifest of all that the folder holds, and return its SHA-256.

    `added` has what `add` returned for files that need not be hashed again, and None for one left out.
    """
    names = sorted(str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file())
    files = {name: added.get(name) or measure(staging / name) for name in names}
    left_out = [name for name, entry in added.items() if entry is None]
    version = _WITH_FOLDERS if any("/" in name for name in (*names, *left_out)) else FORMAT
    manifest = Manifest(_SNAPSHOT if snapshot else version, kind, run, messages, files, left_out, snapshot)
    write(staging / MANIFEST, [pretty(manifest)])
    return measure(staging / MANIFEST).sha256


def publish(staging: Path, output: Path) -> None:
    check_new(output)
    place(staging, output)


def manifest_hash(folder: Path) -> str | None:
    """Return the hash that identifies an export wherever it lies, or None if the folder has no manifest."""
    with explained(folder):
        return measure(folder / MANIFEST).sha256 if (folder / MANIFEST).is_file() else None


def verify(folder: Path, only: Container[str] | None = None) -> Bundle:
    """Check a folder against its manifest. Refuse, naming each file that is missing, changed or extra.

    With `only`, no other file counts.
    """
    with explained(folder):
        manifest = read_manifest(folder)
        inner = {str(each) for name in (*manifest.files, *manifest.left_out) for each in Path(name).parents}
        present = set(_names_in(folder, inner))
        problems = [
            f"{name} is not in the manifest"
            for name in sorted(present - {*manifest.files, MANIFEST, ARCHIVE, ARCHIVE_SUM})
            if only is None or name in only
        ]
        for name, entry in manifest.files.items():
            if only is not None and name not in only:
                continue
            if name not in present:
                problems.append(f"{name} is missing")
            elif not (folder / name).is_file() or measure(folder / name) != entry:
                problems.append(f"{name} has changed")
        archived = ARCHIVE_SUM in present or ARCHIVE in present
        if archived:
            problems += _archive_problems(folder, present)
    if problems:
        raise Refusal("damaged", f"In {folder}: {listed(problems)}.", "Use another copy.")
    kind = "archive" if archived else manifest.kind
    return Bundle(kind, str(folder), manifest.run_id, manifest.messages, sorted(present), manifest.left_out)


def listed(problems: list[str], most: int = _PROBLEMS_SHOWN) -> str:
    """Join the first problems for a refusal, and count the rest."""
    hidden = len(problems) - most
    return "; ".join(problems[:most]) + (f"; and {hidden:,} more" if hidden > 0 else "")


def _names_in(folder: Path, inner: set[str], prefix: str = "") -> Iterator[str]:
    """Yield what a folder holds, but for hidden names. Only the subfolders in `inner` are entered."""
    for name in os.listdir(folder / prefix):
        if prefix + name in inner and (folder / prefix / name).is_dir():
            yield from _names_in(folder, inner, f"{prefix}{name}/")
        elif not name.startswith("."):
            yield prefix + name


def record_archive(folder: Path, record: dict[str, Any]) -> None:
    """Add `archive.json` to an export, and its hash in the format of `sha256sum`."""
    about = {"format": FORMAT, "manifest_sha256": measure(folder / MANIFEST).sha256, **record}
    write(folder / ARCHIVE, [pretty(about)])
    write(folder / ARCHIVE_SUM, [_archive_sum(folder)])


def forget_archive(folder: Path) -> None:
    """Drop a record that an interrupted archival may have left half made."""
    for name in (ARCHIVE_SUM, ARCHIVE):
        (folder / name).unlink(missing_ok=True)


def _archive_sum(folder: Path) -> bytes:
    return f"{measure(folder / ARCHIVE).sha256}  {ARCHIVE}\n".encode()


def _archive_problems(folder: Path, present: set[str]) -> list[str]:
    if missing := {ARCHIVE, ARCHIVE_SUM} - present:
        return [f"{missing.pop()} is missing"]
    if (folder / ARCHIVE_SUM).read_bytes() != _archive_sum(folder):
        return [f"{ARCHIVE} has changed"]
    if measure(folder / MANIFEST).sha256.encode() not in (folder / ARCHIVE).read_bytes():
        return [f"{MANIFEST} has changed"]
    return []


def read_manifest(folder: Path) -> Manifest:
    if not (path := folder / MANIFEST).is_file():
        if newest := max(folder.glob(f"snapshot-*/{MANIFEST}"), default=None):
            cause = f"{folder} holds snapshots, and is not one itself."
            raise Refusal("damaged", cause, f"Name one. The newest is {newest.parent}")
        raise Refusal(
            "damaged",
            f"{folder} has no {MANIFEST}.",
            "Name a whole export, archive, backup or snapshot.",
        )
    try:
        if msgspec.json.decode(content := path.read_bytes(), type=_Versioned).format > _SNAPSHOT:
            raise newer_format(folder)
        return msgspec.json.decode(content, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise Refusal("damaged", f"{path} cannot be read: {error}.", "Use another copy.") from None
