"""Runs' repositories in exports, archives and backups. Each is a git bundle, which `git clone` opens."""

import shutil
from pathlib import Path

from ...rules.git.refs import set_refs
from ...rules.git.runner import LONG_SECONDS, Git, sync_paths
from ...rules.refusal import Refusal
from ...rules.retention import Bundle
from ..db import deletions, models
from ..db.disk import folder_of
from ..db.files import make_folder, private
from ..db.sql import Session, Statement, slot
from ..runs import repositories
from ..runs.repositories import BUNDLE
from . import bundles
from .bundles import ManifestEntry

_EVERY = Statement(models.Repository.select(models.Repository.run).order_by(models.Repository.run))
_ARCHIVED = Statement(
    models.Archive.select(models.Archive.run).where(
        models.Archive.run == slot("run"), models.Archive.step == "done"
    )
)


def export(db: Session, run: str, folder: Path, *, skip_damaged: bool) -> dict[str, ManifestEntry | None]:
    """Write the bundle of a run, if it has a repository. Return what `bundles.seal` takes."""
    if not repositories.exists(db, run):
        return {}
    return {BUNDLE: _write(repositories.path_of(db, run), folder / BUNDLE, skip_damaged)}


def every_run(db: Session) -> list[str]:
    """Return the ids of the runs that have a repository."""
    return [run for (run,) in db.rows(_EVERY)]


def damaged(repository: Path, why: Refusal) -> Refusal:
    cause = f"The repository {repository} is damaged. {why.message}"
    return Refusal("damaged", cause, "Mend it, or go without it with --skip-damaged.")


def back_up(db: Session, state: Path, folder: Path, *, skip_damaged: bool) -> dict[str, ManifestEntry | None]:
    return {
        _name(run): _write(repositories.path(state, run), folder / _name(run), skip_damaged)
        for run in every_run(db)
    }


def restore(backup: Bundle, state: Path) -> None:
    """Make each repository of a verified backup in a state folder."""
    for name in backup.files:
        if name == _name(run := Path(name).stem):
            shutil.rmtree(path := repositories.path(state, run), ignore_errors=True)  # of a killed restore
            make_folder(path.parent)
            git = Git.create(str(path))
            listed = git("bundle", "unbundle", str(Path(backup.path, name).absolute()), seconds=LONG_SECONDS)
            sync_paths(f"{git.objects}/pack")
            set_refs(git, {line[41:]: line[:40] for line in listed.split("\n") if line[41:] != "HEAD"})


def remove_archived(db: Session) -> None:
    """Delete the controller's copy of each repository whose archive is done, unless a snapshot runs."""
    if ((state := Path(folder_of(db))) / repositories.FOLDER).is_dir():
        with deletions.allowed(state) as allowed:
            held = [path.stem for path in (state / repositories.FOLDER).iterdir()] if allowed else []
            for run in held:
                if db.row(_ARCHIVED, run=run):
                    shutil.rmtree(repositories.path(state, run), ignore_errors=True)


def _name(run: str) -> str:
    return f"{repositories.FOLDER}/{run}.bundle"


def _write(repository: Path, target: Path, skip_damaged: bool) -> ManifestEntry | None:
    """Bundle every ref, and prove that the bundle alone gives back all that they reach."""
    make_folder(target.parent)
    partial, trial = (target.with_name(f".{target.name}.{kind}") for kind in ("partial", "trial"))
    try:
        git = Git(str(repository)).with_env(GIT_REF_PARANOIA="1")
        with open(partial, "wb", opener=private) as file:
            git.run(
                "bundle", "create", "-", "--all", output=file.write, seconds=LONG_SECONDS, most_bytes=2**50
            )
        _check(Git.create(str(trial)), partial)
    except Refusal as refusal:
        partial.unlink(missing_ok=True)
        if refusal.code != "git-failed":
            raise
        if skip_damaged:
            return None
        raise damaged(repository, refusal) from None
    finally:
        shutil.rmtree(trial, ignore_errors=True)
    bundles.place(partial, target)
    return bundles.measure(target)


def _check(empty: Git, bundle: Path) -> None:
    listed = empty("bundle", "unbundle", str(bundle.absolute()), seconds=LONG_SECONDS)
    tips = "".join(f"{line[:40]}\n" for line in listed.split("\n")).encode()
    empty("rev-list", "--objects", "--quiet", "--stdin", input=tips, seconds=LONG_SECONDS)
