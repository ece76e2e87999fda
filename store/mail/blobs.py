"""The bytes of attachments on the controller: who may name a blob, the room for one, and freeing them.

A sender's bytes gather at `incoming`, apart from everyone else's, so no answer depends on whether the hub
holds a blob that the caller may not see. Blobs are put in place and taken away only in the store's
transactions, so neither can race with a send.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from peewee import JOIN, SQL, fn

from ...rules.authority import Caller
from ...rules.limits import file_too_large, no_disk_for_file, no_room_for_file
from ...rules.link.space import free_bytes
from ...rules.refusal import Refusal
from ..db import deletions, hub, topics
from ..db.disk import folder_of
from ..db.files import make_folder, sync
from ..db.models import Attachment, Blob, Delivery, Message, Upload
from ..db.sql import Session, Statement, Transaction, slot, slots, timestamp

FOLDER, INCOMING, TRASH = "files", "incoming", "trash"
MAX_UPLOADS = 1024  # of one sender, that no message names yet
# When room is short, an upload that has been idle for this long gives way.
IDLE_SECONDS = 15 * 60
# A file never takes the last of the disk, which mail needs.
_SPARE_BYTES = 32 * 2**20

_MINE = (Upload.sender == slot("sender")) & (Upload.sha256 == slot("sha256"))
_SIZE = Statement(Blob.select(Blob.size).where(Blob.sha256 == slot("sha256")))
_UPLOAD = Statement(Upload.select().where(_MINE))
_UPLOADS = Statement(Upload.select(Upload.sender, Upload.sha256).where(~Upload.complete))
_COUNT = Statement(Upload.select(fn.COUNT(SQL("*"))).where(Upload.sender == slot("sender")))
_SET_ASIDE = Statement(Upload.select(fn.TOTAL(Upload.size)).where(~Upload.complete, ~_MINE))
_NOTE = Statement(Upload.replace(**slots("sender", "sha256", "size", "complete", "touched")))
_FORGET = Statement(Upload.delete().where(_MINE))
_ABANDON = Statement(Upload.delete().where(Upload.touched < slot("before")))
_ADD = Statement(Blob.insert(**slots("sha256", "size")).on_conflict_ignore())
_CARRYING = Attachment.select(SQL("1")).where(Attachment.sha256 == slot("sha256"))
_CARRIED = Statement(_CARRYING.limit(1))
_SEEN = Statement(
    _CARRYING.join(Message, on=Message.id == Attachment.message)
    .join(
        Delivery,
        JOIN.LEFT_OUTER,
        on=(Delivery.message == Message.id) & (Delivery.recipient == slot("viewer")),
    )
    .where(
        Attachment.run == slot("run"), (Message.sender == slot("viewer")) | (Delivery.state != "cancelled")
    )
    .limit(1)
)
_DROP_UNUSED = Statement(
    Blob.delete().where(
        Blob.sha256.not_in(Attachment.select(Attachment.sha256)),
        Blob.sha256.not_in(Upload.select(Upload.sha256).where(Upload.complete)),
    )
)


def state_of(db: Session) -> Path:
    return Path(folder_of(db))


def path(state: Path, sha256: str) -> Path:
    """Return where a blob lies. The hash must have passed `check_blob`."""
    return state / FOLDER / sha256


def incoming(state: Path, sender: str, sha256: str) -> Path:
    """Return where a sender's bytes go until `keep`. A partial file adds a dot and a suffix."""
    # In hex, or the sender `a.part` would own the partial file of `a`, and some disks would confuse cases.
    return state / INCOMING / f"{sha256}-{sender.encode().hex()}"


def may_name(db: Session, caller: Caller, sha256: str, size: int) -> bool:
    """Tell whether the hub has this blob, and the caller supplied it or may see a message that carries it."""
    upload = db.row(_UPLOAD, sender=caller.name, sha256=sha256)
    carried = _CARRIED if caller.is_operator else _SEEN
    return bool(
        (
            (upload and upload["complete"])
            or db.row(carried, sha256=sha256, viewer=caller.name, run=caller.run)
        )
        and is_kept(db, sha256, size)
    )


def is_kept(db: Session, sha256: str, size: int) -> bool:
    return db.value(_SIZE, sha256=sha256) == size and has_size(path(state_of(db), sha256), size)


def has_size(file: Path, size: int) -> bool:
    with suppress(OSError):
        return file.stat().st_size == size
    return False


