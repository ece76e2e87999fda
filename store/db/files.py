"""Private, durable files and folders on the controller."""

import os
from pathlib import Path

from ...rules.platform.system import sync_files
from ...rules.refusal import Refusal


def private(path: str, flags: int) -> int:
    """Open a file for its owner alone: an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_files(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Make the folder and any missing parents, each private and synced to disk."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        sync(path.parent)


def newer_format(path: Path) -> Refusal:
    return Refusal("newer-format", f"{path} was written by a newer runbus.", "Upgrade runbus.")
