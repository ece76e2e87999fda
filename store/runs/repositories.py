"""A run's repository: its row, and where the controller keeps its copy and its copied files. No git runs here."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from ...rules.refusal import Refusal
from ...rules.work.code import RUN_BRANCH, CopiedFile, Repository, no_repository
from ..db import models
from ..db.disk import folder_of
from ..db.sql import Row, Session, Statement, Transaction, slot, slots

FOLDER, SECRETS = "code", "copied"

_ROW, _RUN = models.Repository, models.Run
_FIND = Statement(_ROW.select().where(_ROW.run == slot("run")))
_OPEN = Statement(_ROW.select(_ROW.run).join(_RUN, on=_RUN.id == _ROW.run).where(_RUN.state == "open"))
_ADD = Statement(
    _ROW.insert(**slots("run", "id", "name", "base", "check_command", "check_seconds", "setup", "copied"))
)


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


def add(tx: Transaction, run: str, it: Repository) -> None:
    facts = {
        "id": it.id,
        "name": it.name,
        "base": it.base,
        "setup": it.setup,
        "copied": json.dumps(it.copied),
    }
    tx.insert(_ADD, run=run, check_command=it.check, check_seconds=it.check_seconds, **facts)