def begin(tx: Transaction, caller: Caller, sha256: str, size: int) -> bool:
    """Set room aside for a blob, or refuse. Return True if the caller need not supply it.

    A repeat keeps the upload from counting as abandoned.
    """
    sender = caller.name
    if not (known := tx.row(_UPLOAD, sender=sender, sha256=sha256)) and (
        tx.value(_COUNT, sender=sender) >= MAX_UPLOADS
    ):
        cause = f"{sender} has {MAX_UPLOADS:,} uploads that no message names."
        raise Refusal("capacity", cause, "Send them, or wait a day, after which they are dropped.")
    if not (complete := may_name(tx, caller, sha256, size)):
        if size > tx.limits.file_bytes:
            raise file_too_large(tx.limits, "The file", size)
        _check_room(tx, sender, sha256, size)
        make_folder(state_of(tx) / INCOMING)
    if complete or not (known and known["complete"] and known["size"] != size):
        tx.change(_NOTE, sender=sender, sha256=sha256, size=size, complete=complete, touched=tx.now)
    return complete


def _check_room(tx: Transaction, sender: str, sha256: str, size: int) -> None:
    used = hub.facts(tx)["total_file_bytes"] + int(tx.value(_SET_ASIDE, sender=sender, sha256=sha256))
    if used + size > tx.limits.total_file_bytes:
        raise no_room_for_file(tx.limits, size)
    place = incoming(state_of(tx), sender, sha256)
    arrived = 0
    with suppress(OSError):
        partial = (each for each in place.parent.iterdir() if each.name.startswith(f"{place.name}."))
        arrived = sum(each.stat().st_size for each in partial)
    if tx.disk_full or size - arrived + _SPARE_BYTES > free_bytes(folder_of(tx)):
        raise no_disk_for_file(size)


def keep(tx: Transaction, sender: str, sha256: str, size: int) -> Path | None:
    """Make a blob of the verified, synced file at `incoming`, and record that the sender holds it.

    It replaces a copy that the hub has, which may be damaged. Return where that one now lies, for the caller
    to delete outside the store's thread.
    """
    state = state_of(tx)
    source, blob = incoming(state, sender, sha256), path(state, sha256)
    replaced = None
    try:
        if source.exists() or not has_size(blob, size):  # or the sender's other request has just kept it
            make_folder(blob.parent)
            with suppress(OSError):  # with a second name, the rename frees nothing, and so is quick
                os.link(blob, aside := Path(f"{source}.{os.urandom(4).hex()}"))
                replaced = aside
            os.replace(source, blob)
        sync(blob.parent)
    except OSError as error:
        raise not_stored(error) from None
    tx.change(_ADD, sha256=sha256, size=size)
    tx.change(_NOTE, sender=sender, sha256=sha256, size=size, complete=True, touched=tx.now)
    return replaced


def not_stored(error: OSError) -> Refusal:
    """Explain why arriving bytes were lost. Clients repeat an upload that is refused as `busy`."""
    if isinstance(error, FileNotFoundError):  # the sender's other request with this file has ended
        return Refusal("busy", "The upload was dropped while its bytes were arriving.", "Send it again.")
    return Refusal("storage", f"The controller could not store the file: {error.strerror}.", "Send it again.")


def forget(tx: Transaction, sender: str, sha256: str) -> None:
    """End a sender's upload, and give back the room that was set aside for it."""
    tx.change(_FORGET, sender=sender, sha256=sha256)


def drop_unused(tx: Transaction, idle_seconds: float) -> None:
    """Forget the uploads that were idle for this long, and then the blobs that nothing names."""
    if tx.change(_ABANDON, before=timestamp(-idle_seconds)) + tx.change(_DROP_UNUSED):
        tx.topics.update((topics.CAPACITY, topics.EVENTS))


def strays(db: Session, files: Iterable[Path] | None = None) -> list[Path]:
    """Return those of the files, or of all blobs and incoming files, that no row stands for."""
    state = state_of(db)
    found = [*state.glob(f"{FOLDER}/*"), *state.glob(f"{INCOMING}/*")] if files is None else files
    arriving = {incoming(state, *row).name for row in db.rows(_UPLOADS)}

    def is_known(file: Path) -> bool:
        if file.parent.name == FOLDER:
            return db.row(_SIZE, sha256=file.name) is not None
        return file.name.partition(".")[0] in arriving

    return [file for file in found if not is_known(file)]


def discard(tx: Transaction, files: list[Path]) -> None:
    """Move those that are still strays to the trash. Deleting a large file here would hold up all mail."""
    trash = state_of(tx) / TRASH
    with suppress(OSError), deletions.allowed(trash.parent) as allowed:
        for file in strays(tx, files) if allowed else ():
            with suppress(OSError):
                trash.mkdir(0o700, exist_ok=True)
                os.replace(file, trash / os.urandom(8).hex())
