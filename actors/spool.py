"""One launched agent's side of the link: start it, exchange its mail, stop it.

The store says what should be, and a round brings the node in line with it. Every step is safe to
repeat, so after a lost link or a crash the next round simply begins again. All of this runs on the
node actor's thread.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from loguru import logger

from ..rules.authority import Caller
from ..rules.link.outbox import from_item
from ..rules.link.wire import (
    BATCH,
    ITEM_ID,
    Advance,
    AgentRequest,
    AgentResponse,
    DeliveryReport,
    Exchange,
    Exchanged,
    ProcessState,
    Refill,
    Start,
    Verdict,
)
from ..rules.refusal import Refusal
from ..rules.states import FINAL
from ..store.agents import exchanges, grants, launches, refills
from ..store.agents.exchanges import Offer
from ..store.db import topics
from ..store.db.sql import Row, Transaction
from ..store.roster import members
from ..store.sending.admission import Published
from .base import Actor, ActorMessage, LoopTasks, Reply
from .context import DEADLINE, LONGEST_PAUSE, ActorContext
from .greeting import behind
from .link import Link
from .run import Publish

_MOST_OPEN_REQUESTS = 64
_GATHER_SECONDS = 0.06
_MOST_REPEATS = 32
_GRANT_CHECK_SECONDS = 5
# A refill leaps past every stamp that a lost reply may have left in another copy of the spool.
_REFILL_LEAP = 2**20
_LONGEST_LEAP = 2**40


@dataclass(frozen=True)
class SpoolChanged(ActorMessage[None]):
    """Something changed for this agent. With `retry`, an outbox that waits may now move."""

    agent: str
    retry: bool = False


@dataclass(frozen=True)
class Diverged(ActorMessage[None]):
    """This hub turned out to be behind the node, which is to get nothing more."""

    refusal: Refusal


class SpoolDriver:
    def __init__(self, actor: Actor, context: ActorContext, tasks: LoopTasks, agent: str, run: str) -> None:
        self.agent = agent
        self.link: Link | None = None
        self.env: dict[str, str] = {}  # a launch's secrets, until the node has them
        self.local_env: dict[str, str] | None = None
        self.final = False
        self._actor, self._context, self._tasks, self._run = actor, context, tasks, run
        self._due = self._busy = self._troubled = self._sealed = self._retry = False
        self._watches_grant = False
        self._stop: tuple[Link, Reply[ProcessState]] | None = None  # asked of the node, and not yet recorded
        self._waiting: Refusal | None = None
        self._verdicts: list[Verdict] = []
        self._receipts: list[DeliveryReport] = []
        self._answers: list[AgentResponse] = []
        self._open_requests = 0
        self._on_relief = partial(actor.address.tell, SpoolChanged(agent, retry=True))
        context.signals.listen(topics.mailbox(agent), self._on_mail)
        context.signals.listen(topics.grant(agent), self._on_relief)

    def release(self) -> None:
        self._context.signals.forget(topics.mailbox(self.agent), self._on_mail)
        self._context.signals.forget(topics.grant(self.agent), self._on_relief)
        self._context.signals.forget(topics.CAPACITY, self._on_relief)

    def wake(self, *, retry: bool = False) -> None:
        self._due = True
        self._retry |= retry
        if not self._busy:
            self._actor.spawn(self._tend())

    def _on_mail(self) -> None:
        """On the store's thread, after a commit. While `_due` is set, a turn that will see it is to come."""
        if not self._due:
            self._actor.address.tell(SpoolChanged(self.agent))

    async def _tend(self) -> None:
        self._busy = True
        pause = 0.25
        while self._due and not self.final and (link := self.link):
            try:
                await self._round(link)
            except Refusal as refusal:
                if refusal.code != "link-lost":
                    await self._note_trouble(refusal)
                    pause = min(pause * 2, LONGEST_PAUSE)
                    await self._tasks.sleep(pause)
                    self._due = self._retry = True
        self._busy = False
        if self.final:
            self._actor.address.tell(SpoolChanged(self.agent))  # so that the node actor lets go of this spool

    async def _note_trouble(self, refusal: Refusal) -> None:
        """One spool's trouble is shown on its agent, and holds up no other."""
        if not self._troubled:
            logger.warning("The spool of {} is in trouble: {!r}", self.agent, refusal.message)
        self._troubled = True

        def show(tx: Transaction) -> None:
            if refusal.code == "no-spool":  # nothing more is heard of its processes
                members.move(tx, self._run, self.agent, "unknown")
            members.explain(tx, self._run, self.agent, refusal.message)

        with suppress(Refusal):
            await self._context.write(show)

    async def _round(self, link: Link) -> None:
        """Exchange until neither side has anything left to say."""
        self._due = False
        launch, offer = await self._turn(lambda tx: None)
        more, last, repeats, refilled = True, None, 0, False
        while not self.final:
            if launch["state"] == "stopping":
                if self._stop and self._stop[0] is link:
                    if self._stop[1].done():
                        await self._seal(self._stop[1])
                        more = True
                elif not self._sealed:
                    await self._begin_stop(link, launch, offer.clock)
            elif launch["started"] < launch["attempt"]:
                await self._start(link, launch, offer.clock)
                more = True
            if not (more or offer):
                return
            try:
                reply = await self._exchange(link, launch, offer)
            except Refusal as refusal:
                if refusal.code == "diverged":
                    self.link = None
                    self._actor.address.tell(
                        Diverged(behind(launch["node"], launch["instance"], refusal.message))
                    )
                    return
                if self._stop and refusal.code != "link-lost":
                    # The stop may have yet to make the spool, and no trouble may keep it from being recorded.
                    await self._seal(self._stop[1])
                    more = True
                    launch, offer = await self._turn(lambda tx: None)
                    continue
                if refusal.code != "spool-behind" or refilled:
                    raise
                await self._refill(link, launch, offer)
                more = refilled = True
                launch, offer = await self._turn(lambda tx: None)
                continue
            # Each turn is a commit, so a node that is stuck must not be asked as fast as it can answer.
            pending = reply.holds or reply.receipts or reply.outbox or reply.more
            said = replace(reply, stamp=0)
            last, repeats = said, repeats + 1 if pending and said == last and not self._waiting else 0
            if repeats > _MOST_REPEATS:
                raise Refusal(
                    "bad-node", "The node repeats itself, with no progress.", "Run `runbus doctor`."
                )
            if offer.store and not (offer.more or reply.outbox or reply.requests or reply.more):
                await self._gather()
            # From here on, a wake is either seen by this turn or starts another exchange.
            more = reply.more or self._due or bool(reply.outbox or reply.receipts or self._answers)
            self._due = False
            launch, offer = await self._turn(self._settlement(launch, offer, reply))
            self._receipts = reply.receipts  # acknowledged only now that they are committed

    async def _gather(self) -> None:
        """Under load, let mail collect: a full exchange costs both ends little more than a thin one."""
        if self._context.is_crowded(self._run):
            await self._tasks.sleep(_GATHER_SECONDS)

    async def _turn(self, settle: Callable[[Transaction], None]) -> tuple[Row, Offer]:
        """One commit records the last reply and claims the next offer."""

        def turn(tx: Transaction) -> tuple[Row, Offer]:
            settle(tx)
            launch = launches.find(tx, self.agent)
            return launch, exchanges.offer(tx, launch)

        launch, offer = await self._context.write(turn)
        self.final = launch["state"] in FINAL
        return launch, offer

    async def _refill(self, link: Link, launch: Row, refused: Offer) -> None:
        logger.warning("The spool of {} has gone back in time, and is being refilled", self.agent)
        self._sealed, self._retry = False, True
        unsent = [message.delivery or 0 for message in refused.store]
        await self._context.write(lambda tx: refills.begin(tx, self.agent, unsent))
        after = 0
        while mail := await self._context.write(partial(refills.page, launch=launch, after=after)):
            await self._tasks.run(link.call(Refill(self.agent, mail), DEADLINE))
            after = mail[-1].message.delivery or 0
        await self._tasks.run(link.call(Refill(self.agent, [], launch["stamp"] + _REFILL_LEAP), DEADLINE))

    async def _start(self, link: Link, launch: Row, clock: int) -> None:
        await self._tasks.run(link.call(Advance(clock), DEADLINE))
        start = Start(launches.record_of(launch), launch["attempt"], self.env, self.local_env)
        process = await self._tasks.run(link.call(start, DEADLINE))
        self.env, self.local_env = {}, None
        if process.exit_code is not None:
            # It ran and has ended already. An exchange reports that, after its last sends.
            process = ProcessState(process.attempt, "starting")
        await self._context.write(lambda tx: launches.observe(tx, self.agent, process))

    async def _begin_stop(self, link: Link, launch: Row, clock: int) -> None:
        """Ask for the stop without waiting for it: the agent uses its tool while its processes end."""
        await self._tasks.run(link.call(Advance(clock), DEADLINE))
        stop = self._tasks.run(link.call(launches.stop_of(launch), DEADLINE))
        self._stop = link, stop
        stop.add_done_callback(lambda _: self._actor.address.tell(SpoolChanged(self.agent)))

    async def _seal(self, stop: Reply[ProcessState]) -> None:
        self._stop = None
        process = await stop
        await self._context.write(lambda tx: launches.observe(tx, self.agent, process))
        self._sealed = True

    async def _exchange(self, link: Link, launch: Row, offer: Offer) -> Exchanged:
        held = self._waiting.message if self._waiting and not self._retry else None
        answers, self._answers = self._answers[:BATCH], self._answers[BATCH:]
        exchange = Exchange(
            self.agent,
            store=offer.store,
            ask=[*offer.ask],
            cancel=[*offer.cancel],
            acknowledge=self._receipts,
            verdicts=self._verdicts,
            answers=answers,
            waiting=held,
            wake=[*offer.wake],
            paused=bool(launch["paused"]),
            clock=offer.clock,
            stamp=launch["stamp"],
            witnesses=offer.witnesses,
        )
        self._retry, self._receipts, self._verdicts = False, [], []
        reply = await self._tasks.run(link.call(exchange, DEADLINE))
        _check(exchange, reply)
        for request in reply.requests:
            self._actor.spawn(self._answer(request))
        if held is None:
            await self._publish(reply)
        return reply

    async def _publish(self, reply: Exchanged) -> None:
        published = Published([])
        if reply.outbox:
            items = [(item, from_item(self.agent, self._run, item)) for item in reply.outbox]
            run = await self._context.run_address(self._run)
            published = await run.ask(Publish(self.agent, items, reply.stamp))
        was_full, is_full = (each and each.code == "capacity" for each in (self._waiting, published.waiting))
        self._verdicts, self._waiting = published.verdicts, published.waiting
        if is_full and not was_full:
            self._context.signals.listen(topics.CAPACITY, self._on_relief)
            self._retry = True  # room may have been made between the verdict and the listening
        elif was_full and not is_full:
            self._context.signals.forget(topics.CAPACITY, self._on_relief)
        if self._waits_for_grant() and not self._watches_grant:
            self._actor.spawn(self._watch_grant())

    def _waits_for_grant(self) -> bool:
        return bool(self._waiting and self._waiting.code == "grant-expired" and not self.final)

    async def _watch_grant(self) -> None:
        """Look at an expired grant now and then. The clock may go back, and no commit says so."""
        self._watches_grant = True
        while self._waits_for_grant():
            await self._tasks.sleep(_GRANT_CHECK_SECONDS)
            with suppress(Refusal):
                if not await self._context.write(lambda tx: grants.lapse(members.find(tx, self.agent))):
                    self.wake(retry=True)
        self._watches_grant = False

    async def _answer(self, request: AgentRequest) -> None:
        if self._open_requests < _MOST_OPEN_REQUESTS:
            self._open_requests += 1
            caller = Caller(self.agent, "launched", run=self._run)
            answer = await self._tasks.run(self._context.answerer(caller, request))
            self._open_requests -= 1
        else:
            busy = Refusal("overloaded", "This agent has too many requests open.", "Try again shortly.")
            answer = AgentResponse(request.id, 503, busy.document())
        self._answers.append(answer)
        self.wake()

    def _settlement(self, launch: Row, offer: Offer, reply: Exchanged) -> Callable[[Transaction], None]:
        agent, run, process = self.agent, self._run, reply.process
        if process.attempt < launch["started"]:
            process = ProcessState(
                launch["started"], "unknown", detail="Its node's folder is older than its start."
            )
        waiting = self._waiting.message if self._waiting else None
        recovered = self._troubled and not self._stop  # the trouble may be that the stop fails
        self._troubled &= not recovered
        drained = not reply.outbox
        may_finish = self._sealed and drained and not (waiting or reply.receipts or reply.more)
        known = (launch["state"], launch["detail"], launch["presence"], launch["origin"])
        heard = (process.state, process.detail, process.presence, process.origin or launch["origin"])
        changed = launch["state"] != "stopping" and heard != known

        def settle(tx: Transaction) -> None:
            exchanges.settle(tx, run, agent, offer, reply.holds, reply.receipts)
            if offer or reply.receipts:  # so that a turn with nothing to record stays free of a sync
                refills.note_stamp(tx, agent, reply.stamp)
            if waiting != launch["waiting"]:
                launches.set_waiting(tx, agent, waiting)
            if recovered and launch["state"] == "stopping":
                members.explain(tx, run, agent, None)
            if may_finish:
                exchanges.finish_stop(tx, run, agent)
            elif changed and (drained or process.state != "exited"):
                launches.observe(tx, agent, process)

        return settle


def _check(exchange: Exchange, reply: Exchanged) -> None:
    """What a node says is untrusted."""
    asked = sorted([*(message.id for message in exchange.store), *exchange.ask, *exchange.cancel])
    if (
        sorted(held.message for held in reply.holds) != asked
        or any(
            held.message in exchange.cancel and held.state in ("absent", "node-stored")
            for held in reply.holds
        )
        or not 0 <= reply.stamp < min(exchange.stamp + _LONGEST_LEAP, 2**62)
        or max(len(reply.receipts), len(reply.outbox), len(reply.requests)) > BATCH
        or not all(
            re.fullmatch(f"{ITEM_ID} [0-9a-f]{{64}}", f"{item.id} {item.digest}") for item in reply.outbox
        )
    ):
        raise Refusal("bad-node", "The node's reply does not fit the exchange.", "Run `runbus doctor`.")
