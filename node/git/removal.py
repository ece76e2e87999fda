"""Saves and removes checkouts, and frees stores. Every step is safe to cut short and repeat."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Optional

from ...rules.git.refs import read_refs
from ...rules.git.runner import Git, sync_paths
from ...rules.link import checkouts
from ...rules.link.landings import checked_ref
from ...rules.link.saves import FreeStore, RemoveCheckout, SaveCheckout, Work
from ...rules.names import check_name
from ...rules.work.commits import mail_ref
from ..disk import entries, exists, remove_folder
from ..fence import Fence
from . import checks, pruning, saving
from .layout import Checkout
from .store_refs import set_store_refs


def handlers(fence: Fence) -> dict[str, Callable[[Any], object]]:
    served = {"SaveCheckout": _save, "RemoveCheckout": _remove, "FreeStore": _free}
    return {name: partial(serve, fence) for name, serve in served.items()}


def _checkout(fence: Fence, op: SaveCheckout) -> Checkout:
    return Checkout(fence.home, op.repository, check_name(op.agent, "an agent"))


def _holds_work(checkout: Checkout) -> bool:
    """Tell whether there is a working tree, or the branch of one that someone else has deleted."""
    if checkout.exists():
        return True
    if exists(f"{saving.folder_of(checkout)}/removed") or not exists(checkout.store.folder):
        return False
    return bool(read_refs(checkout.store, checkout.branch))


def _save(fence: Fence, op: SaveCheckout) -> Optional[Work]:
    if not _holds_work(checkout := _checkout(fence, op)):
        return None
    with saving.locked(checkout):
        return saving.save(checkout, op)


def _remove(fence: Fence, op: RemoveCheckout) -> bool:
    checkout = _checkout(fence, op.save)
    own = saving.folder_of(checkout)
    if _holds_work(checkout):
        with saving.locked(checkout):
            work = saving.save(checkout, op.save)
            if work.left_out or work.digest() != op.digest:
                return False
            fence.check()
            # One rename, so that a checkout that is half deleted is never saved over the whole one.
            _delete(f"{own}/removed")
            if checkout.exists():
                os.rename(checkout.path, f"{own}/removed")
            os.makedirs(f"{own}/removed", exist_ok=True)
            sync_paths(own, os.path.dirname(own))
    _delete(checkout.git_folder)
    if exists(checkout.store.folder):
        set_store_refs(checkout.store, {checkout.branch: None})
    _delete(checkout.unfinished)
    _delete(own)
    pruning.prune_later(fence, checkout.store)
    return True


def _free(fence: Fence, op: FreeStore) -> bool:
    folder = f"{fence.home}/{checkouts.folder_of(op.repository)}"
    store = Git(f"{fence.home}/{checkouts.store_of(op.repository)}", foreign=True)
    _delete(removed := f"{folder}.removed")
    _delete(checks.folder_of(fence.home, check_name(op.run, "a run")))
    if not exists(store.folder):
        return True
    set_store_refs(
        store,
        dict.fromkeys(read_refs(store, checkouts.run_ref(op.run), mail_ref(op.run, ""), checked_ref(op.run))),
    )
    if (
        not op.last
        or entries(folder)
        or read_refs(store, checkouts.run_ref(""))
        or pruning.has_worktree(store)
    ):
        pruning.note_archival(store)
        pruning.prune_later(fence, store)
        return False
    fence.check()
    with pruning.using(store, []):
        os.rename(folder, removed)
    _delete(removed)
    return True


def _delete(path: str) -> None:
    """Remove a folder, even if a build tool has made parts of it read-only."""
    try:
        remove_folder(path)
    except PermissionError:
        for parent, folders, _ in os.walk(path):
            for folder in folders:
                if not os.path.islink(f"{parent}/{folder}"):
                    os.chmod(f"{parent}/{folder}", 0o700)
        remove_folder(path)
