"""Writes one snapshot, in a process of its own that gives way to the controller.

The database is copied as of one commit. Every attachment and git object is on disk before the row that
names it, and none is deleted meanwhile, so copying them afterwards misses nothing.

It reads an `Order` as a line of standard input, and prints an `Outcome`. It gives up when that input closes.
"""

import os
import signal
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import msgspec

from ....rules.link.partial_file import no_room
from ....rules.link.space import free_bytes
from ....rules.refusal import Refusal
from ....rules.scratch import scratch_folder
from ....rules.work.code import RUN_BRANCH
from ....rules.work.snapshots import Snapshot
from ...db import deletions, hub
from ...db.files import make_folder
from ...db.sql import Session, timestamp
from ...db.statedir import DATABASE
from ...runs import repositories
from .. import attachments, backup, bundles
from ..repositories import every_run
from . import code
from .earlier import Earlier
from .records import Order, Outcome

Heads = dict[str, str | None]  # the commit of each run's branch

_MOST_TRIES = 100
_SPARE_BYTES = 32 * 2**20  # of the state folder's disk, which mail needs
_MOST_NAMED = 50


def write(order: Order) -> Snapshot:
    state, output = Path(order.state), Path(order.output)
    with bundles.explained(state), deletions.put_off(state), scratch_folder(str(state)) as scratch:
        taken = timestamp()
        heads = _copy_database(state, Path(scratch, DATABASE))
        with backup.without_secrets(Path(scratch, DATABASE)) as copy, bundles.explained(output):
            make_folder(output.parent)
            with scratch_folder(str(output.parent)) as beside:
                (staging := Path(beside, "partial")).mkdir(0o700)
                earlier = Earlier(order.earlier, staging)
                _fill(order, copy, heads, staging, earlier)
                manifest = bundles.read_manifest(staging)
                bundles.publish(staging, output)
    return Snapshot(
        order.output,
        taken,
        manifest.messages,
        size=sum(entry.size for entry in manifest.files.values()),
        shared=sum(entry.size for name, entry in manifest.files.items() if name in earlier.shared),
        left_out=manifest.left_out,
        damaged_earlier=earlier.damaged[:_MOST_NAMED],
    )


def _copy_database(state: Path, target: Path) -> Heads:
    """Copy the database as of one commit, and return where each run's branch was at that commit."""

    def read_heads() -> Heads:
        paths = {run: repositories.path(state, run) for run in every_run(db)}
        return {run: repositories.read_ref(path, RUN_BRANCH) for run, path in paths.items()}

    size = sum(each.stat().st_size for each in state.glob(f"{DATABASE}*"))
    if size + _SPARE_BYTES > free_bytes(str(state)):
        raise no_room(f"The disk of {state}", size + _SPARE_BYTES)
    target.touch(0o600)
    with closing(Session(state / DATABASE)) as db, closing(sqlite3.connect(target)) as copy:
        copy.execute("PRAGMA synchronous = OFF")  # it is scratch, and a sync would hold up the hub's own
        for _ in range(_MOST_TRIES):
            heads = read_heads()
            db.connection.execute("BEGIN")
            if read_heads() == heads:  # its query fixes the commit, so no landing came between
                db.connection.backup(copy)
                return heads
            db.connection.rollback()
    raise Refusal("busy", "The runs' branches did not stand still for a moment.", "Try again.")


def _fill(order: Order, copy: Session, heads: Heads, staging: Path, earlier: Earlier) -> None:
    state, skip = Path(order.state), order.skip_damaged
    backup.write_database(copy, state, staging)
    added = {**attachments.copy_blobs(copy, state, staging, None, skip_damaged=skip, share=earlier.share)}
    for run, head in heads.items():
        added |= code.copy(state, staging, run, head, earlier, skip_damaged=skip)
    messages = hub.facts(copy)["messages"]
    bundles.seal(staging, "snapshot", None, messages, earlier.shared | added, snapshot=order.name)
    bundles.sync_all(staging)


def _end_with_controller() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit(1))  # which removes the scratch folders
    threading.Thread(target=_end_with_controller, daemon=True).start()
    os.umask(0o077)
    try:
        outcome = Outcome(write(order))
    except Refusal as refusal:
        outcome = Outcome(None, refusal.code, refusal.message)
    except sqlite3.Error as error:
        outcome = Outcome(None, "storage", f"The database in {order.state} cannot be copied: {error}.")
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main()
