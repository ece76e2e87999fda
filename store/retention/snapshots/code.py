"""Runs' repositories in a snapshot. Each is a bare repository: the earlier snapshot's packs, and one more."""

import shutil
from pathlib import Path

from ....rules.git.packs import make_pack, take_pack
from ....rules.git.refs import read_refs
from ....rules.git.runner import Git
from ....rules.refusal import Refusal
from ....rules.retention import Bundle
from ....rules.work.code import RUN_BRANCH
from ...db.files import make_folder
from ...runs import repositories
from .. import bundles
from ..bundles import ManifestEntry
from ..repositories import damaged
from .earlier import Earlier

_REFS, _PACKS = "packed-refs", "objects/pack"
_ANY_SIZE = 2**50
_DAMAGE = ("git-failed", "unknown-ref", "damaged-pack", "incomplete-pack")


def copy(
    state: Path, staging: Path, run: str, head: str | None, earlier: Earlier, *, skip_damaged: bool
) -> dict[str, ManifestEntry | None]:
    """Copy a repository with its branch at `head`, checking each new object. Return what `seal` takes."""
    source, name = repositories.path(state, run), str(repositories.path(Path(), run))
    try:
        if not head:
            raise Refusal("unknown-ref", "Its branch cannot be read.")
        _copy(Git(str(source)).with_env(GIT_REF_PARANOIA="1"), staging, name, head, earlier)
    except Refusal as refusal:
        if refusal.code not in _DAMAGE:
            raise
        if not skip_damaged:
            raise damaged(source, refusal) from None
        shutil.rmtree(staging / name, ignore_errors=True)
        return {name: None}
    return {}


def _copy(source: Git, staging: Path, name: str, head: str, earlier: Earlier) -> None:
    refs, target = read_refs(source) | {RUN_BRANCH: head}, staging / name
    make_folder(target.parent)
    git, haves = Git.create(str(target)), _share_packs(name, earlier)
    if tips := sorted({*refs.values()} - haves):
        pack = make_pack(source, tips, haves, str(staging.parent), _ANY_SIZE)
        take_pack(git, pack.path, tips, most_bytes=_ANY_SIZE)
        pack.remove()
    bundles.write(target / _REFS, (f"{commit} {ref}\n".encode() for ref, commit in sorted(refs.items())))
    # A manifest lists no empty folder, and git needs `refs/`.
    bundles.write(target / RUN_BRANCH, [f"{head}\n".encode()])
    shutil.rmtree(target / "objects/info")


def _share_packs(name: str, earlier: Earlier) -> set[str]:
    """Link all of the earlier snapshot's packs, or none. Return the commits whose history they hold."""
    packs = [each for each in earlier.files if each.startswith(f"{name}/{_PACKS}/")]
    if (refs := earlier.read(f"{name}/{_REFS}")) and all(map(earlier.share, packs)):
        return {line[:40] for line in refs.decode().splitlines()}
    for each in packs:
        earlier.unshare(each)
    return set()


def restore(snapshot: Bundle, state: Path, run: str) -> None:
    """Make a run's repository in a state folder, unless the verified snapshot left it out."""
    name = str(repositories.path(Path(), run))
    wanted = (f"{name}/{_PACKS}/", f"{name}/{_REFS}", f"{name}/{RUN_BRANCH}")
    if files := [each for each in snapshot.files if each.startswith(wanted)]:
        shutil.rmtree(state / name, ignore_errors=True)  # of a killed restore
        make_folder((state / name).parent)
        Git.create(str(state / name))
        for each in files:
            bundles.add(state, each, Path(snapshot.path, each))
