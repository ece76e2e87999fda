"""Saves agents' checkouts on the controller, and removes those of stopped agents.

The store says which saves are due, and each step can be repeated, so a save that a crash or a lost link cut
short is simply made again. A checkout is removed only if the node still finds in it what the refs here hold.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from loguru import logger

from ...actors.commits import FetchCommits, on_git_thread
from ...actors.context import DEADLINE
from ...actors.node import CallNode
from ...rules.backoff import Backoff
from ...rules.git.refs import check_hash
from ...rules.git.runner import LONG_SECONDS, Git
from ...rules.link.saves import MAX_OTHERS, FreeStore, RemoveCheckout, SaveCheckout, Work
from ...rules.link.wire import Op
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from ...rules.work.code import RUN_BRANCH
from ...store.db import topics
from ...store.db.sql import Row, Transaction
from ...store.retention import repositories as retained
from ...store.runs import blockers, overlaps, repositories, runs, saves
from ..controller import Controller
from . import saved_refs

R = TypeVar("R")

_AT_ONCE = 4  # saves on one node
_ANSWER_SECONDS = 6 * LONG_SECONDS  # the node's own limits come first, since this one drops the link
_LONGEST_PAUSE_SECONDS = 600
_NO_LINK = ("link-lost", "node-down", "unavailable")


async def save_now(controller: Controller, agent: str) -> None:
    """Save an agent's checkout, if it has one. Refuse with `unsaved` unless all its work is now here."""
    if why := await try_saving(controller, agent):
        raise Refusal("unsaved", why)


async def save_run(controller: Controller, run: str) -> list[str]:
    """Save all of a run's checkouts. Return a sentence for each whose work is not all here."""
    agents = [row["agent"] for row in saves.present(controller.db, run) if not row["write_off"]]
    return [*filter(None, await asyncio.gather(*(try_saving(controller, agent) for agent in agents)))]


async def try_saving(
    controller: Controller, agent: str, *, again: bool = True, seconds: float = DEADLINE
) -> str | None:
    """Wait for a save, and return what it left out. Without `again`, one that is due or just made will do."""

    def ask(tx: Transaction) -> Row | None:
        saves.ask(tx, agent)
        return saves.find(tx, agent)

    def is_over() -> bool:
        now = saves.find(controller.db, agent)
        return not now or now["tried"] >= wanted or now["node_state"] not in ("connected", "connecting")

    row = saves.find(controller.db, agent)
    if row and again and _may_save(row):
        row = await controller.write(ask)
    if not row or not _may_save(row):
        return None
    wanted = row["asked"]
    await controller.signals.until(is_over, seconds, topics.SAVES, topics.AGENTS)
    row = saves.find(controller.db, agent)
    is_behind = row and (row["trouble"] or row["tried"] < wanted)
    return saves.why_unsaved(controller.db, row) if row and is_behind else None


async def require_removed(controller: Controller, run: str) -> None:
    """Refuse while a closed run has a checkout that is neither saved and removed, nor written off."""
    await save_run(controller, run)
    kept = saves.blocking(controller.db, saves.present(controller.db, run))
    blockers.refuse("unsaved", "Nothing was archived, since these checkouts are still on their nodes:", kept)


async def free_stores(controller: Controller, run: str) -> None:
    """Have a run's nodes forget it, and remove their stores if no other run uses them."""
    if repository := repositories.find(controller.db, run):
        for node, last in saves.stores_of(controller.db, run, repository.id).items():
            try:
                await _ask(controller, node, FreeStore(repository.id, run, last))
            except Refusal as refusal:
                if refusal.code == "link-lost":  # a repeat of the archival will free it
                    raise
                logger.warning("The store of {} stays on {}: {!r}", repository.name, node, refusal.message)


async def remove_archived(controller: Controller) -> None:
    """Delete the controller's copies of archived runs. After a crash, this is done at the next start."""
    await controller.read(retained.remove_archived)


async def save_checkouts(controller: Controller) -> None:
    """Make each save as it falls due, one at a time for each agent, until cancelled."""
    busy: set[str] = set()
    turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))

    async def serve(row: Row) -> None:
        await _keep_saving(controller, row["agent"], turns[row["node"]])
        busy.remove(row["agent"])
        changed.set()

    await remove_archived(controller)
    with controller.signals.watch(topics.AGENTS, topics.SAVES) as changed:
        async with asyncio.TaskGroup() as group:
            group.create_task(_follow_branches(controller))
            while True:
                changed.clear()
                for row in saves.behind(controller.db):
                    if row["agent"] not in busy and _is_due(row):
                        busy.add(row["agent"])
                        group.create_task(serve(row))
                await changed.wait()


def _may_save(row: Row) -> bool:
    """Tell whether there is a checkout. One that was written off is left alone once its run has closed."""
    return not row["removed"] and (not row["write_off"] or row["run_state"] == "open")


def _is_due(row: Row) -> bool:
    is_wanted = row["asked"] > row["tried"] or (row["retry"] and not row["write_off"])
    return is_wanted and row["node_state"] == "connected" and _may_save(row)


