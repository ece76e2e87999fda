"""Takes each open landing through its steps. The store holds each step, so a restart goes on from there.

    waiting --merge--> checking --pass--> moving --the branch moves--> landed

Only the first open landing of a run merges, and nothing else moves the branch. `moving` can be neither
cancelled nor given up, since the branch may have moved already.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

from loguru import logger

from ...actors.base import ActorMessage
from ...actors.checkouts import UpdateBranch
from ...actors.commits import FetchCommits, GiveCommits, on_git_thread
from ...actors.context import DEADLINE
from ...actors.node import CallNode
from ...actors.signals import set_within
from ...rules.backoff import Backoff
from ...rules.git.runner import Git
from ...rules.link.checkouts import store_of
from ...rules.link.commits import Store
from ...rules.link.landings import CheckJob, EndCheck, RunCheck, checked_ref
from ...rules.names import known_as
from ...rules.refusal import Refusal
from ...rules.text.phrases import counted
from ...rules.work.code import kept_ref
from ...rules.work.landings import Landing
from ...store.agents import launches
from ...store.db import topics
from ...store.db.sql import Row, Transaction
from ...store.roster import members
from ...store.runs import landings, repositories, runs
from ..controller import Controller
from . import merging

R = TypeVar("R")

# A landing whose machine is silent this long gives way, if another waits behind it.
PATIENCE_SECONDS = 60
# With none behind it, this is all that it gets beyond its check's own limit.
_SPARE_SECONDS = 3600
_CHECK_POLL_SECONDS = 20
_UPDATE_SECONDS = 5
_RETRY_SECONDS = 5
_PASSING = ("link-lost", "node-down", "unavailable", "overloaded")


async def wait(controller: Controller, id: int, seconds: float, *, until_check: bool = False) -> Landing:
    """Return a landing once it has ended or time is up, or with `until_check` once it is to be checked."""

    def look() -> bool:
        row = landings.get(controller.db, id)
        return bool(row["ended"]) or (until_check and row["state"] == "checking")

    await controller.signals.until(look, seconds, topics.LANDINGS, topics.AGENTS)
    row = landings.get(controller.db, id)
    if row["kind"] == "launched" and row["state"] in ("landed", "conflict", "check-failed"):
        with suppress(Refusal, TimeoutError):  # the next step is to use runbus/main, so it must be current
            async with asyncio.timeout(_UPDATE_SECONDS):
                await _ask_node(controller, row, UpdateBranch(row["run"]))
    return landings.view(row)


def note_present(controller: Controller, id: int) -> None:
    """Tell the queue that an asker who runs its own check is still there."""
    controller.signals.publish([_presence(id)])


async def run_landings(controller: Controller) -> None:
    """Keep a task for each open landing, until cancelled."""
    tasks: dict[int, asyncio.Task[None]] = {}
    try:
        while True:
            # A stop cancels landings by a trigger, which publishes no topic of theirs.
            with controller.signals.watch(topics.LANDINGS, *[topics.AGENTS] * bool(tasks)) as changed:
                was_idle, wanted = not tasks, {row["id"] for row in landings.every_open(controller.db)}
                for id in tasks.keys() - wanted:
                    tasks.pop(id).cancel()
                for id in wanted - tasks.keys():
                    tasks[id] = asyncio.create_task(_Lander(controller, id).run())
                if not (was_idle and tasks):
                    await changed.wait()
    finally:
        for task in tasks.values():
            task.cancel()


async def send_landing_notices(controller: Controller) -> None:
    """Send each notice of a landing's outcome when it falls due, until cancelled."""
    while True:
        with controller.signals.watch(topics.LANDINGS) as changed:
            due = landings.next_notice(controller.db)
            left = datetime.fromisoformat(due["notice_due"]).timestamp() - time.time() if due else None
            if due and not 0 < (left or 0) <= landings.NOTICE_SECONDS:  # or the clock has gone back
                await controller.write(lambda tx, id=due["id"]: landings.send_notice(tx, id))
            else:
                await set_within(changed, left)


