"""The node actor: one per node. It owns the link and each spool's exchange state."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec
from loguru import logger

from ..rules.authority import Caller
from ..rules.backoff import Backoff
from ..rules.link.greeting import NodeInfo
from ..rules.link.launches import Resolve
from ..rules.link.wire import HEARTBEAT_SECONDS, Ahead, Op, Watch
from ..rules.refusal import Refusal
from ..rules.requests import NewLaunch
from ..rules.states import NodeState
from ..store.agents import launches
from ..store.db import disk
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Row, Transaction
from ..store.roster import nodes
from ..store.runs import repositories
from .base import Actor, ActorMessage, Address, LoopTasks, Reply
from .checkouts import Branches, UpdateBranch
from .commits import FetchCommits, GiveCommits
from .context import DEADLINE, ActorContext
from .greeting import greet
from .link import Link, Route, Screen
from .spool import Diverged, SpoolChanged, SpoolDriver

R = TypeVar("R")

# These need a human. Trying again could lock the account, trust an impostor, or shut out the current hub.
_NEEDS_OPERATOR: dict[str, NodeState] = {
    "needs-login": "needs-login",
    "key-changed": "key-changed",
    "untrusted-host": "key-changed",
    "diverged": "diverged",
    "lost": "lost",
}

# An answer uses one up, and its successor takes a round trip to arrive. News must not wait for that.
_OPEN_WATCHES = 4
_CATCH_UP_PAUSE = 0.02


@dataclass(frozen=True)
class Connect(ActorMessage[None]):
    """Dial the node, or take over a link that enrolment has opened and greeted."""

    greeted: tuple[Link, NodeInfo] | None = None


@dataclass(frozen=True)
class LaunchAgent(ActorMessage[str]):
    caller: Caller
    run: str
    key: str
    request: NewLaunch
    resolve: Resolve


@dataclass(frozen=True)
class StartSpawn(ActorMessage[None]):
    """Take up a launch that is stored already, and whose variables' values the node holds."""

    agent: str
    run: str


@dataclass(frozen=True)
class ResumeLaunch(ActorMessage[None]):
    """Start an exited agent again or, with `restart`, also one that runs."""

    caller: Caller
    agent: str
    env: dict[str, str] = field(repr=False)
    local_env: dict[str, str] | None = field(default=None, repr=False)
    once: Once = UNKEYED
    restart: bool = False


@dataclass(frozen=True)
class CatchUp(ActorMessage[None]):
    """Answer once the store has these agents' states as the present link gives them, if there is one."""

    agents: list[str]


@dataclass(frozen=True)
class CallNode(ActorMessage[R]):
    """Send one request to the node's helper. Refused with `node-down` while there is no link."""

    op: Op[R]
    seconds: float = DEADLINE


@dataclass(frozen=True)
class OpenScreen(ActorMessage[Screen]):
    """Run a command on the node in a pseudo-terminal, which the caller must close."""

    command: list[str]
    term: str
    columns: int
    rows: int