async def _keep_saving(controller: Controller, agent: str, turn: asyncio.Semaphore) -> None:
    """Save a checkout until no save is due. A failure is followed by a pause, which a new request ends."""
    backoff = Backoff(1, _LONGEST_PAUSE_SECONDS)
    while (row := saves.find(controller.db, agent)) and _is_due(row):
        try:
            async with turn:
                await _save(controller, row)
            continue
        except Refusal as refusal:
            trouble = None if refusal.code in _NO_LINK else refusal.message
        except Exception as error:
            logger.exception("The checkout of {} could not be saved", agent)
            trouble = f"The controller failed with {type(error).__name__}. Please report this as a bug."
        if trouble:
            with suppress(Refusal):
                await controller.write(
                    partial(saves.record_try, agent=agent, asked=row["asked"], trouble=trouble, retry=True)
                )
        pause = backoff.next() if trouble else 1
        await controller.signals.until(
            partial(_was_asked, controller, row), pause, topics.SAVES, topics.AGENTS
        )
        if controller.signals.closed:
            await asyncio.sleep(pause)


def _was_asked(controller: Controller, row: Row) -> bool:
    now = saves.find(controller.db, row["agent"])
    return not now or now["asked"] > row["asked"]


async def _save(controller: Controller, row: Row) -> None:
    agent, run, node = row["agent"], row["run"], row["node"]
    repository = repositories.require(controller.db, runs.by_id(controller.db, run))
    is_final = row["state"] == "stopped" and not row["write_off"]
    op = SaveCheckout(repository.id, run, agent, repository.copied, is_final)
    work = await _ask(controller, node, op)
    if work and work.digest() != row["digest"]:
        await _take(controller, row, work)
    if work and (work.digest(), repository.head) != (row["digest"], row["onto"]):
        await _compare(controller, run, agent, work)
    left_out = work and work.left_out and f"Left out: {printable(work.left_out)}"
    if is_final and not left_out:
        if not await _ask(controller, node, RemoveCheckout(op, work.digest() if work else None)):
            raise Refusal("busy", "Its checkout is still changing.", "End whatever writes to it.")
        await controller.write(partial(saves.record_removal, agent=agent))
    else:
        await controller.write(
            lambda tx: saves.record_try(tx, agent, row["asked"], left_out or None, retry=False)
        )


async def _take(controller: Controller, row: Row, work: Work) -> None:
    """Have the run's repository durably hold the work, under the agent's refs."""
    agent, run = row["agent"], row["run"]
    if len(work.others) > MAX_OTHERS:
        raise Refusal("bad-node", "The node named too many commits.")
    for commit in (work.head, work.saved or work.head, work.rebased or work.head, *work.others):
        check_hash(commit)
    if row["digest"]:  # or after a crash, the old digest would vouch for refs that have moved
        await controller.write(lambda tx: saves.forget_digest(tx, agent))
    node = await controller.node(row["node"])
    for commit in await _on_copy(controller, run, lambda git: saved_refs.lacking(git, agent, work)):
        await node.ask(FetchCommits(run, agent, commit, None))
    await _on_copy(controller, run, lambda git: saved_refs.move(git, agent, work))


async def _compare(controller: Controller, run: str, agent: str, work: Work) -> None:
    """Record an agent's changed files and its overlaps, and last the digest that spares doing so again."""
    onto = repositories.require(controller.db, runs.by_id(controller.db, run)).head or ""

    def record(tx: Transaction) -> None:
        for other, files in found.items():
            overlaps.tell(tx, run, agent, other, files)
        saves.record_saved(tx, agent, work.digest(), work.under_way)

    await _refresh(controller, run, agent, onto)
    found = await controller.read(lambda db: overlaps.find(db, run, agent))
    # The other's changes may have landed since its last save.
    if stale := [other for other in found if (it := saves.find(controller.db, other)) and it["onto"] != onto]:
        await asyncio.gather(*(_refresh(controller, run, other, onto) for other in stale))
        found = await controller.read(lambda db: overlaps.find(db, run, agent))
    await controller.write(record)


async def _refresh(controller: Controller, run: str, agent: str, onto: str) -> None:
    """Record an agent's unlanded files, unless a save has meanwhile moved its refs, and so will."""
    git = Git(str(repositories.path_of(controller.db, run)))
    top = saved_refs.top_of(git, agent)
    files = await on_git_thread(partial(saved_refs.unlanded_files, git, top, onto)) if top else []
    if top == saved_refs.top_of(git, agent):
        await controller.write(lambda tx: saves.record_changes(tx, agent, onto, files))


async def _follow_branches(controller: Controller) -> None:
    """Take what has landed off each agent's changed files, whoever landed it."""
    with controller.signals.watch(topics.BRANCHES) as moved:
        while True:
            moved.clear()
            for run in repositories.open_runs(controller.db):
                head = repositories.read_ref(repositories.path_of(controller.db, run), RUN_BRANCH)
                for row in saves.of_run(controller.db, run):
                    if head and row["changed"] and row["onto"] != head:
                        with suppress(Refusal):  # its next save says why
                            await _refresh(controller, run, row["agent"], head)
            await moved.wait()


async def _on_copy(controller: Controller, run: str, work: Callable[[Git], R]) -> R:
    return await on_git_thread(partial(work, Git(str(repositories.path_of(controller.db, run)))))


async def _ask(controller: Controller, node: str, op: Op[R]) -> R:
    return await (await controller.node(node)).ask(CallNode(op, _ANSWER_SECONDS))
