"""A run's repository: its row, and where the controller keeps its copy and its copied files.

No git runs here. The files are made before the row, under a marker that says they may be removed without one.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.scratch import sweep
from ...rules.work.code import RUN_BRANCH, CopiedFile, Repository, no_repository
from ..db import audit, models
from ..db.disk import folder_of
from ..db.files import make_folder, private, sync
from ..db.sql import Row, Session, Statement, Transaction, slot, slots

FOLDER, SECRETS, SCRATCH = "code", "copied", "code-scratch"
BUNDLE = "repository.bundle"  # in an export or an archive

_ROW, _RUN = models.Repository, models.Run
_FIND = Statement(_ROW.select().where(_ROW.run == slot("run")))
_OPEN = Statement(_ROW.select(_ROW.run).join(_RUN, on=_RUN.id == _ROW.run).where(_RUN.state == "open"))
_ADD = Statement(
    _ROW.insert(**slots("run", "id", "name", "base", "check_command", "check_seconds", "setup", "copied"))
)


class Prepared(NamedTuple):
    """A repository that is on disk, and the id of the run that is to have it."""

    run: str
    repository: Repository


def path(state: Path, run: str) -> Path:
    """Return the bare repository of the run with this id."""
    return state / FOLDER / f"{run}.git"


def path_of(db: Session, run: str) -> Path:
    return path(Path(folder_of(db)), run)


def secrets_path(state: Path, run: str) -> Path:
    """Return the private file that holds a run's copied files until it closes. No backup takes it."""
    return state / SECRETS / f"{run}.json"


def exists(db: Session, run: str) -> bool:
    return db.row(_FIND, run=run) is not None


def find(db: Session, run: str) -> Repository | None:
    """Return the repository of the run with this id, if it has one."""
    if not (row := db.row(_FIND, run=run)):
        return None
    head = read_ref(path_of(db, run), RUN_BRANCH)
    commands = row["check_command"], row["check_seconds"], row["setup"]
    return Repository(row["id"], row["name"], row["base"], head, *commands, json.loads(row["copied"]))


def require(db: Session, run: Row) -> Repository:
    """Return the repository of a run, given its row, or refuse."""
    if not (found := find(db, run["id"])):
        raise no_repository(run["name"])
    return found


def head(repository: Repository) -> str:
    """Return the commit of the run's branch, or refuse if the controller's copy cannot be read."""
    if not repository.head:
        cause = "The controller cannot read its copy of this run's repository."
        raise Refusal("damaged", cause, f"Check the folder {FOLDER} in its state, or restore a backup.")
    return repository.head


def open_runs(db: Session) -> list[str]:
    """Return the ids of the open runs that have a repository."""
    return [row["run"] for row in db.rows(_OPEN)]


def read_ref(repository: Path, ref: str) -> str | None:
    """Return the commit of a ref in one of the controller's repositories, from git's own files."""
    with suppress(OSError):
        return (repository / ref).read_text().strip()
    with suppress(OSError), (repository / "packed-refs").open() as packed:
        return next((line[:40] for line in packed if line[41:-1] == ref), None)
    return None


def copied_paths(db: Session, run: str) -> list[str]:
    return json.loads(row["copied"]) if (row := db.row(_FIND, run=run)) else []


def copied_files(db: Session, run: str) -> list[CopiedFile]:
    """Return the content of a run's copied files. It is secret: keep it out of rows and logs."""
    if not ((found := find(db, run)) and found.copied):
        return []
    try:
        return msgspec.json.decode(secrets_path(Path(folder_of(db)), run).read_bytes(), type=list[CopiedFile])
    except (OSError, msgspec.DecodeError):
        cause = f"The controller no longer has this run's copied files: {', '.join(found.copied)}."
        remedy = f"No backup holds them. Supply them again with `runbus run copy {run}` in your clone."
        raise Refusal("secret-gone", cause, remedy) from None


def keep_copied(state: Path, run: str, files: list[CopiedFile]) -> None:
    """Write a run's copied files, privately and durably."""
    make_folder((target := secrets_path(state, run)).parent)
    with open(staged := target.with_suffix(".new"), "wb", opener=private) as file:
        file.write(msgspec.json.encode(files))
    sync(staged)
    os.replace(staged, target)
    sync(target.parent)


def add(tx: Transaction, caller: Caller, made: Prepared) -> None:
    run, it = made
    facts = {"id": it.id, "name": it.name, "base": it.base, "copied": json.dumps(it.copied)}
    tx.insert(_ADD, run=run, check_command=it.check, check_seconds=it.check_seconds, setup=it.setup, **facts)
    asked = {"base": it.base, "check": it.check, "setup": it.setup, "copied": it.copied}
    audit.record(tx, caller, "run.repository", run, json.dumps(asked))


def mark_new(state: Path, run: str) -> None:
    """Record that files are about to be made for a run that has no row yet."""
    make_folder(state / FOLDER)
    _marker(state, run).touch(0o600)
    sync(state / FOLDER)


def settle_new(db: Session, run: str) -> None:
    """Remove the marker, and with it the files if the run was not made after all."""
    state = Path(folder_of(db))
    if not exists(db, run):
        shutil.rmtree(path(state, run), ignore_errors=True)
        drop_copied(state, run)
    _marker(state, run).unlink(missing_ok=True)
    sync(state / FOLDER)


def drop_copied(state: Path, run: str) -> None:
    with suppress(OSError):  # the next start tries again
        secrets_path(state, run).unlink()


def tidy(db: Session) -> None:
    """Remove what a kill left: scratch files, and those of runs never made. Call it before serving."""
    state = Path(folder_of(db))
    shutil.rmtree(state / SCRATCH, ignore_errors=True)
    sweep(str(state))
    sweep()
    with suppress(OSError):
        for marker in state.glob(f"{FOLDER}/*.new"):
            settle_new(db, marker.stem)
        for file in set(state.glob(f"{SECRETS}/*")) - {secrets_path(state, run) for run in open_runs(db)}:
            file.unlink()


def _marker(state: Path, run: str) -> Path:
    return state / FOLDER / f"{run}.new"
