"""Installs the helper if needed, and runs it. This file is sent to the node as text, for Python 3.9+."""

import fcntl
import importlib
import os
import stat
import sys
from contextlib import suppress


def say(marker: str, word: str) -> None:
    os.write(1, f"\n{marker}{word}\n".encode())


def make_folder(folder: str) -> None:
    """Create a folder and its parents, syncing each, or a power cut could lose all the mail below it."""
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        os.makedirs(folder, 0o700, exist_ok=True)
        sync(os.path.dirname(folder))


def make_private(folder: str) -> None:
    make_folder(folder)
    found = os.stat(folder)
    if found.st_uid != os.getuid() or found.st_mode & stat.S_ISVTX:
        raise OSError("it is shared, or another user's")
    if found.st_mode & 0o077:
        os.chmod(folder, 0o700)


def sync(path: str, *, drive: bool = True) -> None:
    """Sync a file or folder. On macOS, `drive` also empties the drive's cache of all that was synced."""
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    if drive and (full := getattr(fcntl, "F_FULLFSYNC", None)):
        with suppress(OSError):  # some filesystems lack it
            fcntl.fcntl(descriptor, full)
    os.close(descriptor)


def install(data: bytes, folder: str) -> None:
    """Unpack the bundle into `folder` atomically. Of several concurrent installs, any one will do."""
    import io
    import shutil
    import tempfile
    import zipfile

    parent = os.path.dirname(folder)
    os.makedirs(parent, 0o700, exist_ok=True)
    draft = tempfile.mkdtemp(prefix=".install-", dir=parent)
    try:
        zipfile.ZipFile(io.BytesIO(data)).extractall(draft)
        for directory, _, names in os.walk(draft):
            for name in [*names, "."]:
                sync(os.path.join(directory, name), drive=False)
        sync(draft)
        os.rename(draft, folder)
    except OSError:
        if not os.path.isdir(folder):
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync(parent)
    sync(os.path.dirname(parent))


def main(marker: str, node_dir: str, digest: str, size: int) -> None:
    node_dir = os.path.abspath(os.path.join(os.path.expanduser("~"), os.path.expanduser(node_dir)))
    folder = os.path.join(node_dir, "helper", digest)
    try:
        make_private(node_dir)
        if not os.path.isdir(folder):
            say(marker, "send")
            install(sys.stdin.buffer.read(size), folder)
    except OSError as error:
        sys.exit(f"Cannot use the folder {node_dir}: {error}. Choose another with --node-dir.")
    sys.path.insert(0, folder)
    with open(os.path.join(folder, "runbus/node/bytecode.py"), "rb") as source:
        exec(source.read(), {"__name__": "__main__"})
    helper = importlib.import_module("runbus.node.helper")
    say(marker, "ready")
    helper.main(node_dir)
