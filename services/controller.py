"""The running controller, as the API sees it: read the store, write through an actor, wait for a commit."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from ..actors.base import Actor, ActorMessage, Address, LoopTasks, Reply, unavailable
from ..actors.context import DEADLINE, ActorContext, Answerer
from ..actors.link import Dialer, Route
from ..actors.node import Connect, NodeActor
from ..actors.peer import Flush, PeerActor, PeerClient
from ..actors.room import Room
from ..actors.run import Close, PreviewSend, Receive, RunActor, Send, SendMany
from ..actors.signals import Memo, Signals
from ..actors.store import StoreActor, Write
from ..actors.supervisor import Ensure, Retire, RunExclusive, Supervisor
from ..rules.authority import Caller
from ..rules.batch import MAX_BATCH, Keyed, Outcome, Refused
from ..rules.draft import Draft, check_key
from ..rules.federation import Incoming, Terms
from ..rules.joining import DEFAULT_RUN
from ..rules.limits import Limits
from ..rules.link.outbox import from_draft
from ..rules.mail import Sent
from ..rules.records import Preview, Run
from ..rules.refusal import Refusal
from ..rules.requests import NewRun
from ..rules.roster import OWN_RUN
from ..store.agents import launches
from ..store.db import hub, starts, topics
from ..store.db.disk import Disk
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Row, Session, Transaction
from ..store.federation import inbound
from ..store.roster import credentials, identities, nodes
from ..store.runs import repositories, runs
from ..store.sending import repeats

R = TypeVar("R")

_SEEN_SECONDS = 30
_READERS = 4


class Controller:
    """The routes' way to the actors. `db` is the loop's read-only connection, for small indexed reads."""

    def __init__(
        self,
        path: Path,
        limits: Limits,
        dialer: Dialer,
        answerer: Answerer,
        terms: Terms | None = None,
        room: Room | None = None,
    ) -> None:
        self.limits = limits
        self.terms = terms or Terms()
        self.dialer = dialer
        self.room = room or Room()
        # All are opened now: later, the path may lead to another file or to none.
        self._sessions = [Session(path) for _ in range(1 + _READERS)]
        self.db, *self._unused_readers = self._sessions
        for session in self._sessions:
            hub.facts(session)
        self.disk = Disk(path)
        self.signals = Signals()
        # Every request needs these, and each SQLite call on the loop hands the interpreter to another thread.
        self.caller_of = Memo(
            partial(credentials.authenticate, self.db), self.signals, topics.CREDENTIALS, topics.AGENTS
        )
        self._run_to_change = Memo[tuple[Caller, str], Row](
            lambda key: runs.find(self.db, *key, to_change=True), self.signals, topics.RUNS
        )
        self.public_url = Memo[None, str](
            lambda _: hub.facts(self.db)["public_url"], self.signals, topics.FEDERATION
        )
        self.directory = {"store": Address("store")}
        self._path = path
        self._loop = asyncio.get_running_loop()
        self._supervisor = Address("supervisor")
        self._context = ActorContext(
            self.directory["store"],
            self.signals,
            dialer,
            answerer,
            self._run_address,
            self._is_crowded,
            path.parent,
            self.room,
        )
        self._probe: tuple[float, Reply[None]] | None = None
        self._seen_until: dict[str, float] = {}
        self._older_tool: dict[str, bool] = {}
        self._readers = threading.local()
        self._pool = ThreadPoolExecutor(_READERS, "reader", self._open_reader)

    async def start(self, local_dir: str, died: Callable[[], None]) -> None:
        """Start the actors. `local_dir` is the node `local`'s; `died` is called if the supervisor fails."""
        self._supervisor.occupy(
            Supervisor.start(self._supervisor, died, self.directory, LoopTasks(self._loop))
        )
        await self._ensure("store", StoreActor, self._path, self.limits, self.signals, self.terms, self.disk)
        await self.write(partial(_record_start, local_dir))
        await self.read(repositories.tidy)
        for run in runs.open_ids(self.db):
            await self._run_address(run)
        for name in nodes.names(self.db):
            await self.start_node(name)

    def connect_nodes(self) -> None:
        """Dial every node. This is apart from `start`, which many handshakes would hold up."""
        for name in nodes.names(self.db):
            self.directory[f"node {name}"].tell(Connect())

    async def stop(self) -> None:
        self.signals.close()
        await asyncio.to_thread(self._supervisor.stop)
        self._pool.shutdown()
        for session in self._sessions:
            session.close()

    @property
    def supervised(self) -> bool:
        return self._supervisor.alive

    def write(self, work: Callable[[Transaction], R]) -> Reply[R]:
        """Run `work` in the store actor, and answer once its commit is on disk."""
        return self._context.store.offer(Write(work))

    async def write_with_room(self, work: Callable[[Transaction], R]) -> R:
        """Write what may make a run. At a limit, wait for automatic archival."""
        return await self.room.retrying(partial(self.write, work))

    async def read(self, work: Callable[[Session], R]) -> R:
        """Run a read that may be long on a worker thread."""
        return await self._loop.run_in_executor(self._pool, lambda: self._readers.session.run(work))

    def probe(self) -> Reply[None]:
        """Test the store with a real commit. Anyone may ask, so callers within a second share one."""
        if not self._probe or time.monotonic() - self._probe[0] > 1:
            self._probe = time.monotonic(), self.write(hub.probe)
        return self._probe[1]

    async def create_run(
        self, caller: Caller, request: NewRun, once: Once = UNKEYED, made: repositories.Prepared | None = None
    ) -> Run:
        run = await self.write_with_room(once(Run, lambda tx: runs.create(tx, caller, request, made)))
        await self._run_address(run.id)
        return run

    async def close_run(self, caller: Caller, run: str, once: Once = UNKEYED) -> Run:
        if first := once.recall(self.db, Run):
            return first
        found = runs.find_exactly(self.db, run, to_close=True)
        if found["state"] != "open":
            return runs.view(self.db, found)
        return await self.end_run(found["id"], once(Run, lambda tx: runs.close(tx, caller, found["id"])))

    async def end_run(self, run: str, close: Callable[[Transaction], R]) -> R:
        """Have the run's actor commit `close`, and then retire that actor."""
        outcome = await (await self._run_address(run)).ask(Close(close))
        repositories.drop_copied(self._path.parent, run)
        await self._supervisor.ask(Retire(f"run {run}"))
        return outcome

    def run_exclusive(self, name: str, flow: Callable[[LoopTasks], Awaitable[R]]) -> Reply[R]:
        return self._supervisor.ask(RunExclusive(name, flow))

    async def send(self, caller: Caller, run: str, key: str, draft: Draft, confirmation: str | None) -> Sent:
        try:
            found = self._run_to_change((caller, run))
            runs.check_open(found)
            send = Send(caller, from_draft(caller.name, found["id"], key, draft), confirmation)
            return await self.room.retrying(partial((await self._run_address(found["id"])).offer, send))
        except Refusal as refusal:
            verdict = self._first_verdict(caller, run, Keyed(key, draft), refusal)
        if isinstance(verdict, Refusal):
            raise verdict
        return verdict

    def _first_verdict(self, caller: Caller, run: str, message: Keyed, refusal: Refusal) -> Sent | Refusal:
        """Return the key's first result, if its run has since closed or its sender moved; else `refusal`."""
        moved = refusal.code == "key-reused" and run == OWN_RUN
        if not moved and refusal.code not in ("unknown-run", "run-closed", "archived", "ambiguous"):
            return refusal
        try:
            return repeats.recall_from(self.db, caller, run, message.key, message.draft) or refusal
        except Refusal as earlier:
            return earlier

    async def send_batch(self, caller: Caller, run: str, messages: list[Keyed]) -> list[Outcome]:
        if not 0 < len(messages) <= MAX_BATCH:
            raise Refusal("invalid", f"A batch holds 1 to {MAX_BATCH} messages, not {len(messages)}.")
        for each in messages:
            check_key(each.key)
        try:
            found = self._run_to_change((caller, run))
            runs.check_open(found)
        except Refusal as refusal:
            given: list[Sent | Refusal] = [refusal] * len(messages)
        else:
            submissions = [from_draft(caller.name, found["id"], each.key, each.draft) for each in messages]
            actor = await self._run_address(found["id"])
            given = await self.room.retrying_each(
                lambda some: actor.offer(SendMany(caller, some)), submissions
            )
        verdicts = [
            verdict if isinstance(verdict, Sent) else self._first_verdict(caller, run, each, verdict)
            for each, verdict in zip(messages, given, strict=True)
        ]
        return [
            Outcome(each.key, verdict)
            if isinstance(verdict, Sent)
            else Outcome(each.key, None, Refused(verdict.code, verdict.message))
            for each, verdict in zip(messages, verdicts, strict=True)
        ]

    async def preview(self, caller: Caller, run: str, key: str, draft: Draft) -> Preview:
        found = runs.find(self.db, caller, run, to_change=True)
        runs.check_open(found)
        if draft.mode != "direct":
            raise Refusal("invalid", "Only a direct send has a preview.", 'Set `mode` to "direct".')
        submission = from_draft(caller.name, found["id"], key, draft)
        return await (await self._run_address(found["id"])).offer(PreviewSend(caller, submission))

    async def receive(self, incoming: Incoming) -> None:
        """Store mail from a peer, unless it is stored already."""
        if not inbound.is_stored(self.db, incoming):
            if not (run := inbound.run_of(self.db, incoming)):
                run = (runs.open_named(self.db, DEFAULT_RUN) or await self.write(runs.general))["id"]
            await (await self._run_address(run)).offer(Receive(incoming))

    async def start_peer(self, origin: str, client: PeerClient) -> None:
        """Start a peer's actor unless it runs, and have it try at once."""
        arguments = origin, client, self._context, LoopTasks(self._loop)
        (await self._ensure(f"peer {origin}", PeerActor, *arguments, on_restart=Flush())).tell(
            Flush(now=True)
        )

    def note_seen(self, name: str) -> None:
        """Record that this caller is active: at most once in `_SEEN_SECONDS`, and without waiting."""
        self._note(identities.mark_seen, name)

    def note_tool(self, name: str, older: bool) -> None:
        """Record whether a joined agent's call came from an older tool, if that is news."""
        if self._older_tool.get(name) != older:
            self._older_tool[name] = older
            self._context.store.tell(Write(lambda tx: identities.set_older_tool(tx, name, older)))

    def note_used(self, token: str) -> None:
        """Record a remembered device's last use, as `note_seen` does."""
        self._note(credentials.mark_used, token)

    def _note(self, mark: Callable[[Transaction, str], object], who: str) -> None:
        now = time.monotonic()
        if now > self._seen_until.get(who, 0):
            self._seen_until[who] = now + _SEEN_SECONDS
            self._context.store.tell(Write(lambda tx: mark(tx, who)))

    async def node(self, name: str) -> Address:
        """Return a node's actor. Just after a start, this waits for its first try to connect."""
        await self.signals.until(
            lambda: nodes.find(self.db, name)["state"] != "connecting", DEADLINE, topics.AGENTS
        )
        nodes.find_live(self.db, name)
        if address := self.directory.get(f"node {name}"):
            return address
        raise unavailable(f"node {name}")

    def start_node(self, name: str) -> Reply[Address]:
        tasks = LoopTasks(self._loop)
        return self._ensure(f"node {name}", NodeActor, name, self._context, tasks, on_restart=Connect())

    def retire_node(self, name: str) -> Reply[None]:
        return self._supervisor.ask(Retire(f"node {name}"))

    async def _run_address(self, run: str) -> Address:
        name = f"run {run}"
        return self.directory.get(name) or await self._ensure(
            name, RunActor, run, self._context.store, LoopTasks(self._loop)
        )

    def _is_crowded(self, run: str) -> bool:
        address = self.directory.get(f"run {run}")
        return bool(address and address.crowded)

    def _ensure(
        self, name: str, kind: type[Actor], *arguments: object, on_restart: ActorMessage[None] | None = None
    ) -> Reply[Address]:
        return self._supervisor.ask(Ensure(name, kind, arguments, on_restart))

    def _open_reader(self) -> None:
        self._readers.session = self._unused_readers.pop()


def _record_start(local_dir: str, tx: Transaction) -> None:
    starts.begin(tx)
    nodes.set_route(tx, nodes.LOCAL, msgspec.json.encode(Route(None, node_dir=local_dir)).decode(), None)
    nodes.forget_links(tx)
    for node in nodes.names(tx):
        launches.mark_interrupted(tx, node)
