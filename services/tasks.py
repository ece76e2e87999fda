"""Tasks, beyond the store: the code that a claim brings with it, and the notices and wakes that fall due."""

import time
from dataclasses import replace
from datetime import datetime

from ..actors.checkouts import UpdateBranch
from ..actors.commits import GiveCommits, on_git_thread
from ..actors.signals import set_within
from ..rules.authority import Caller
from ..rules.git.refs import set_refs
from ..rules.git.runner import Git
from ..rules.link.commits import Workspace
from ..rules.refusal import Refusal
from ..rules.work.clones import RUN_BRANCH_HERE
from ..rules.work.code import RUN_BRANCH, kept_ref
from ..rules.work.tasks import Claim, Task, task_ref
from ..store.agents import launches, offers
from ..store.db import topics
from ..store.db.results import Once
from ..store.db.sql import Transaction
from ..store.runs import claims, repositories, runs, tasks
from .code import saved_refs
from .code.saving import try_saving
from .controller import Controller

_SAVE_SECONDS = 8  # a launched agent waits 20 s for its answer


async def claim(controller: Controller, caller: Caller, run: str, task: str | None, once: Once) -> Claim:
    """Claim a task, and return once a launched agent's checkout has the code that it builds on."""

    def take(tx: Transaction) -> Claim:
        won = once(Task, lambda tx: claims.claim(tx, caller, run, task))(tx)
        claims.check_owner(tx, caller, tasks.get(tx, won.number))  # a repeat may come after its end
        return Claim(**vars(won), has_repository=claims.has_repository(tx, run))

    won = await controller.write(take)
    if not won.has_repository:
        return won
    try:
        if won.former not in (None, caller.name):
            won = await _with_saved_work(controller, caller, won)
        if caller.kind == "launched":
            await _give_code(controller, caller.name, won)
    except Refusal as refusal:
        if refusal.code == "not-owner":
            raise
        cause = f"Task {won.id} is yours, but its code has not reached you. {refusal.message}"
        is_passing = refusal.code in ("link-lost", "node-down", "unavailable", "overloaded", "storage")
        raise Refusal(
            "unavailable" if is_passing else refusal.code, cause, f"Claim {won.id} again."
        ) from None
    return won


async def wait_until_ready(
    controller: Controller, caller: Caller, run: str, task: str | None, seconds: float
) -> Task | None:
    """Return the task that a claim would get, as soon as there is one. It claims nothing."""
    db = controller.db
    row = await controller.signals.until(
        lambda: claims.claimable(db, caller, run, task), seconds, topics.TASKS, topics.AGENTS
    )
    return tasks.view(db, row) if row else None


async def offer_tasks(controller: Controller) -> None:
    """Wake agents for ready tasks, and tell makers of lost owners, until cancelled."""
    db = controller.db
    with controller.signals.watch(topics.TASKS, topics.AGENTS) as changed:
        while True:
            changed.clear()
            if tasks.untold(db):
                await controller.write(tasks.tell_losses)
            elif offers.has_steps(db):
                await controller.write(offers.review)
            else:
                due = offers.next_due(db)
                left = datetime.fromisoformat(due).timestamp() - time.time() if due else None
                await set_within(changed, left and max(left, 0.01))


async def _with_saved_work(controller: Controller, caller: Caller, won: Claim) -> Claim:
    """Keep the former owner's unlanded work, if the controller has any, and name it in the claim."""
    former, git = won.former or "", Git(str(repositories.path_of(controller.db, won.run_id)))
    unsaved = await try_saving(controller, former, seconds=_SAVE_SECONDS)

    def keep() -> str | None:
        top = saved_refs.top_of(git, former)
        if not (top and saved_refs.unlanded_files(git, top, RUN_BRANCH)):
            return None
        set_refs(git, {kept_ref(top): top})
        return top

    if saved := await on_git_thread(keep):
        await controller.write(lambda tx: claims.note_saved(tx, caller, won.number, saved))
    return replace(won, saved=saved, unsaved=unsaved)


async def _give_code(controller: Controller, agent: str, won: Claim) -> None:
    launch = launches.find(controller.db, agent)
    node = await controller.node(launch["node"])
    refs = {task_ref(won): won.saved} if won.saved else {}
    if launches.record_of(launch).repository:
        await node.ask(UpdateBranch(won.run_id))
    else:  # it works in a folder that its launch named
        run = runs.by_id(controller.db, won.run_id)
        refs[RUN_BRANCH_HERE] = repositories.head(repositories.require(controller.db, run))
    if refs:
        await node.ask(GiveCommits(won.run_id, Workspace(agent), refs))
