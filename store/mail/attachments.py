"""The attachments of messages: the checks that a draft's must pass, and their rows."""

import msgspec

from ...rules.authority import Caller
from ...rules.limits import file_too_large, files_never_fit
from ...rules.refusal import Refusal, quote
from ...rules.work.attachments import MISSING, Attachment, as_rows
from ..db import models
from ..db.sql import Session, Statement, Transaction, insert_all, slot, slots
from . import blobs

_ADD = insert_all(models.Attachment, "message", "number", "run", "name", "size", "sha256")
_SHOW = Statement(models.Message.update(**slots("attachments")).where(models.Message.id == slot("message")))
# Only the first release's launch records lack `restart`.
_OLD_LAUNCH = Statement(
    models.Launch.select(models.Launch.name).where(
        models.Launch.name == slot("agent"), models.Launch.restart.is_null()
    )
)


def check(tx: Transaction, attachments: list[Attachment], recipients: list[str]) -> None:
    """Refuse files that could not go even if their bytes were here."""
    if remote := next((name for name in recipients if "@" in name), None):
        cause = f"{remote} is on a peer hub, and files do not go to peers. Nothing was sent."
        raise Refusal("unsupported", cause, "Send to that address without the files.")
    for each in attachments:
        if each.size > tx.limits.file_bytes:
            raise file_too_large(tx.limits, quote(each.name), each.size)
    if (total := sum({each.sha256: each.size for each in attachments}.values())) > tx.limits.total_file_bytes:
        raise files_never_fit(tx.limits, total)


def missing(db: Session, caller: Caller, attachments: list[Attachment]) -> list[Attachment]:
    """Return one attachment for each blob that the caller has yet to supply."""
    distinct = {each.sha256: each for each in attachments}.values()
    return [each for each in distinct if not blobs.may_name(db, caller, each.sha256, each.size)]


def check_supplied(db: Session, caller: Caller, attachments: list[Attachment]) -> None:
    if lacking := missing(db, caller, attachments):
        cause = f"The hub does not have the bytes of {quote(lacking[0].name)} from you, so nothing was sent."
        raise Refusal(MISSING, cause, "Upload the file, and send again.")


def warning(db: Session, recipient: str, message: str) -> str | None:
    """Return what the sender must know if this recipient's tool may show it no files."""
    if not db.row(_OLD_LAUNCH, agent=recipient):
        return None
    folder = f"$RUNBUS_SPOOL/../../launches/{recipient}/received/{message}/"
    return f"was launched by an older runbus, whose tool shows no files: tell it to look in {folder}"


def record(tx: Transaction, sender: str, run: str, message: int, attachments: list[Attachment]) -> None:
    """Give a stored message its files. From here on the message, and no longer an upload, keeps each blob."""
    rows = as_rows(attachments)
    tx.change(_SHOW, message=message, attachments=msgspec.json.encode(rows).decode())
    tx.change_all(_ADD, [(message, number, run, *row) for number, row in enumerate(rows)])
    for each in attachments:
        blobs.forget(tx, sender, each.sha256)
