"""A run's branches as an operator sees them: listed, packed for a clone, or compared."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from functools import partial

from ...actors.commits import on_git_thread
from ...rules.git.packs import Pack, make_pack
from ...rules.git.refs import read_refs
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.refusal import Refusal
from ...rules.work.attachments import in_units
from ...rules.work.code import (
    MAX_WANTED,
    RUN_BRANCH,
    Branch,
    Branches,
    WantedCommits,
    agent_ref,
    other_ref,
    saved_ref,
)
from ...store.db.sql import Row
from ...store.mail import blobs, commits
from ...store.roster import members
from ...store.runs import repositories, saves
from ..controller import Controller
from .saving import save_now

_ASK_SECONDS = 30
_RECENT = 256  # by which a clone finds what it shares with the branch
_DIFF_BYTES = 256 * 2**20
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


async def listing(controller: Controller, run: Row, agent: str | None, fresh: bool) -> Branches:
    """Return the branches of a run's agents, or of one. With `fresh`, live agents' work is saved first."""
    db = controller.db
    repositories.require(db, run)
    everyone = members.rows_of_run(db, run["id"])
    only = None if agent is None else members.find(db, agent, run["id"])["name"]
    asked = [row for row in everyone if fresh and only in (None, row["name"])]
    answers = await asyncio.gather(*(_refresh(controller, row) for row in asked))
    problems = {row["name"]: why for row, why in zip(asked, answers, strict=True)}
    refs = await on_git_thread(partial(read_refs, _git(controller, run), "refs/heads"))
    saved = {row["agent"]: row for row in saves.of_run(db, run["id"])}
    found = [
        Branch(
            name,
            known,
            refs.get(agent_ref(name)),
            refs.get(saved_ref(name)),
            refs.get(other_ref(name)),
            problems.get(name),
            saved[name]["under_way"] if name in saved else None,
            name in saved,
        )
        for name, known in _branch_names(everyone).items()
        if only in (None, name)
    ]
    repository = repositories.require(db, run)
    shown = [each for each in found if only or each.commit or each.saved or each.problem]
    head = repositories.head(repository)
    recent = await on_git_thread(partial(_git(controller, run), "rev-list", f"--max-count={_RECENT}", head))
    mailed = {} if only else await controller.read(lambda db: commits.mailed(db, run["id"]))
    return Branches(run["id"], run["name"], repository, head, shown, recent.split(), mailed)


async def _refresh(controller: Controller, member: Row) -> str | None:
    """Have an agent's work saved. Return why it was not, if so."""
    if member["kind"] != "launched":
        return None
    try:
        await asyncio.wait_for(save_now(controller, member["name"]), _ASK_SECONDS)
    except Refusal as refusal:
        return refusal.message
    except TimeoutError:
        return f"Its node had not sent it after {_ASK_SECONDS} s."
    row = saves.find(controller.db, member["name"])
    return saves.why_unsaved(controller.db, row) if row and row["write_off"] else None


def _branch_names(everyone: Sequence[Row]) -> dict[str, str]:
    """Name each agent's branch by its label. Of labels that match but for case, the newest holder has it."""
    newest = {row["label"].lower(): row["name"] for row in everyone if row["label"]}
    return {
        row["name"]: row["label"] if newest.get((row["label"] or "").lower()) == row["name"] else row["name"]
        for row in everyone
    }


async def pack(controller: Controller, run: Row, wanted: WantedCommits) -> Pack:
    """Pack commits of a run's repository. The caller removes the file."""
    repositories.require(controller.db, run)
    if not 0 < len(wanted.wants) <= MAX_WANTED or len(wanted.haves) > MAX_WANTED:
        raise Refusal("invalid", f"Give 1 to {MAX_WANTED:,} `wants`, and at most as many `haves`.")
    git = _git(controller, run)
    return await on_git_thread(partial(make_pack, git, wanted.wants, wanted.haves, _scratch(controller)))


async def diff(controller: Controller, run: Row, agent: str | None, committed: bool) -> str:
    """Write a patch to a file, which the caller removes, and return its path.

    It shows an agent's work since its merge base with the run's branch, or else that branch since its base.
    """
    repository, git = repositories.require(controller.db, run), _git(controller, run)
    head, folder = repositories.head(repository), _scratch(controller)
    refs = [RUN_BRANCH]
    if agent is not None:
        name = members.find(controller.db, agent, run["id"])["name"]
        refs = [agent_ref(name)] if committed else [saved_ref(name), agent_ref(name)]

    def write() -> str:
        tips = read_refs(git, *refs)
        tip = next((tips[ref] for ref in refs if ref in tips), head)
        start = repository.base if agent is None else git.run("merge-base", head, tip, ok=(0, 1)).text
        command = ("diff-tree", "-r", "-p", "-M", "--binary", "--no-ext-diff", "--no-textconv")
        os.makedirs(folder, 0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            try:
                git.run(
                    *command,
                    start or _EMPTY_TREE,
                    tip,
                    output=file.write,
                    seconds=LONG_SECONDS,
                    most_bytes=_DIFF_BYTES,
                )
            except BaseException:
                os.unlink(file.name)
                raise
        return file.name

    try:
        return await on_git_thread(write)
    except Refusal as refusal:
        if refusal.code != "too-large":
            raise
        cause = f"The patch has over {in_units(_DIFF_BYTES)}."
        raise Refusal("too-large", cause, "Use `runbus run pull`, and then git.") from None


def _git(controller: Controller, run: Row) -> Git:
    return Git(str(repositories.path_of(controller.db, run["id"])))


def _scratch(controller: Controller) -> str:
    return str(blobs.state_of(controller.db) / repositories.SCRATCH)
