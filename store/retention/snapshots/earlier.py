"""The earlier snapshot, with which a new one shares unchanged files as hard links."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ....rules.refusal import Refusal
from ...db.files import make_folder
from .. import bundles
from ..bundles import Manifest, ManifestEntry


def manifest_of(folder: Path, name: str) -> Manifest | None:
    """Return the folder's manifest, if the folder is the snapshot with this name."""
    with suppress(OSError, Refusal):
        if not folder.is_symlink() and (manifest := bundles.read_manifest(folder)).snapshot == name:
            return manifest
    return None


class Earlier:
    """The first of `candidates`, as paths and names, that is still there and on the disk of `staging`.

    `files` is what it holds, `shared` what was linked, and `damaged` the paths that failed their hashes.
    """

    def __init__(self, candidates: Sequence[tuple[str, str]], staging: Path) -> None:
        self.files: dict[str, ManifestEntry] = {}
        self.shared: dict[str, ManifestEntry] = {}
        self.damaged: list[str] = []
        self._staging = staging
        for path, name in candidates:
            manifest = manifest_of(Path(path), name)
            if manifest and os.stat(path).st_dev == staging.stat().st_dev:
                self._folder, self.files = Path(path), manifest.files
                break

    def share(self, name: str) -> ManifestEntry | None:
        """Link a file into the new snapshot. Return None if it is absent or damaged, or cannot be linked."""
        if not self._is_intact(name):
            return None
        make_folder((self._staging / name).parent)
        try:
            os.link(self._folder / name, self._staging / name)
        except OSError:
            return None
        self.shared[name] = self.files[name]
        return self.files[name]

    def unshare(self, name: str) -> None:
        """Take a file out of the new snapshot again, if it was linked."""
        if self.shared.pop(name, None):
            (self._staging / name).unlink(missing_ok=True)

    def read(self, name: str) -> bytes | None:
        """Return a small file's content, or None if it is absent or damaged."""
        return (self._folder / name).read_bytes() if self._is_intact(name) else None

    def _is_intact(self, name: str) -> bool:
        if name not in self.files:
            return False
        path = self._folder / name
        with suppress(OSError):
            if path.is_file() and not path.is_symlink() and bundles.measure(path) == self.files[name]:
                return True
        self.damaged.append(str(path))
        return False
