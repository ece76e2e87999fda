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
from ..launch.attempts import record_of
from ..layout import LaunchFolder, Spool
from . import checks, given, pruning, saving
from .layout import Checkout
from .store_refs import set_store_refs


def handlers(fence: Fence) -> dict[str, Callable[[Any], object]]:
    served = {"SaveCheckout": _save, "RemoveCheckout": _remove, "FreeStore": _free}
    return {name: partial(serve, fence) for name, serve in served.items()}


def _checkout(fence: Fence, op: SaveCheckout) -> Checkout:
    is_contained = exists(_contained_folder(fence, op.agent))
    return Checkout(fence.home, op.repository, op.agent, is_contained)


def _contained_folder(fence: Fence, agent: str) -> str:
    return f"{fence.home}/{checkouts.contained_folder_of(check_name(agent, 'an agent'))}"


def _in_its_image(fence: Fence, agent: str, op: object, kind: Any) -> Any:
    from .contained import ask  # most helpers have no container

    return ask(fence, record_of(LaunchFolder(Spool.of(fence.home, agent))), op, kind)


def _was_begun(checkout: Checkout) -> bool:
    return exists(checkout.path) or exists(checkout.store.folder)


def _holds_work(checkout: Checkout) -> bool:
    """Tell whether there is a working tree, or the branch of one that someone else has deleted."""
    if checkout.exists():
        return True
    if exists(f"{saving.folder_of(checkout)}/removed") or not exists(checkout.store.folder):
        return False
    return bool(read_refs(checkout.store, checkout.branch))


def _save(fence: Fence, op: SaveCheckout) -> Optional[Work]:
    if not (checkout := _checkout(fence, op)).given:
        return save(checkout, op)
    return _in_its_image(fence, op.agent, op, Optional[Work]) if _was_begun(checkout) else None


def save(checkout: Checkout, op: SaveCheckout) -> Optional[Work]:
    if not _holds_work(checkout):
        return None
    with saving.locked(checkout):
        return saving.save(checkout, op)


def set_aside(checkout: Checkout, op: RemoveCheckout, check_fence: Callable[[], None]) -> bool:
    """Move a checkout out of use if it is still as it was saved, and return whether it may be deleted."""
    own = saving.folder_of(checkout)
    if _holds_work(checkout):
        with saving.locked(checkout):
            work = saving.save(checkout, op.save)
            if work.left_out or work.digest() != op.digest:
                return False
            check_fence()
            # One rename, so that a checkout that is half deleted is never saved over the whole one.
            _delete(f"{own}/removed")
            if checkout.exists():
                os.rename(checkout.path, f"{own}/removed")
            os.makedirs(f"{own}/removed", exist_ok=True)
            sync_paths(own, os.path.dirname(own))
    return True


def _remove_contained(fence: Fence, checkout: Checkout, op: RemoveCheckout) -> bool:
    folder = _contained_folder(fence, agent := op.save.agent)
    if _was_begun(checkout) and not _in_its_image(fence, agent, op, bool):
        return False
    fence.check()
    _delete(_removed(folder))
    with given.following:
        os.rename(folder, _removed(folder))
    sync_paths(os.path.dirname(folder))
    return True


def _removed(folder: str) -> str:
    return "{}/.{}.removed".format(*os.path.split(folder))


def _remove(fence: Fence, op: RemoveCheckout) -> bool:
    checkout = _checkout(fence, op.save)
    if checkout.given:
        if not _remove_contained(fence, checkout, op):
            return False
    elif set_aside(checkout, op, fence.check):
        _delete_from_store(checkout)
    else:
        return False
    _delete(_removed(_contained_folder(fence, op.save.agent)))
    pruning.prune_later(fence, checkout.node_store)
    return True


def _delete_from_store(checkout: Checkout) -> None:
    _delete(checkout.git_folder)
    if exists(checkout.store.folder):
        set_store_refs(checkout.store, {checkout.branch: None})
    _delete(checkout.unfinished)
    _delete(saving.folder_of(checkout))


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
