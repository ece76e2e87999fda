"""The commands that need the controller stopped. Each holds the state lock itself."""

import sqlite3
import tempfile
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

from ..rules.authority import THE_OWNER
from ..rules.limits import Limits
from ..rules.refusal import Refusal
from ..rules.retention import Bundle, Imported
from ..store.db import statedir
from ..store.db.sql import Session
from ..store.retention import bundles
from ..store.retention.bundles import Progress
from ..store.runs import runs

# Each command imports its own part, since loading code is much of the time that it takes.


def export_run(
    state: Path, run: str, output: Path, progress: Progress | None = None, *, skip_damaged: bool = False
) -> Bundle:
    from ..store.retention import export

    with _explained(state), statedir.hold(state, create=False) as database, closing(Session(database)) as db:
        run = runs.find(db, THE_OWNER, run)["id"]
        with bundles.staged(output, run) as staging:
            export.fill(db, run, staging, progress, skip_damaged=skip_damaged)
            bundles.publish(staging, output)
    return bundles.verify(output)


def import_run(
    state: Path,
    source: Path,
    limits: Limits,
    *,
    keep_extra_fields: bool = False,
    progress: Progress | None = None,
) -> Imported:
    from ..actors.base import Address
    from ..actors.signals import Signals
    from ..actors.store import StoreActor, Write
    from ..store.retention import importing

    with _explained(state), statedir.lock(state), tempfile.TemporaryFile(dir=state) as rows:
        checked = importing.check(source, rows, limits, keep_extra_fields, progress)
        database, store = state / statedir.DATABASE, Address("store")
        statedir.migrate(database)  # only now, so that a refused file leaves no new hub behind
        store.occupy(StoreActor.start(store, lambda: None, database, limits, Signals()))
        try:
            return store.ask(Write(lambda tx: importing.store(tx, checked, progress))).result()
        finally:
            store.stop()


def back_up(
    state: Path, output: Path, progress: Progress | None = None, *, skip_damaged: bool = False
) -> Bundle:
    from ..store.retention import backup

    with _explained(state), statedir.hold(state, create=False) as database:
        return backup.back_up(database, output, progress, skip_damaged=skip_damaged)


def restore(state: Path, source: Path) -> Bundle:
    from ..store.retention import backup

    with _explained(state), statedir.lock(state):
        return backup.restore(state, source)


@contextmanager
def _explained(state: Path) -> Generator[None]:
    try:
        with bundles.explained(state):
            yield
    except sqlite3.DatabaseError as error:
        cause = f"The database in {state} cannot be used: {error}."
        raise Refusal("storage", cause, "Check the file, and its disk's free space.") from None
