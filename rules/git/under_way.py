"""Tells whether a working tree is in the middle of a rebase, a merge or the like."""

import os
from typing import Optional

from ..work.code import UnderWay

REBASE_FOLDERS = ("rebase-merge", "rebase-apply")

_SIGNS: dict[str, UnderWay] = {
    **{f"{folder}/orig-head": "rebase" for folder in REBASE_FOLDERS},
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def under_way(git_folder: str) -> Optional[UnderWay]:
    """Return the git command that is half done, given a working tree's own git folder."""
    return next((what for name, what in _SIGNS.items() if os.path.isfile(f"{git_folder}/{name}")), None)
