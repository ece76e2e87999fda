"""Rebuilding, from a node's store, the repository of a run that was made after the hub's state."""

import shutil
from collections.abc import Awaitable, Callable
from functools import partial

from ...actors.commits import on_git_thread
from ...rules.authority import Caller
from ...rules.git.refs import is_hash, set_refs
from ...rules.git.runner import Git
from ...rules.link.adoption import HeldLaunch, Surveyed
from ...rules.refusal import Refusal
from ...rules.work.code import DEFAULT_CHECK_SECONDS, RUN_BRANCH, Repository
from ...store.adoption import agents
from ...store.db.sql import Session, Transaction
from ...store.mail import blobs
from ...store.roster import gaps
from ...store.runs import repositories, runs
from ..controller import Controller

# No node keeps a run's check, and without one anything would land.
_NO_CHECK = "echo 'The check was lost with the hub. An operator must set it again.'; exit 1"


def lost(db: Session, found: Surveyed) -> dict[str, list[HeldLaunch]]:
    """Return, for each run with a repository that the hub has never had, its agents on the node."""
    by_run: dict[str, list[HeldLaunch]] = {}
    for held in found.launches:
        run = held.record.run_id
        if is_hash(held.head or "") and is_hash(held.record.repository or "") and agents.is_new_run(db, run):
            by_run.setdefault(run, []).append(held)
    return by_run


async def rebuild(
    controller: Controller,
    caller: Caller,
    node: str,
    launches: list[HeldLaunch],
    fetch: Callable[[str, str, str], Awaitable[bool]],
) -> bool:
    """Open the run of these agents with the node's branch, and return whether any of them could supply it.

    `fetch` takes a run, an agent and a commit. What a fault leaves is removed by a repeat, or the next start.
    """
    record, head, state = launches[0].record, launches[0].head or "", blobs.state_of(controller.db)
    run = record.run_id

    def create() -> Git:
        repositories.mark_new(state, run)
        shutil.rmtree(repositories.path(state, run), ignore_errors=True)
        return Git.create(str(repositories.path(state, run)))

    def add(tx: Transaction) -> None:
        agents.open_run(tx, caller, node, record)
        name = runs.by_id(tx, run)["name"]
        it = Repository(record.repository or "", name, head, head, _NO_CHECK, DEFAULT_CHECK_SECONDS, None, [])
        repositories.add(tx, caller, repositories.Prepared(run, it))
        text = (
            f"The check, set-up command and copied files of {name} are lost. Its landings fail until "
            f"`runbus run set {name} --check COMMAND`, or `--check ''` for none."
        )
        gaps.note(tx, node, run, f"check {run}", text)

    git = await on_git_thread(create)
    for held in launches:
        if await fetch(run, held.record.agent, head):
            await on_git_thread(partial(set_refs, git, {RUN_BRANCH: head}))
            outcome = await controller.write(lambda tx: tx.attempt(add))
            if isinstance(outcome, Exception) and not isinstance(outcome, Refusal):
                raise outcome  # a refusal comes again for each of its agents, and is listed there
            break
    await controller.read(partial(repositories.settle_new, run=run))
    return repositories.exists(controller.db, run)
