"""The commits that the helper gives to an agent in a container, which cannot see the node's store.

They lie in a bare repository that the container can only read. The agent's own store borrows its objects and
links to its refs, so the helper writes nothing where the agent can, and runs no git there.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress

from ...rules.git.packs import combine_packs, revisions
from ...rules.git.refs import held, read_refs
from ...rules.git.runner import LONG_SECONDS, Git, sync_paths
from ...rules.link.checkouts import CONTAINED, contained_folder_of, run_ref
from ..disk import entries, exists, make_folder, publish
from .store_refs import set_store_refs

_REFS = "refs/runbus"
_KINDS = ("runs", "mail")

# Held while a run's branch is passed on, so that an older commit never replaces a newer.
following = threading.Lock()


def of(home: str, agent: str) -> Git:
    return Git(f"{home}/{contained_folder_of(agent)}/given")


def create(given: Git) -> Git:
    for kind in _KINDS:
        make_folder(f"{given.folder}/{_REFS}/{kind}")
    return Git.create(given.folder)


def borrow(store: Git, given: Git) -> None:
    """Make an agent's own store. This runs in its container."""
    Git.create(store.folder)
    publish(store.folder, f"{store.folder}/objects/info/alternates", os.fsencode(f"{given.objects}\n"))
    make_folder(refs := f"{store.folder}/{_REFS}")
    for kind in _KINDS:
        with suppress(FileExistsError):
            os.symlink(f"{given.folder}/{_REFS}/{kind}", f"{refs}/{kind}")
    sync_paths(refs)


def copy(store: Git, given: Git, commits: Iterable[str]) -> None:
    """Copy commits and their history out of the node's store, durably, and nothing else of it."""
    wanted = set(commits)
    if lacking := sorted(wanted.difference(held(given, wanted))):
        known = held(store, read_refs(given, _REFS).values())
        command = ("pack-objects", "--revs", "--delta-base-offset", "-q", f"{given.objects}/pack/pack")
        store(*command, input=revisions(lacking, known), seconds=LONG_SECONDS)
        sync_paths(f"{given.objects}/pack")
        combine_packs(given)


def begin(store: Git, given: Git, run: str, commits: Iterable[str]) -> None:
    """Give what a checkout is made from. From now on, `follow` passes on the run's branch."""
    copy(store, create(given), commits)
    with following:
        _pass_on(store, given, run_ref(run))


def follow(home: str, store: Git, moved: Iterable[str]) -> None:
    """Pass on the runs' branches among the store's `moved` refs, to the containers that have them."""
    for ref in (each for each in moved if each.startswith(run_ref(""))):
        with following:
            for agent in entries(f"{home}/{CONTAINED}", missing_ok=True):
                if exists(f"{(given := of(home, agent)).folder}/{ref}"):
                    _pass_on(store, given, ref)


def _pass_on(store: Git, given: Git, ref: str) -> None:
    refs = read_refs(store, ref)
    copy(store, given, refs.values())
    set_store_refs(given, refs)