class _Lander:
    """Does what one landing needs next, until it has ended."""

    def __init__(self, controller: Controller, id: int) -> None:
        self._controller, self._db, self._id = controller, controller.db, id
        self._asked = landings.get(self._db, id)
        self._run: str = self._asked["run"]
        self._repository = repositories.require(self._db, runs.by_id(self._db, self._run))
        self._path = repositories.path_of(self._db, self._run)
        self._git = Git(str(self._path))

    async def run(self) -> None:
        steps = {"waiting": self._merge, "checking": self._check, "moving": self._move}
        while not (row := landings.get(self._db, self._id))["ended"]:
            try:
                try:
                    await steps[row["state"]](row)
                except Exception as error:
                    if row["state"] == "moving":
                        raise
                    await self._controller.write(partial(self._fail, _explain(error)))
            except Exception as error:
                logger.warning("A landing must try again: {!r}", error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _fail(self, why: str, tx: Transaction) -> None:
        if landings.get(tx, self._id)["state"] != "moving":
            landings.end(tx, self._id, "failed", why)

    async def _merge(self, row: Row) -> None:
        tip, asker = row["tip"], row["asker"]
        if row["kind"] == "launched":  # before its turn, so that it holds nobody up
            fetch = FetchCommits(self._run, asker, tip, kept_ref(tip))
            await self._insist(lambda: _ask_node(self._controller, row, fetch))
        while not await self._controller.signals.until(self._has_turn, 600, topics.LANDINGS, topics.AGENTS):
            await asyncio.sleep(_RETRY_SECONDS * self._controller.signals.closed)
        label = None if row["kind"] == "operator" else members.find(self._db, asker, self._run)["label"]
        message = f"Land the work of {known_as(asker, label)}"
        merge = await on_git_thread(partial(merging.merge, self._git, tip, message))
        to_check = self._repository.check and not row["unchecked"]

        def record(tx: Transaction) -> None:
            state = "waiting" if merge.commit in (None, merge.onto) else "checking" if to_check else "moving"
            landings.step(tx, self._id, state, merge.onto, merge.commit)
            if merge.commit is None:
                why = f"Conflicts are in {counted(merge.conflicts, 'file')}."
                landings.end(tx, self._id, "conflict", why, files=merge.files)
            elif merge.commit == merge.onto:
                landings.end(tx, self._id, "contained")

        await self._controller.write(record)

    async def _check(self, row: Row) -> None:
        # A check that a reboot or a restart of its agent cuts short begins again.
        seconds = 2 * self._repository.check_seconds + _SPARE_SECONDS
        try:
            async with asyncio.timeout(seconds):
                await (self._check_on_node if row["kind"] == "launched" else self._await_verdict)(row)
        except TimeoutError:
            raise Refusal("timeout", f"Its check gave no verdict in {seconds:,} s.") from None

    async def _check_on_node(self, row: Row) -> None:
        it, ask = self._repository, partial(_ask_node, self._controller, row)
        assert it.check
        copied = repositories.copied_files(self._db, self._run)
        job = CheckJob(self._id, row["merged"], it.check, it.check_seconds, it.setup, copied)
        give = GiveCommits(self._run, Store(store_of(it.id)), {checked_ref(self._run): job.commit})
        poll = CallNode(
            RunCheck(row["asker"], it.id, job, _CHECK_POLL_SECONDS), _CHECK_POLL_SECONDS + DEADLINE
        )
        try:
            await self._insist(lambda: ask(give))
            while not (verdict := await self._insist(lambda: ask(poll))):
                await asyncio.sleep(0.1)  # a node could answer at once every time
        except asyncio.CancelledError:
            if landings.get(self._db, self._id)["ended"]:
                with suppress(Refusal):  # else its time limit ends it, or the node's next check
                    await ask(CallNode(EndCheck(row["asker"], self._id)))
            raise
        if verdict.commit != job.commit:
            raise Refusal("bad-node", "Its node gave a verdict on another commit.")
        await self._controller.write(partial(landings.judge, id=self._id, verdict=verdict))

    async def _await_verdict(self, row: Row) -> None:
        """Wait for an asker that runs the check on its own machine."""
        signals = self._controller.signals
        with signals.watch(_presence(self._id)) as present:
            while not await signals.until(self._has_verdict, PATIENCE_SECONDS, topics.LANDINGS):
                if not present.is_set() and self._holds_others_up() and not signals.closed:
                    cause = f"Its asker, who runs its check, was silent for {PATIENCE_SECONDS} s."
                    raise Refusal("timeout", cause, "It gave way to the next landing.")
                present.clear()
                await asyncio.sleep(_RETRY_SECONDS * signals.closed)

    async def _move(self, row: Row) -> None:
        if await on_git_thread(partial(merging.move, self._git, row["onto"], row["merged"])):
            await self._controller.write(lambda tx: landings.end(tx, self._id, "landed"))
        else:
            why = "The run's branch was moved from outside while it was checked."
            await self._controller.write(lambda tx: landings.end(tx, self._id, "failed", why))

    async def _insist(self, request: Callable[[], Awaitable[R]]) -> R:
        """Repeat a request while the node cannot be reached, until patience runs out."""
        backoff, since = Backoff(0.1), None
        while True:
            with self._controller.signals.watch(topics.AGENTS, topics.LANDINGS) as changed:
                try:
                    return await request()
                except Refusal as refusal:
                    if refusal.code not in _PASSING:
                        raise
                    since = since or time.monotonic()
                    silent = time.monotonic() - since
                    if silent > (PATIENCE_SECONDS if self._holds_others_up() else _SPARE_SECONDS):
                        cause = f"Its node could not be reached for {silent:.0f} s."
                        raise Refusal(refusal.code, cause, refusal.message) from None
                await set_within(changed, min(backoff.next(), _RETRY_SECONDS))

    def _has_turn(self) -> bool:
        return [row["id"] for row in landings.queue(self._db, self._run)][:1] == [self._id]

    def _holds_others_up(self) -> bool:
        return self._has_turn() and len(landings.queue(self._db, self._run)) > 1

    def _has_verdict(self) -> bool:
        return landings.get(self._db, self._id)["state"] != "checking"


async def _ask_node(controller: Controller, landing: Row, message: ActorMessage[R]) -> R:
    return await (await controller.node(launches.find(controller.db, landing["asker"])["node"])).ask(message)


def _presence(id: int) -> str:
    return f"landing:{id}"


def _explain(error: Exception) -> str:
    if isinstance(error, Refusal):
        return error.message
    logger.opt(exception=error).error("A landing failed")
    return "The controller met a fault of its own. Its controller.log has the details."
