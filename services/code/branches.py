"""A run's branches as an operator sees them: listed, or packed for a clone."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from ...actors.commits import on_git_thread
from ...rules.git.packs import Pack, make_pack
from ...rules.git.refs import read_refs
from ...rules.git.runner import Git
from ...rules.refusal import Refusal
from ...rules.work.code import (
    MAX_WANTED,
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


async def listing(controller: Controller, run: Row, agent: str | None, fresh: bool) -> Branches:
    """Return the branches of a run's agents, or of one. With `fresh`, live agents' work is saved first."""
    db = controller.db
    repositories.require(db, run)
    everyone = members.rows_of_run(db, run["id"])
    only = None if agent is None else members.find(db, agent, run["id"])["name"]
    asked = [row for row in everyone if fresh and only in (None, row["name"])]
    answers = await asyncio.gather(*(_refresh(controller, row) for row in asked))
    problems = {row["name"]: why for row, why in zip(asked, answers, strict=True)}
    found = [each for each in await of_agents(controller, run, problems) if only in (None, each.agent)]
    repository = repositories.require(db, run)
    shown = [each for each in found if only or each.commit or each.saved or each.problem]
    head = repositories.head(repository)
    recent = await on_git_thread(partial(git_of(controller, run), "rev-list", f"--max-count={_RECENT}", head))
    mailed = {} if only else await controller.read(lambda db: commits.mailed(db, run["id"]))
    return Branches(run["id"], run["name"], repository, head, shown, recent.split(), mailed)


async def of_agents(
    controller: Controller, run: Row, problems: Mapping[str, str | None] | None = None
) -> list[Branch]:
    """Return a branch for each of a run's agents, as last saved."""
    refs = await on_git_thread(partial(read_refs, git_of(controller, run), "refs/heads"))
    saved = {row["agent"]: row for row in saves.of_run(controller.db, run["id"])}
    return [
        Branch(
            name,
            known,
            refs.get(agent_ref(name)),
            refs.get(saved_ref(name)),
            refs.get(other_ref(name)),
            problems.get(name) if problems else None,
            saved[name]["under_way"] if name in saved else None,
            name in saved,
        )
        for name, known in _branch_names(members.rows_of_run(controller.db, run["id"])).items()
    ]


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
    git = git_of(controller, run)
    return await on_git_thread(partial(make_pack, git, wanted.wants, wanted.haves, scratch(controller)))


def git_of(controller: Controller, run: Row) -> Git:
    return Git(str(repositories.path_of(controller.db, run["id"])))


def scratch(controller: Controller) -> str:
    return str(blobs.state_of(controller.db) / repositories.SCRATCH)
