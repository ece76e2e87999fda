"""Making a checkout: a linked worktree of the node's store. Each step can be cut short and repeated.

Its git files are written here, since `git worktree add` would run the store's hooks and filters.
"""

import os
from contextlib import suppress
from typing import Optional

from ...rules.git.refs import resolve
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.link.checkouts import CheckoutPlan, restoring_refs, run_ref
from ...rules.refusal import Refusal
from ..disk import FileBatch, exists, make_folder, publish, read, remove, remove_folder, sync
from . import copied, given, spare
from .layout import OWN_RUN_REF, Checkout
from .store_refs import set_store_refs

# git never cleans up by itself, since a sandbox could not, and `git gc` drops no object.
_CONFIG = """\
[core]
	repositoryformatversion = 0
	bare = true
	precomposeUnicode = true
	ignoreCase = {}
[gc]
	auto = 0
	pruneExpire = never
[maintenance]
	auto = false
"""


def make(checkout: Checkout, run: str, plan: CheckoutPlan, env: dict[str, str]) -> Optional[str]:
    """Make the checkout, with `env` added to git's. Return a branch for saved work that no longer fits it."""
    store = checkout.store.with_env(**env)
    if checkout.given:
        given.borrow(store, checkout.given)
    _prepare_store(store.folder)
    head = _register(checkout, store, run, plan)
    saved, aside = plan.saved, None
    if saved and _commit(store, f"{saved}^") != head:
        aside = f"recovered/{saved[:12]}"
        set_store_refs(store, {f"refs/heads/{aside}": saved})
    remove_folder(checkout.unfinished)
    if not spare.take(checkout):
        os.mkdir(checkout.unfinished, 0o700)
    with Git(store.folder, checkout.unfinished, store.env, foreign=True).isolated(head) as isolated:
        git = isolated.with_env(GIT_INDEX_FILE=checkout.index)
        git("read-tree", "--reset", "-u", saved if saved and not aside else head, seconds=LONG_SECONDS)
        if saved and not aside:
            git("read-tree", "--reset", head, seconds=LONG_SECONDS)
    copied.ignore(store.folder, plan.copied)
    copied.copy_in(checkout.unfinished, plan.copied)
    publish(checkout.unfinished, f"{checkout.unfinished}/.git", _line(f"gitdir: {checkout.git_folder}"))
    if plan.branch or saved:
        set_store_refs(store, dict.fromkeys(restoring_refs(os.path.basename(checkout.path))))
    os.rename(checkout.unfinished, checkout.path)
    sync(os.path.dirname(checkout.path))
    return aside


def _prepare_store(store: str) -> None:
    """Fit a bare repository for checkouts, once. The config comes last, and shows that it is done."""
    if b"[gc]" in read(f"{store}/config"):
        return
    for name in ("info", "logs", "worktrees", "refs/remotes/runbus"):
        make_folder(f"{store}/{name}")
    # Deleting any ref takes a lock beside this file, as a rebase does. git follows the link, so the lock lies
    # where a sandbox may write, and the folder with the config and hooks need not be opened to it.
    with suppress(FileExistsError):
        os.symlink("logs/packed-refs", f"{store}/packed-refs")
    publish(store, f"{store}/refs/remotes/runbus/main", _line(f"ref: {OWN_RUN_REF}"))
    publish(store, f"{store}/config", _CONFIG.format(exists(f"{store}/CONFIG")).encode())


def _register(checkout: Checkout, store: Git, run: str, plan: CheckoutPlan) -> str:
    """Write the checkout's own git folder, and return its commit.

    If only the working tree was lost, the store still has its `HEAD`, which is newer than what was saved.
    """
    folder = checkout.git_folder
    head = _commit(store, checkout.head) if exists(folder) else None
    make_folder(folder)
    for name in set(os.listdir(folder)) - ({"HEAD", "logs"} if head else set()):
        path = f"{folder}/{name}"
        (remove_folder if os.path.isdir(path) and not os.path.islink(path) else remove)(path)
    files = {
        "commondir": "../..",
        "gitdir": f"{checkout.path}/.git",
        "locked": "runbus removes this checkout, once its work is saved.",
        OWN_RUN_REF: f"ref: {run_ref(run)}",
    }
    if not head:
        head = _commit(store, checkout.branch) or plan.branch or plan.head
        set_store_refs(store, {checkout.branch: head})
        files["HEAD"] = f"ref: {checkout.branch}"
    make_folder(os.path.dirname(f"{folder}/{OWN_RUN_REF}"))
    batch = FileBatch(folder)
    batch.put({f"{folder}/{name}": _line(text) for name, text in files.items()})
    batch.sync()
    return head


def _commit(store: Git, revision: str) -> Optional[str]:
    try:
        return resolve(store, revision)
    except Refusal as refusal:
        if refusal.code != "unknown-ref":
            raise
        return None


def _line(text: str) -> bytes:
    return os.fsencode(f"{text}\n")
