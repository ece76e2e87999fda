"""Supplies an agent's node with what its checkout is made from, and keeps `runbus/main` current there.

This runs beside the spool's exchange, so neither mail nor a stop waits for a repository to travel.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from loguru import logger

from ..rules.backoff import Backoff
from ..rules.link.checkouts import CheckoutPlan, restoring_refs, run_ref, store_of
from ..rules.link.commits import Store
from ..rules.link.launches import LaunchRecord, PlanCheckout
from ..rules.refusal import Refusal
from ..rules.work.code import RUN_BRANCH, agent_ref, no_repository, saved_ref
from ..store.agents import launches
from ..store.db import topics
from ..store.db.sql import Row, Transaction
from ..store.runs import repositories
from .base import Actor, ActorMessage, LoopTasks, Reply
from .commits import GiveCommits
from .context import ActorContext
from .link import Link

_PLAN_SECONDS = 180  # longer than the node's own limits, since this one drops the link


@dataclass(frozen=True)
class UpdateBranch(ActorMessage[None]):
    """Return once `runbus/main` is current in this run's checkouts on the node."""

    run: str


@dataclass
class _Branch:
    """Where a node has a run's branch. `turn` keeps its updates in order."""

    commit: str | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Branches:
    """The run branches in one node's stores. For the event loop only."""

    def __init__(self, context: ActorContext) -> None:
        self._context = context
        self._given = WeakKeyDictionary[Link, dict[str, _Branch]]()

    async def update(self, link: Link, run: str, repository: str, also: dict[str, str] | None = None) -> None:
        """Give the node the run's branch, unless this link has. With `also`, give it anyway, with those."""
        branch = self._given.setdefault(link, {}).setdefault(run, _Branch())
        async with branch.turn:
            head = repositories.read_ref(repositories.path(self._context.state, run), RUN_BRANCH)
            if not head:
                raise _unreadable()
            if head != branch.commit or also is not None:
                branch.commit = None
                job = GiveCommits(run, Store(store_of(repository)), {run_ref(run): head, **(also or {})})
                await self._context.commits.give(link, job)
                branch.commit = head


class CheckoutDriver:
    """Serves an agent's checkout, if it has one, once for each link and attempt."""

    def __init__(self, actor: Actor, context: ActorContext, tasks: LoopTasks, branches: Branches) -> None:
        self._actor, self._context, self._tasks, self._branches = actor, context, tasks, branches
        self._serving: tuple[Link, int] | None = None
        self._work: Reply[None] | None = None

    def follow(self, link: Link, launch: Row) -> None:
        if launch["state"] == "stopping":
            self.end()
        elif self._serving != (link, launch["attempt"]):
            self.end()
            self._serving, record = (link, launch["attempt"]), launches.record_of(launch)
            if record.repository:
                attempt = launch["attempt"] if launch["state"] in ("starting", "unknown") else None
                self._work = self._tasks.run(self._serve(link, record, record.repository, attempt))
                self._actor.spawn(_settled(self._work))

    def end(self) -> None:
        if self._work:
            self._tasks.cancel(self._work)
        self._work = None

    async def _serve(self, link: Link, record: LaunchRecord, repository: str, attempt: int | None) -> None:
        """Plan an attempt that is starting, and then follow the run's branch. On the event loop."""
        backoff, update = Backoff(0.5), partial(self._branches.update, link, record.run_id, repository)
        with self._context.signals.watch(topics.BRANCHES) as moved:
            while True:
                moved.clear()
                try:
                    if attempt:
                        await self._plan(link, record, repository, attempt)
                        attempt = None
                    await update()
                except Refusal as refusal:
                    if refusal.code == "link-lost":
                        return
                    if not backoff.pause:
                        logger.warning("The checkout of {} is behind: {!r}", record.agent, refusal.message)
                    await asyncio.sleep(backoff.next())
                else:
                    backoff.reset()
                    await moved.wait()

    async def _plan(self, link: Link, record: LaunchRecord, repository: str, attempt: int) -> None:
        """Give the node an attempt's plan, or else the reason why there is none."""
        update = partial(self._branches.update, link, record.run_id, repository)
        try:
            plan = await self._context.write(partial(_plan_of, record, attempt))
            await update()
            if await link.call(PlanCheckout(record, plan), _PLAN_SECONDS):
                return
            earlier = zip(restoring_refs(record.agent), (plan.branch, plan.saved), strict=True)
            await update({ref: commit for ref, commit in earlier if commit})
            if not await link.call(PlanCheckout(record, plan), _PLAN_SECONDS):
                raise Refusal("node-error", "The node lost the repository that it was just given.")
        except Refusal as refusal:
            if refusal.code in ("link-lost", "unavailable"):
                raise
            await link.call(
                PlanCheckout(record, CheckoutPlan(attempt, problem=refusal.message)), _PLAN_SECONDS
            )


def _plan_of(record: LaunchRecord, attempt: int, tx: Transaction) -> CheckoutPlan:
    run = record.run_id
    if not (found := repositories.find(tx, run)):
        raise no_repository(record.run)
    if not found.head:
        raise _unreadable()
    path = repositories.path_of(tx, run)
    branch, saved = (repositories.read_ref(path, ref(record.agent)) for ref in (agent_ref, saved_ref))
    copied = repositories.copied_files(tx, run)
    return CheckoutPlan(attempt, found.head, branch, saved, copied, found.setup, found.check_seconds)


def _unreadable() -> Refusal:
    return Refusal("disk-error", "The controller cannot read the run's branch.", "Run `runbus doctor`.")


async def _settled(work: Reply[None]) -> None:
    """Await work, so that an error other than its cancellation ends the actor."""
    with suppress(Refusal):
        await work