class NodeActor(Actor):
    def __init__(
        self, address: Address, died: Callable[[], None], name: str, context: ActorContext, tasks: LoopTasks
    ) -> None:
        super().__init__(address, died)
        self._name = name
        self._context = context
        self._tasks = tasks
        self._link: Link | None = None
        self._dialled: Link | None = None
        self._trouble = "it is still connecting"
        self._generation = 0  # rises when an operator's link replaces whatever was going on
        self._low_space: int | None = None  # as recorded, or -1 if that failed
        self._spools: dict[str, SpoolDriver] = {}
        self._branches = Branches(context)

    async def handle(self, message: ActorMessage[Any]) -> Any:
        match message:
            case SpoolChanged(agent, retry):
                self._wake(agent, retry=retry)
            case Connect(greeted):
                await self._connect(greeted)
            case Diverged(refusal):
                self._generation += 1
                await self._lose_link(refusal)
            case LaunchAgent():
                return await self._launch(message)
            case StartSpawn(agent, run):
                self._spool(agent, run)
                self._wake(agent)
            case ResumeLaunch():
                await self._resume(message)
            case UpdateBranch(run):
                if found := await self._context.write(lambda tx: repositories.find(tx, run)):
                    await self._tasks.run(self._branches.update(self._open_link(), run, found.id))
            case CatchUp(agents):
                await self._catch_up(agents)
            case CallNode():
                call: CallNode[Any] = message
                return await self._call(call.op, call.seconds)
            case GiveCommits():
                await self._tasks.run(self._context.commits.give(self._open_link(), message))
            case FetchCommits():
                fetch = self._context.commits.fetch(self._open_link(), message, self._context.write)
                await self._tasks.run(fetch)
            case OpenScreen(command, term, columns, rows):
                try:
                    return await self._tasks.run(self._open_link().open_screen(command, term, columns, rows))
                except (
                    OSError,
                    ValueError,
                ) as error:  # a command that cannot be run must not end the actor
                    raise Refusal("node-unreachable", f"The node opened no terminal: {error}.") from None
            case _:
                raise NotImplementedError(message)
        return None

    def release(self) -> None:
        for spool in self._spools.values():
            spool.release()
        self._tasks.cancel_all()
        self._drop_link()

    # The link

    async def _connect(self, greeted: tuple[Link, NodeInfo] | None) -> None:
        generation = self._generation = self._generation + 1
        self._drop_link()
        try:
            if greeted:
                await self._take_link(*greeted)
        finally:
            self.spawn(self._stay_connected(generation))

    async def _stay_connected(self, generation: int) -> None:
        backoff = Backoff(0.1, jitter=0.5)
        while generation == self._generation:
            began, link = time.monotonic(), None
            try:
                if link := self._link or await self._dial(generation):
                    await self._watch(link)
                return
            except Refusal as refusal:
                if generation != self._generation or not await self._lose_link(refusal):
                    return
            if link and time.monotonic() - began > max(1, 2 * backoff.pause):  # the connection was stable
                backoff.reset()
            await self._tasks.sleep(backoff.next())

    async def _dial(self, generation: int) -> Link | None:
        node = await self._context.write(lambda tx: nodes.find(tx, self._name))
        if node["state"] in _NEEDS_OPERATOR:
            raise Refusal(node["state"], node["detail"])
        route = msgspec.json.decode(node["route"], type=Route)
        link = await self._tasks.run(self._open(route))
        if generation == self._generation:  # else its Hello would fence out the operator's link
            info = await self._tasks.run(greet(link, self._name, self._context.write))
            if generation == self._generation:
                await self._take_link(link, info)
                return link
        self._tasks.call(link.close)
        return None

    async def _open(self, route: Route) -> Link:
        """Dial, on the loop. The link is noted at once, so that an actor that stops first still closes it."""
        self._dialled = await self._context.dialer.dial(route)
        return self._dialled

    def _close_dialled(self) -> None:
        if self._dialled:
            self._dialled.close()

    async def _take_link(self, link: Link, info: NodeInfo) -> None:
        def record(tx: Transaction) -> list[Row]:
            nodes.connected(tx, self._name, info)
            return launches.on_node(tx, self._name)

        self._link = link
        for launch in await self._context.write(record):
            self._spool(launch["name"], launch["run"]).wake(retry=True)
        logger.info("Node {} is connected", self._name)

    async def _watch(self, link: Link) -> None:
        """Long-poll the helper for spools that have changed, until the link fails."""

        async def spare() -> None:
            with suppress(Refusal):  # the first one reports a lost link
                await self._keep_watch(link)

        self._low_space = await self._context.write(lambda tx: nodes.find(tx, self._name)["low_space"])
        for _ in range(_OPEN_WATCHES - 1):
            self.spawn(spare())
        await self._keep_watch(link)

    async def _keep_watch(self, link: Link) -> None:
        watch = Watch()
        while True:
            watched = await self._tasks.run(link.call(watch, HEARTBEAT_SECONDS + DEADLINE))
            watch, ahead = Watch(watched.challenges), watched.ahead
            for agent in watched.agents:
                self._wake(agent, ahead=ahead if ahead and ahead.agent == agent else None)
            if watched.low_space != self._low_space:
                self._low_space = watched.low_space
                try:
                    await self._context.write(partial(disk.note_node, self._name, watched.low_space))
                except Refusal:
                    self._low_space = -1  # the next answer brings it again

    async def _lose_link(self, refusal: Refusal) -> bool:
        """Drop the link, record why, and return whether to dial again."""
        self._drop_link()
        why = refusal.message
        if why != self._trouble:
            logger.warning("Node {} is down: {!r}", self._name, why)
        self._trouble = why

        def record(tx: Transaction) -> None:
            nodes.set_state(tx, self._name, _NEEDS_OPERATOR.get(refusal.code, "unreachable"), why)
            launches.mark_interrupted(tx, self._name)

        with suppress(Refusal):  # a store that cannot write must not end the retries
            await self._context.write(record)
        return refusal.code not in _NEEDS_OPERATOR

    def _drop_link(self) -> None:
        if self._link:
            self._tasks.call(self._link.close)
        self._tasks.call(self._close_dialled)
        self._link = None
        for spool in self._spools.values():
            spool.unlink()

    def _open_link(self) -> Link:
        if not self._link:
            raise Refusal("node-down", f"The node {self._name} is not connected: {self._trouble}")
        return self._link

    def _call(self, op: Op[R], seconds: float = DEADLINE) -> Reply[R]:
        return self._tasks.run(self._open_link().call(op, seconds))

    # Launches

    async def _launch(self, message: LaunchAgent) -> str:
        request = message.request
        resolved = await self._call(message.resolve)
        name = await self._context.write(
            lambda tx: launches.create(tx, message.caller, message.run, message.key, request, resolved)
        )
        self._spool(name, message.run).launch(request.env, request.local_env)
        return name

    async def _resume(self, message: ResumeLaunch) -> None:
        change = launches.restart if message.restart else launches.resume
        resume = message.once(str, lambda tx: change(tx, message.caller, message.agent, message.env))

        self._open_link()
        run = await self._context.write(lambda tx: launches.find(tx, resume(tx))["run"])
        self._spool(message.agent, run).launch(message.env, message.local_env)

    # Spools

    def _spool(self, agent: str, run: str) -> SpoolDriver:
        """Return the agent's driver, made if need be, and give it the current link."""
        if agent not in self._spools:
            self._spools[agent] = SpoolDriver(self, self._context, self._tasks, agent, run, self._branches)
        self._spools[agent].link = self._link
        return self._spools[agent]

    async def _catch_up(self, agents: list[str]) -> None:
        # This turn at the store comes after that of `_take_link`, so the spools have the link by its end.
        if await self._context.write(lambda tx: nodes.find(tx, self._name)["state"]) != "connected":
            return
        spools, deadline = (
            [it for key, it in self._spools.items() if key in agents],
            time.monotonic() + DEADLINE,
        )
        while self._link and time.monotonic() < deadline and any(it.is_behind() for it in spools):
            await self._tasks.sleep(_CATCH_UP_PAUSE)

    def _wake(self, agent: str, *, retry: bool = False, ahead: Ahead | None = None) -> None:
        if spool := self._spools.get(agent):
            if spool.machine.state == "final":
                self._spools.pop(agent).release()
            elif ahead:
                self.spawn(spool.publish_ahead(ahead))
            else:
                spool.wake(retry=retry)
