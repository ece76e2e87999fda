"""Writes a run's files, streaming from the database."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from peewee import JOIN

from ...rules import envelope
from ..agents import launches
from ..db import hub
from ..db.models import Delivery, Identity, Message
from ..db.sql import Session, Statement, slot
from ..mail import blobs, deliveries
from ..mail.messages import message_id
from ..roster import members
from ..runs import runs
from . import archives, attachments, bundles, repositories, run_tables
from .bundles import PROGRESS_EVERY, Progress

_ROOT = Message.alias()
_IN_ORDER = Message.select().where(Message.run == slot("run")).order_by(Message.id)
_MESSAGES = Statement(_IN_ORDER)
_AUDIENCES = Statement(
    _IN_ORDER.select(
        *(Message.sender, Message.seq, Message.audience, Message.subject, Message.reply_to, Message.uid),
        Message.commits,
        (_ROOT.sender.concat("-").concat(_ROOT.seq)).alias("root"),
    ).join(_ROOT, JOIN.LEFT_OUTER, on=_ROOT.id == Message.thread)
)
_REMOTE_SENDERS = Statement(
    Identity.select(Identity.name, Identity.address).where(
        Identity.kind == "remote",
        Identity.name.in_(Message.select(Message.sender).where(Message.run == slot("run"))),
    )
)
_RECEIPTS = Statement(deliveries.RECEIPTS.where(Delivery.run == slot("run")).order_by(Delivery.id))


def fill(
    db: Session, run: str, folder: Path, progress: Progress | None = None, *, skip_damaged: bool = False
) -> str:
    """Write every file and the manifest. Return the manifest's SHA-256."""
    found = runs.by_id(db, run)
    about = {
        "hub": hub.facts(db)["instance"],
        "run": runs.view(db, found),
        "agents": [launches.view(db, row) for row in members.rows_of_run(db, run)],
        "remote_senders": {row["name"]: row["address"] for row in db.rows(_REMOTE_SENDERS, run=run)},
        "spool_write_offs": {
            row["name"]: row["write_off"] for row in archives.launches_of(db, run) if row["write_off"]
        },
    }
    bundles.write(folder / "run.json", [bundles.pretty(about)])
    bundles.write(folder / "messages.jsonl", _envelopes(db, run, found["name"], found["messages"], progress))
    _write_records(folder / "audiences.jsonl", _audiences(db, run))
    _write_records(folder / "receipts.jsonl", _receipts(db, run))
    for table in run_tables.every(db):
        if table.file:
            _write_records(folder / table.file, map(dict, db.each(table.select, run=run)))
    copied = attachments.copy_blobs(
        db, blobs.state_of(db), folder, run, skip_damaged=skip_damaged, progress=progress
    )
    _write_records(folder / "attachments.jsonl", attachments.records(db, run, copied))
    bundled = repositories.export(db, run, folder, skip_damaged=skip_damaged)
    return bundles.seal(folder, "export", run, found["messages"], {**copied, **bundled})


def _write_records(path: Path, records: Iterator[object]) -> None:
    bundles.write(path, (msgspec.json.encode(record) + b"\n" for record in records))


def _envelopes(db: Session, run: str, name: str, total: int, progress: Progress | None) -> Iterator[bytes]:
    for done, row in enumerate(db.each(_MESSAGES, run=run)):
        if progress and not done % PROGRESS_EVERY:
            progress(done, total)
        yield envelope.line(name, row["sender"], row["seq"], row["ts"], row["type"], row["body"]).encode()


def _audiences(db: Session, run: str) -> Iterator[dict[str, object]]:
    for row in db.each(_AUDIENCES, run=run):
        to, cc = msgspec.json.decode(row["audience"])
        message = message_id(row)
        beside = {"subject": row["subject"], "reply_to": row["reply_to"], "thread": row["root"] or message}
        commits = {"commits": msgspec.json.decode(row["commits"])} if row["commits"] else {}
        yield {"id": message, "to": to, "cc": cc, **beside, "uid": row["uid"], **commits}


def _receipts(db: Session, run: str) -> Iterator[dict[str, object]]:
    for row in db.each(_RECEIPTS, run=run):
        yield {
            "id": row["id"],
            "message": message_id(row),
            "to": row["recipient"],
            "state": row["state"],
            "since": row["since"],
            "direct": row["wake"] is not None,
            "detail": row["detail"],
            "write_off": row["write_off"],
        }
