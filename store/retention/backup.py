"""Backups, and restoring one or a snapshot: every table and file, but no secret."""

import os
import shlex
import shutil
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

from peewee import fn

from ...rules.authority import THE_OWNER
from ...rules.limits import Limits
from ...rules.refusal import Refusal
from ...rules.retention import Bundle
from ...rules.scratch import scratch_folder
from ..db import audit, hub, statedir
from ..db.files import newer_format
from ..db.models import Credential, Invite, Launch, Snapshot, SnapshotFault, Target, Upload
from ..db.sql import Session, Statement, Transaction
from ..db.statedir import DATABASE
from ..mail import blobs
from ..roster import adoption
from ..runs import blockers
from . import attachments, bundles, repositories
from .snapshots import code

_SETTINGS = "config.toml"
_REVOKED = Credential.select(Credential.revoked).where(Credential.id == Launch.credential)
_GRANT_ENDS = fn.MIN(Launch.expires, fn.COALESCE(_REVOKED, Launch.expires))
# A grant outlives the record of its token as the owner's, unless that token was revoked.
_DETACH_GRANTS = Statement(
    Launch.update(credential=None, expires=_GRANT_ENDS).where(Launch.credential.is_null(False))
)
# With no record of the original's snapshots, a restored hub never removes one.
_FORGET = [
    Statement(table.delete()) for table in (Credential, Invite, Target, Upload, Snapshot, SnapshotFault)
]


def back_up(
    database: Path, output: Path, progress: bundles.Progress | None = None, *, skip_damaged: bool = False
) -> Bundle:
    with closing(Session(database, writable=True)) as db:
        _check_idle(db)
        with bundles.explained(database.parent), scratch_folder(str(database.parent)) as scratch:
            db.copy_to(Path(scratch, DATABASE))
            with without_secrets(Path(scratch, DATABASE)) as copy:
                _publish(copy, database.parent, output, progress, skip_damaged)
    return bundles.verify(output)


@contextmanager
def without_secrets(scratch: Path) -> Generator[Session]:
    """Open a scratch copy of the database, and delete its secrets.

    Its free pages still hold them, so it never leaves the state folder: see `write_database`.
    """
    with closing(Transaction(scratch, Limits())) as copy:
        copy.connection.execute("PRAGMA synchronous = OFF")
        for statement in (_DETACH_GRANTS, *_FORGET):
            copy.change(statement)
        blobs.drop_unused(copy, 0)
        yield copy


def write_database(copy: Session, state: Path, staging: Path) -> None:
    """Write the settings, and a database that is built from the live rows of `copy` alone."""
    copy.copy_to(staging / DATABASE)
    bundles.sync(staging / DATABASE)
    if (settings := state / _SETTINGS).exists():
        bundles.write(staging / _SETTINGS, [settings.read_bytes()])


def _publish(
    copy: Session, state: Path, output: Path, progress: bundles.Progress | None, skip_damaged: bool
) -> None:
    facts = hub.facts(copy)
    with bundles.staged(output, facts["instance"]) as staging:
        write_database(copy, state, staging)
        copied = attachments.copy_blobs(
            copy, state, staging, None, skip_damaged=skip_damaged, progress=progress
        )
        bundled = repositories.back_up(copy, state, staging, skip_damaged=skip_damaged)
        bundles.seal(staging, "backup", None, facts["messages"], {**copied, **bundled})
        bundles.publish(staging, output)


def restore(state: Path, source: Path) -> Bundle:
    """Make a hub in an empty state folder from a backup or a snapshot. The caller holds the state lock."""
    if any(state.glob(f"{DATABASE}*")):
        cause = f"{state} already holds a hub, which a restore never overwrites."
        raise Refusal("exists", cause, "Set RUNBUS_STATE_DIR to a new folder.")
    bundle = bundles.verify(source)
    if bundle.kind not in ("backup", "snapshot"):
        raise Refusal(
            "invalid",
            f"{source} is an {bundle.kind}, not a backup or a snapshot.",
            f"Use `runbus bus-import --input {shlex.quote(f'{source}/messages.jsonl')}`.",
        )
    with bundles.explained(state), scratch_folder(str(state)) as scratch:
        staged = Path(shutil.copyfile(source / DATABASE, Path(scratch, DATABASE)))
        staged.chmod(0o600)
        try:
            statedir.migrate(staged)
        except Refusal as refusal:
            raise newer_format(source) if refusal.code == "newer-format" else refusal from None
        with closing(Transaction(staged, Limits())) as tx:
            if bundle.kind == "snapshot":  # it keeps the hub's id, under which its agents' spools lie
                adoption.restored(tx)
                hub.leave_federation(tx)
            else:
                _check_idle(tx)
                hub.renew(tx)
            with_code = repositories.every_run(tx)
            audit.record(tx, THE_OWNER, "hub.restore", hub.facts(tx)["instance"])
            # Only the main file is moved, and a close would keep quiet about a checkpoint that failed.
            tx.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        attachments.restore_blobs(bundle, state)  # before the database, which makes the folder a hub
        repositories.restore(bundle, state)
        for run in with_code:
            code.restore(bundle, state, run)
        if _SETTINGS in bundle.files and not os.path.lexists(state / _SETTINGS):
            bundles.write(state / _SETTINGS, [(source / _SETTINGS).read_bytes()])
        bundles.place(staged, state / DATABASE)
    return bundle


def _check_idle(db: Session) -> None:
    """Refuse while work is out on other machines: a copy of the hub could not know how it ended."""
    blockers.refuse(
        "hub-busy", "The hub has work out on other machines. Start it, and clear:", blockers.to_backup(db)
    )
