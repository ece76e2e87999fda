"""The commands that need the controller stopped. Each holds the state lock itself."""

import tempfile
from contextlib import closing
from pathlib import Path

from ..rules.authority import THE_OWNER
from ..rules.limits import Limits
from ..rules.retention import Bundle, Imported
from ..store import backup, bundles, export, importing, runs, statedir
from ..store.bundles import Progress
from ..store.sql import Session
from .base import Address
from .signals import Signals
from .store import StoreActor, Write


def export_run(state: Path, run: str, output: Path, progress: Progress | None = None) -> Bundle:
    with statedir.hold(state, create=False) as database, closing(Session(database)) as db:
        run = runs.find(db, THE_OWNER, run)["id"]
        with bundles.staged(output, run) as staging:
            export.fill(db, run, staging, progress)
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
    with statedir.hold(state) as database, tempfile.TemporaryFile(dir=state) as rows:
        checked = importing.check(source, rows, limits, keep_extra_fields, progress)
        store = Address("store")
        store.occupy(StoreActor.start(store, lambda: None, database, limits, Signals()))
        try:
            return store.ask(Write(lambda tx: importing.store(tx, checked, progress))).result()
        finally:
            store.stop()


def back_up(state: Path, output: Path) -> Bundle:
    with statedir.hold(state, create=False) as database:
        return backup.back_up(database, output)


def restore(state: Path, source: Path) -> Bundle:
    with statedir.lock(state):
        return backup.restore(state, source)
