"""The check of git by `runbus doctor`, on the controller or on a node."""

from ..link.checks import Check
from ..refusal import Refusal
from .runner import OLDEST, require_git


def check_git(oldest: tuple[int, int] = OLDEST) -> Check:
    try:
        return Check("git", "ok", f"version {require_git(oldest)}")
    except Refusal as refusal:
        return Check("git", "failed", refusal.message)
