"""Removes the schedule's older snapshots, and nothing that the hub did not write."""

from collections.abc import Sequence
from pathlib import Path

from loguru import logger

from ....rules.scratch import scratch_folder
from ...db.files import sync
from ...db.sql import Row
from .. import bundles
from .earlier import manifest_of


def remove_old(rows: Sequence[Row], keep: int) -> list[str]:
    """Remove all but the newest `keep` of these snapshots. Return the names that the hub can forget.

    The newest that left nothing out stays too, since it may hold the only copy of what is damaged.
    """
    found = [(row, manifest_of(Path(row["path"]), row["name"])) for row in rows]
    present = [(row, manifest) for row, manifest in found if manifest]
    kept = {row["name"] for row, _ in present[:keep]}
    kept.update([row["name"] for row, manifest in present if not manifest.left_out][:1])
    for row, manifest in present:
        if row["name"] not in kept:
            with bundles.explained(folder := Path(row["path"])):
                _remove(folder, {*manifest.files, bundles.MANIFEST})
    return [row["name"] for row in rows if row["name"] not in kept]


def _remove(folder: Path, written: set[str]) -> None:
    held = {str(each.relative_to(folder)) for each in folder.rglob("*") if not each.is_dir()}
    if held - written:
        logger.warning("The old snapshot {} stays, since files were added to it", folder)
        return
    # Moved first, so that a crash leaves no part of it under a snapshot's name.
    with scratch_folder(str(folder.parent)) as scratch:
        folder.rename(Path(scratch, "old"))
        sync(folder.parent)
