"""Attachments in exports, archives, backups and snapshots, which hold each blob once, as `files/<sha256>`."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from peewee import SQL, fn

from ...rules.refusal import Refusal, quote
from ...rules.retention import Bundle
from ..db.models import Attachment, Blob, Delivery, Message
from ..db.sql import Session, Statement, slot
from ..mail import blobs
from ..mail.messages import message_id
from . import bundles
from .archives import MAYBE_NOT_STORED
from .bundles import ManifestEntry, Progress

# What was copied, by its name in the bundle. None stands for a blob that was left out.
Copied = Mapping[str, ManifestEntry | None]

_DAMAGED_SHOWN = 10

_IN_RUN = Attachment.run == slot("run")
_WITH_MESSAGE = Attachment.select(Attachment, Message.sender, Message.seq).join(
    Message, on=Message.id == Attachment.message
)
_OF_RUN = Statement(_WITH_MESSAGE.where(_IN_RUN).order_by(Attachment.message, Attachment.number))
_CARRYING = Statement(_WITH_MESSAGE.where(Attachment.sha256 == slot("sha256")).limit(1))
_ALL_BLOBS = Statement(Blob.select())
_RUN_BLOBS = Statement(
    Blob.select().where(Blob.sha256.in_(Attachment.select(Attachment.sha256).where(_IN_RUN)))
)
_OTHER = Attachment.alias()
_ELSEWHERE = _OTHER.select(SQL("1")).where(_OTHER.sha256 == Attachment.sha256, _OTHER.run != slot("run"))
_UNDELIVERED = Statement(
    Attachment.select(Attachment.sha256)
    .distinct()
    .join(Delivery, on=(Delivery.message == Attachment.message) & (Delivery.recipient == slot("agent")))
    .where(_IN_RUN, Delivery.state.in_(MAYBE_NOT_STORED), ~fn.EXISTS(_ELSEWHERE))
)


def copy_blobs(
    db: Session,
    state: Path,
    folder: Path,
    run: str | None,
    *,
    skip_damaged: bool,
    progress: Progress | None = None,
    share: Callable[[str], ManifestEntry | None] | None = None,
) -> Copied:
    """Copy a run's blobs, or the whole hub's, checking each hash. Refuse, naming those that are damaged.

    A snapshot gives `share`, which puts a file in place without a copy if it can.
    """
    # Read at once: an open cursor would block checkpoints for as long as the copying takes.
    wanted = db.rows(_RUN_BLOBS, run=run) if run else db.rows(_ALL_BLOBS)
    copied, problems = dict[str, ManifestEntry | None](), list[str]()
    done, total = 0, sum(size for _, size in wanted)
    for sha256, size in wanted:
        if progress:
            progress(done, total)
        source, name = blobs.path(state, sha256), _name(sha256)
        copied[name] = (share and share(name)) or _copy_if_intact(folder, name, source)
        if not copied[name]:
            carrier = db.one(_CARRYING, sha256=sha256)
            what = f"{name} ({quote(carrier['name'])} of {message_id(carrier)})"
            problems.append(f"{what} {_fault(source)}")
        done += size
    if problems and not skip_damaged:
        command = "`bus-export` or `bus-archive`" if run else "`snapshot`" if share else "`backup`"
        raise Refusal(
            "damaged",
            f"In {state}: {bundles.listed(problems, _DAMAGED_SHOWN)}.",
            "Put an intact copy there, from a backup or a recipient. "
            f"If there is none, give {command} the flag --skip-damaged.",
        )
    return copied


def _copy_if_intact(folder: Path, name: str, source: Path) -> ManifestEntry | None:
    if not (source.is_file() and os.access(source, os.R_OK)):
        return None
    try:
        return bundles.add(folder, name, source, source.name)
    except Refusal as refusal:
        if refusal.code != "hash-mismatch":
            raise
    return None


def _fault(source: Path) -> str:
    if not source.is_file():
        return "is missing"
    return "has changed" if os.access(source, os.R_OK) else "cannot be read"


def records(db: Session, run: str, copied: Copied) -> Iterator[dict[str, object]]:
    """Yield the lines of `attachments.jsonl`, which lead from a message to its files."""
    for row in db.each(_OF_RUN, run=run):
        name = _name(row["sha256"])
        about = {key: row[key] for key in ("name", "size", "sha256")}
        yield {"message": message_id(row), **about, "path": name if copied[name] else None}


def undelivered(db: Session, run: str, agent: str) -> list[str]:
    """Return the blobs of which the agent's node may hold a part, and that no other run uses."""
    return [sha256 for (sha256,) in db.rows(_UNDELIVERED, run=run, agent=agent)]


def restore_blobs(backup: Bundle, state: Path) -> None:
    """Copy a verified backup's blobs into a state folder, where they have the same names."""
    for name in backup.files:
        if name == _name(sha256 := Path(name).name):
            bundles.add(state, name, Path(backup.path, name), sha256)


def _name(sha256: str) -> str:
    return str(blobs.path(Path(), sha256))
