"""Which state folders a controller takes."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from runbus.store.db import statedir
from runbus.store.db.schema import empty_database
from support.hub import refused


def take(state):
    with statedir.hold(state) as database:
        return database


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "lustre", "fuse.sshfs"])
def test_a_network_filesystem_is_refused_even_behind_a_link(tmp_path, monkeypatch, kind):
    remote, local = tmp_path / "net/state", tmp_path / "net/disk/state"
    for folder in (remote, local, tmp_path / "network"):
        folder.mkdir(parents=True)
    (tmp_path / "link").symlink_to(remote)
    mounts = {"/": "ext4", tmp_path.resolve() / "net": kind, tmp_path.resolve() / "net/disk": "xfs"}
    table = [SimpleNamespace(mountpoint=str(path), fstype=fstype) for path, fstype in mounts.items()]
    # Mounting takes root. Without `all`, psutil leaves network filesystems out.
    monkeypatch.setattr(psutil, "disk_partitions", lambda all=False: table if all else [])

    for state in (remote, tmp_path / "link"):
        refusal = refused(take, state)
        assert refusal.code == "network-filesystem" and kind in refusal.message
    assert list(remote.iterdir()) == []
    assert take(local).exists() and take(tmp_path / "network").exists()


def test_a_folder_is_held_by_one_at_a_time(tmp_path):
    with statedir.hold(tmp_path):
        assert refused(take, tmp_path).code == "already-running"
    assert take(tmp_path).exists()


def test_a_newer_or_damaged_database_is_refused_and_left_alone(tmp_path):
    database = take(tmp_path)
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 9999")
    for code, content in [("newer-format", database.read_bytes()), ("storage", b"not a database" * 100)]:
        database.write_bytes(content)
        assert refused(take, tmp_path).code == code
        assert database.read_bytes() == content


def test_an_sqlite_that_lacks_what_the_schema_needs_is_named(monkeypatch):
    def without_fts5(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_CREATE_VTABLE))
        return connection

    monkeypatch.setattr(sqlite3, "connect", without_fts5)
    refusal = refused(empty_database)
    assert refusal.code == "old-sqlite" and sqlite3.sqlite_version in refusal.message
