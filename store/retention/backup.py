"""Backup and restore: every table, identity and attachment, but no credential and no notification target."""

import os
import shlex
import shutil
from contextlib import closing
from pathlib import Path

from ...rules.authority import THE_OWNER
from ...rules.limits import Limits
from ...rules.refusal import Refusal
from ...rules.retention import Bundle
from ...rules.scratch import scratch_folder
from ..db import audit, hub, statedir
from ..db.models import Credential, Invite, Target, Upload
from ..db.sql import Session, Statement, Transaction
from ..db.statedir import DATABASE
from ..mail import blobs
from ..runs import blockers
from . import attachments, bundles, repositories

_SETTINGS = "config.toml"
_FORGET_SECRETS = [Statement(table.delete()) for table in (Credential, Invite, Target)]
_FORGET_UPLOADS = Statement(Upload.delete())


def back_up(
    database: Path, output: Path, progress: bundles.Progress | None = None, *, skip_damaged: bool = False
) -> Bundle:
    with closing(Session(database, writable=True)) as db:
        _check_idle(db)
        # The secrets are deleted in a scratch copy that never leaves the state folder. A second copy
        # is then built from its live rows alone, so no free page carries them.
        with bundles.explained(database.parent), scratch_folder(str(database.parent)) as scratch:
            db.copy_to(Path(scratch, DATABASE))
            with closing(Transaction(Path(scratch, DATABASE), Limits())) as copy:
                for statement in (*_FORGET_SECRETS, _FORGET_UPLOADS):
                    copy.change(statement)
                blobs.drop_unused(copy, 0)
                _publish(copy, database.parent, output, progress, skip_damaged)
    return bundles.verify(output)


def _publish(
    copy: Session, state: Path, output: Path, progress: bundles.Progress | None, skip_damaged: bool
) -> None:
    facts, settings = hub.facts(copy), state / _SETTINGS
    with bundles.staged(output, facts["instance"]) as staging:
        copy.copy_to(staging / DATABASE)
        bundles.sync(staging / DATABASE)
        if settings.exists():
            bundles.write(staging / _SETTINGS, [settings.read_bytes()])
        copied = attachments.copy_blobs(
            copy, state, staging, None, skip_damaged=skip_damaged, progress=progress
        )
        bundled = repositories.back_up(copy, state, staging, skip_damaged=skip_damaged)
        bundles.seal(staging, "backup", None, facts["messages"], {**copied, **bundled})
        bundles.publish(staging, output)


def restore(state: Path, source: Path) -> Bundle:
    """Make a hub in an empty state folder from a backup. The caller holds the state lock."""
    if any(state.glob(f"{DATABASE}*")):
        cause = f"{state} already holds a hub, which a restore never overwrites."
        raise Refusal("exists", cause, "Set RUNBUS_STATE_DIR to a new folder.")
    bundle = bundles.verify(source)
    if bundle.kind != "backup":
        raise Refusal(
            "invalid",
            f"{source} is an {bundle.kind}, not a backup.",
            f"Use `runbus bus-import --input {shlex.quote(f'{source}/messages.jsonl')}`.",
        )
    with bundles.explained(state), scratch_folder(str(state)) as scratch:
        staged = Path(shutil.copyfile(source / DATABASE, Path(scratch, DATABASE)))
        staged.chmod(0o600)
        statedir.migrate(staged)
        with closing(Transaction(staged, Limits())) as tx:
            _check_idle(tx)
            hub.renew(tx)
            audit.record(tx, THE_OWNER, "hub.restore", hub.facts(tx)["instance"])
            # Only the main file is moved, and a close would keep quiet about a checkpoint that failed.
            tx.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        attachments.restore_blobs(bundle, state)  # before the database, which makes the folder a hub
        repositories.restore(bundle, state)
        if _SETTINGS in bundle.files and not os.path.lexists(state / _SETTINGS):
            bundles.write(state / _SETTINGS, [(source / _SETTINGS).read_bytes()])
        bundles.place(staged, state / DATABASE)
    return bundle


def _check_idle(db: Session) -> None:
    """Refuse while work is out on other machines: a copy of the hub could not know how it ended."""
    blockers.refuse(
        "hub-busy", "The hub has work out on other machines. Start it, and clear:", blockers.to_backup(db)
    )
