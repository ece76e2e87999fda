"""What Codex needs in a checkout: the folders that git writes, and the trust given to its repository."""

import os
from collections.abc import Mapping
from typing import Any, Optional

from ...git.layout import Checkout
from .server_flags import overrides


def git_roots(checkout: Optional[Checkout]) -> list[str]:
    """Return what a sandbox must let git write. The store's config and hooks are not among it."""
    if not checkout:
        return []
    return [*(f"{checkout.store.folder}/{name}" for name in ("objects", "refs", "logs")), checkout.git_folder]


def inherited_trust(checkout: Optional[Checkout], config: Mapping[str, Any]) -> list[str]:
    """Return flags that trust a checkout, if the user has trusted its repository on this node.

    Codex passes trust on to a worktree by itself, but not with a remote terminal.
    """
    if not checkout:
        return []
    projects: dict[str, dict[str, Any]] = config.get("projects") or {}
    own = os.path.realpath(checkout.path)
    levels = {os.path.realpath(path): each.get("trust_level") for path, each in projects.items()}
    given = {level for path, level in levels.items() if os.path.dirname(own) in (path, os.path.dirname(path))}
    if own in levels or given - {None} != {"trusted"}:
        return []
    return overrides({"projects": {path: {"trust_level": "trusted"} for path in (checkout.path, own)}})
