"""The driver of one spool's exchange: it performs the steps that `ExchangeMachine` names.

It runs on the node actor's thread, except where a docstring says otherwise.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from loguru import logger

from ..rules.authority import Caller
from ..rules.backoff import Backoff
from ..rules.link.launches import Park, Start, Stop
from ..rules.link.outbox import from_item
from ..rules.link.wire import AgentRequest, AgentResponse, Ahead, Item, Op, ProcessState, Refill
from ..rules.refusal import Refusal
from ..rules.work.attachments import MISSING
from ..store.agents import exchanges, grants, launches, parking, refills, reports
from ..store.agents.arrivals import NONE, Arrivals
from ..store.db import topics
from ..store.db.sql import Row, Transaction
from ..store.roster import members
from ..store.runs import prices, saves
from ..store.sending.admission import Published
from .attachments import Incoming, Items, Outgoing
from .base import Actor, ActorMessage, LoopTasks, Reply
from .checkouts import Branches, CheckoutDriver
from .context import DEADLINE, ActorContext
from .exchange import ExchangeMachine
from .greeting import behind
from .link import Link
from .run import Publish

R = TypeVar("R")
_Claim = tuple[Row, exchanges.Offer]

_MOST_OPEN_REQUESTS = 64
_ENGINE_SECONDS = 5 * DEADLINE  # a scheduler that is slow to answer must not cost the node its link
_GATHER_SECONDS = 0.06
_GRANT_CHECK_SECONDS = 5
_REFILL_LEAP = 2**20  # past every stamp that a lost reply may have left in another copy of the spool


@dataclass(frozen=True)
class SpoolChanged(ActorMessage[None]):
    """Something changed for this agent. With `retry`, an outbox that waits may now move."""

    agent: str
    retry: bool = False


@dataclass(frozen=True)
class Diverged(ActorMessage[None]):
    """Drop the link and dial no more: this hub's state is older than the node's."""

    refusal: Refusal


class SpoolDriver:
    """Runs one spool's rounds. `link` is the node's current link; a round keeps the one it began on."""

    _round_link: Link
    _stop: Reply[ProcessState]

    def __init__(
        self, actor: Actor, context: ActorContext, tasks: LoopTasks, agent: str, run: str, branches: Branches
    ) -> None:
        self.machine = ExchangeMachine()
        self.link: Link | None = None
        self._env: dict[str, str] = {}
        self._local_env: dict[str, str] | None = None
        self._actor, self._context, self._tasks, self._agent, self._run = actor, context, tasks, agent, run
        self._watches_grant = False
        self._open_requests = 0
        self._publishes_ahead = False
        self._heard_on: Link | None = None
        self._standing: tuple[Link, Reply[_Claim]] | None = None
        self._caller = Caller(agent, "launched", run=run)
        self._outgoing = Outgoing(actor, context, tasks, self._caller, partial(self.wake, retry=True))
        self._incoming = Incoming(actor, context, tasks, agent, self.wake)
        self._checkout = CheckoutDriver(actor, context, tasks, branches)
        self._retry_outbox = partial(actor.address.tell, SpoolChanged(agent, retry=True))
        context.signals.listen(topics.mailbox(agent), self._on_mail)
        context.signals.listen(topics.grant(agent), self._retry_outbox)

    def release(self) -> None:
        self._withdraw()
        self._context.signals.forget(topics.mailbox(self._agent), self._on_mail)
        self._context.signals.forget(topics.grant(self._agent), self._retry_outbox)
        self._context.signals.forget(topics.CAPACITY, self._retry_outbox)

    def is_behind(self) -> bool:
        """Tell whether the store has yet to get the spool's first reply on this link, and can expect it."""
        return self._heard_on is not self.link and self.machine.state != "final" and not self.machine.failures

    def unlink(self) -> None:
        self._withdraw()
        self.link = None

    def launch(self, env: dict[str, str], local_env: dict[str, str] | None) -> None:
        """Start the attempt that the store records. Its secrets stay in memory until the node has them."""
        self._env, self._local_env = env, local_env
        self.wake()

    def wake(self, *, retry: bool = False) -> None:
        self.machine.wake(retry=retry)
        if self.machine.state == "idle":
            self._actor.spawn(self._drive())

    async def publish_ahead(self, ahead: Ahead) -> None:
        """Publish items beside the rounds, and wake the spool. Those that get no verdict come again."""
        if self.link and not self._publishes_ahead and self.machine.fits(ahead):
            self._publishes_ahead = True
            with suppress(Refusal):
                published = await self._admit(ahead.stamp, self._submissions(ahead.items))
                if published.verdicts:
                    await self._context.write(partial(saves.note_send, agent=self._agent))
                    self.machine.queue_verdicts(published.verdicts)
            self._publishes_ahead = False
        self.wake()

    def _on_mail(self) -> None:
        """Wake the spool, unless a commit that will see the mail is due anyway. On the store's thread."""
        if self._standing or not self.machine.due:  # a standing claim may have been made before this commit
            self._actor.address.tell(SpoolChanged(self._agent))

    async def _drive(self) -> None:
        machine, backoff = self.machine, Backoff(0.5)
        while self.link and machine.begin(self.link):
            self._round_link = self.link
            while machine.state not in ("idle", "final"):
                try:
                    await self._perform(machine, backoff)
                except Refusal as refusal:
                    machine.failed(refusal)
        if self.link and machine.state == "idle":
            self._stand(self.link)
        elif machine.state == "final":
            self._outgoing.end()
            self._incoming.end()
            self._checkout.end()
            self._actor.address.tell(SpoolChanged(self._agent))  # so that the node actor drops this spool

    async def _perform(self, machine: ExchangeMachine, backoff: Backoff) -> None:
        """Perform the step that the machine's state names, and report its outcome."""
        match machine.state:
            case "committing":
                self._watch_outbox()
                launch, offer = await self._next_claim()
                if machine.settlement:
                    self._heard_on = self._round_link
                self._incoming.follow(self._round_link, offer)
                self._checkout.follow(self._round_link, launch)
                return machine.committed(launch, offer)
            case "exchanging":
                machine.replied(await self._call(machine.request()))
                for request in machine.reply.requests:
                    self._actor.spawn(self._answer(request))
                if any(each.report.usage for each in machine.reply.reports):
                    prices.load()  # slow the first time, so not on the store's thread
                return None
            case "publishing":
                items, admit = (
                    self._submissions(machine.reply.outbox),
                    partial(self._admit, machine.reply.stamp),
                )
                return machine.published(await self._outgoing.publish(self._round_link, items, admit))
            case "gathering":  # a full exchange costs both ends little more than a thin one
                if self._context.is_crowded(self._run):
                    await self._tasks.sleep(_GATHER_SECONDS)
            case "starting":
                await self._start(machine.launch, machine.offer.clock)
            case "parking":
                await self._park(machine.launch)
            case "stopping":  # not awaited, since the agent uses its tool while its processes end
                self._stop = self._call(launches.stop_of(machine.launch, machine.offer.clock))
                self._actor.spawn(self._await_stop(self._stop))
            case "sealing":
                await self._observe(await self._stop)
            case "refilling":
                await self._refill(machine.launch)
            case "backing-off":
                await self._show_trouble(machine.trouble)
                await self._tasks.sleep(backoff.next())
            case _:  # diverged
                self.unlink()
                refusal = behind(machine.launch["node"], machine.trouble.message)
                self._actor.address.tell(Diverged(refusal))
        return machine.done()

    def _call(self, op: Op[R]) -> Reply[R]:
        seconds = _ENGINE_SECONDS if issubclass(type(op), Start | Park | Stop) else DEADLINE
        return self._tasks.run(self._round_link.call(op, seconds))

    def _observe(self, process: ProcessState) -> Reply[None]:
        return self._context.write(lambda tx: launches.observe(tx, self._agent, process))

    def _submissions(self, items: list[Item]) -> Items:
        return [(item, from_item(self._agent, self._run, item)) for item in items]

    async def _admit(self, stamp: int, items: Items) -> Published:
        run = await self._context.run_address(self._run)
        return await run.ask(Publish(self._agent, items, stamp))

    def _stand(self, link: Link) -> None:
        """Have the next round's first claim join the commit that brings it mail, which saves a sync."""
        if self._standing is None and self._incoming.arrivals() is NONE:
            self._standing = link, (reply := Reply[_Claim]())
            self._context.signals.standing[topics.mailbox(self._agent)] = partial(self._claim, NONE), reply

    def _withdraw(self) -> tuple[Link, Reply[_Claim]] | None:
        """Take back the standing claim. Return it if the store has taken it already."""
        standing, self._standing = self._standing, None
        return None if self._context.signals.standing.pop(topics.mailbox(self._agent), None) else standing

    async def _next_claim(self) -> _Claim:
        """Commit, unless the standing claim has been made. Mail in one that is dropped is asked about."""
        if (taken := self._withdraw()) and taken[0] is self._round_link:
            with suppress(Refusal):
                return await taken[1]
        return await self._context.write(partial(self._commit, self._incoming.arrivals()))

    def _commit(self, arrivals: Arrivals, tx: Transaction) -> _Claim:
        """Record the last reply and claim the next offer. On the store's thread, while the machine waits."""
        agent, run, machine = self._agent, self._run, self.machine
        if settlement := machine.settlement:
            reply = machine.reply
            exchanges.settle(tx, run, agent, machine.offer, reply.holds, reply.receipts)
            if machine.offer or reply.receipts:  # so that a commit with nothing to record needs no sync
                refills.note_stamp(tx, agent, reply.stamp)
            if settlement.waiting != machine.launch["waiting"]:
                launches.set_waiting(tx, agent, settlement.waiting)
            if reply.reports:
                reports.record_stored(tx, launches.find(tx, agent), reply.reports)
            if reply.outbox and not settlement.waiting:
                saves.note_send(tx, agent)
            if settlement.clear_trouble:
                members.explain(tx, run, agent, None)
            if settlement.stopped:
                exchanges.finish_stop(tx, run, agent)
            elif settlement.process:
                launches.observe(tx, agent, settlement.process)
        return self._claim(arrivals, tx)

    def _claim(self, arrivals: Arrivals, tx: Transaction) -> _Claim:
        launch = launches.find(tx, self._agent)
        return launch, exchanges.offer(tx, launch, arrivals)

    async def _start(self, launch: Row, clock: int) -> None:
        record, attempt = launches.record_of(launch), launch["attempt"]
        start = Start(record, attempt, self._env, self._local_env, clock, launch["replaced"] == attempt - 1)
        process = await self._call(start)
        self._env, self._local_env = {}, None
        # If it has ended already, an exchange reports that, after its last sends.
        await self._observe(
            process if process.exit_code is None else ProcessState(process.attempt, "starting")
        )

    async def _park(self, launch: Row) -> None:
        """Have the node end the processes. An exchange then reports the exit, after the last sends."""
        attempt = launch["attempt"]
        await self._call(Park(launches.record_of(launch), attempt))
        await self._context.write(lambda tx: parking.confirm(tx, launches.find(tx, self._agent), attempt))

    async def _await_stop(self, stop: Reply[ProcessState]) -> None:
        with suppress(Refusal):  # sealing reports it
            await stop
        if stop is self._stop:
            self.machine.stop_answered()
            self.wake()

    async def _refill(self, launch: Row) -> None:
        logger.warning("The spool of {} has gone back in time, and is being refilled", self._agent)
        unsent = [message.delivery or 0 for message in self.machine.offer.store]
        await self._context.write(lambda tx: refills.begin(tx, self._agent, unsent))
        after = 0
        while mail := await self._context.write(partial(refills.page, launch=launch, after=after)):
            for each in mail:
                if each.message.commit and each.held.state == "node-stored":
                    with suppress(Refusal):  # a workspace that is gone must not block all other mail
                        await self._tasks.run(self._incoming.give_commit(self._round_link, each.message))
            if lacking := await self._call(Refill(self._agent, mail)):
                mail_with_files = [each for each in mail if each.message.id in lacking]
                for each in mail_with_files:
                    await self._tasks.run(self._incoming.push(self._round_link, each.message))
                if await self._call(Refill(self._agent, mail_with_files)):
                    raise Refusal("node-error", "The node lost files while its spool was being refilled.")
            after = mail[-1].message.delivery or 0
        await self._call(Refill(self._agent, [], launch["stamp"] + _REFILL_LEAP))

    async def _show_trouble(self, refusal: Refusal) -> None:
        def show(tx: Transaction) -> None:
            if refusal.code == "no-spool":  # nothing more is heard of its processes
                members.move(tx, self._run, self._agent, "unknown")
            members.explain(tx, self._run, self._agent, refusal.message)

        if self.machine.failures == 1:
            logger.warning("The spool of {} is in trouble: {!r}", self._agent, refusal.message)
        with suppress(Refusal):
            await self._context.write(show)

    def _watch_outbox(self) -> None:
        """Arrange to be woken when what the outbox waits for may have come."""
        if not (self.machine.outbox_waits_for(MISSING) or self.machine.outbox_waits_for("capacity")):
            self._outgoing.end()
        if self.machine.outbox_waits_for("capacity"):
            self._context.signals.listen(topics.CAPACITY, self._retry_outbox)
        else:
            self._context.signals.forget(topics.CAPACITY, self._retry_outbox)
        if self.machine.outbox_waits_for("grant-expired") and not self._watches_grant:
            self._actor.spawn(self._watch_grant())

    async def _watch_grant(self) -> None:
        """Poll an expired grant. The clock may go back, and no commit says so."""
        self._watches_grant = True
        while self.machine.outbox_waits_for("grant-expired"):
            await self._tasks.sleep(_GRANT_CHECK_SECONDS)
            with suppress(Refusal):
                if not await self._context.write(lambda tx: grants.lapse(members.find(tx, self._agent))):
                    self.wake(retry=True)
        self._watches_grant = False

    async def _answer(self, request: AgentRequest) -> None:
        """Run one API call of the agent's, and queue its answer for the next exchange."""
        if self._open_requests < _MOST_OPEN_REQUESTS:
            self._open_requests += 1
            answer = await self._tasks.run(self._context.answerer(self._caller, request))
            self._open_requests -= 1
        else:
            busy = Refusal("overloaded", "This agent has too many requests open.", "Try again shortly.")
            answer = AgentResponse(request.id, 503, busy.document())
        self.machine.queue_answer(answer)
        self.wake()
