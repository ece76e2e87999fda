"""The state folder: locked by one process, on a local disk, with a database of the current format."""

import fcntl
import os
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

import peewee
import psutil

from ...rules.refusal import Refusal
from .disk import Reserve
from .files import make_folder, newer_format, private
from .schema import MIGRATIONS, upgrade
from .sql import Session

DATABASE = "runbus.db"

# SQLite's locks and shared memory do not hold across machines.
_NETWORK_FILESYSTEMS = frozenset(
    "9p afpfs afs beegfs ceph ceph-fuse cifs davfs gcsfuse gfs2 glusterfs gpfs juicefs lustre ncpfs nfs nfs4"  # noqa: SIM905
    " ocfs2 panfs rclone s3fs smb3 smbfs sshfs webdav wekafs".split()
)


@contextmanager
def hold(state: Path, *, create: bool = True) -> Generator[Path]:
    """Lock the folder and bring its database up to date. Yield the database's path."""
    if not create and not (state / DATABASE).exists():
        raise Refusal("no-hub", f"There is no hub in {state}.", "Check RUNBUS_STATE_DIR.")
    with lock(state):
        migrate(state / DATABASE)
        yield state / DATABASE


@contextmanager
def lock(state: Path) -> Generator[None]:
    try:
        make_folder(state)
        if state.stat().st_uid != os.getuid():
            raise PermissionError(0, "It belongs to another account")
        state.chmod(0o700)
    except OSError as error:
        cause = f"{state} cannot be the state folder: {error.strerror}."
        raise Refusal("storage", cause, "Set RUNBUS_STATE_DIR to a folder of your own.") from None
    check_local(state, {part.mountpoint: part.fstype for part in psutil.disk_partitions(all=True)})
    with open(state / "lock", "a+", opener=private) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise Refusal(
                "already-running",
                f"runbus is already running in {state}, as process {file.read().strip() or '?'}.",
                "See `runbus status`. An export, import, backup or restore needs `runbus stop` first.",
            ) from None
        if (reserve := Reserve(state)).no_room():
            reserve.give_up()  # opening the database takes some space
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        try:
            yield
        finally:
            file.truncate(0)


def check_local(state: Path, mounts: dict[str, str]) -> None:
    """Refuse a folder on a network filesystem. `mounts` maps each mount point to its type."""
    real = state.resolve()
    kind = next((mounts[str(folder)] for folder in (real, *real.parents) if str(folder) in mounts), "")
    if kind.removeprefix("fuse.") in _NETWORK_FILESYSTEMS:
        raise Refusal(
            "network-filesystem",
            f"{state} is on a network filesystem ({kind}), where SQLite can lose data.",
            "Set RUNBUS_STATE_DIR to a folder on a local disk.",
        )


def migrate(path: Path) -> None:
    """Make the database, or bring it up to the current format."""
    path.touch(0o600)
    try:
        with closing(Session(path, writable=True)) as session:
            (version,) = session.connection.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                raise newer_format(path)
            upgrade(session.connection, version)
    except (sqlite3.Error, peewee.DatabaseError) as error:
        raise Refusal(
            "storage", f"{path} cannot be opened: {error}.", "Check the file and its disk."
        ) from None
