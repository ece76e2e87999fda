"""The run actor: one per open run. It owns the roster and the sequence counters, and admits mail.

It keeps one batch at the store and gathers the next meanwhile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ..rules.authority import Caller
from ..rules.federation import Incoming
from ..rules.link.outbox import Submission
from ..rules.link.wire import Item
from ..rules.mail import Sent
from ..rules.records import Preview
from ..rules.refusal import Refusal
from ..store.agents import refills
from ..store.db.sql import Transaction
from ..store.sending.admission import AdmissionBatch, Ledger, Published
from .base import Actor, ActorMessage, Address, LoopTasks, Reply
from .store import Write

R = TypeVar("R")

_GATHER_SECONDS = 0.001


@dataclass(frozen=True)
class Send(ActorMessage[Sent]):
    caller: Caller
    submission: Submission
    confirmation: str | None = None


@dataclass(frozen=True)
class SendMany(ActorMessage[list[Sent | Refusal]]):
    caller: Caller
    submissions: list[Submission]


@dataclass(frozen=True)
class PreviewSend(ActorMessage[Preview]):
    """Return what a direct send would store, and store nothing."""

    caller: Caller
    submission: Submission


@dataclass(frozen=True)
class Publish(ActorMessage[Published]):
    """Admit the next items of a launched agent's outbox. `stamp` is the spool's when it held them."""

    agent: str
    items: list[tuple[Item, Submission]]
    stamp: int = 0


@dataclass(frozen=True)
class Receive(ActorMessage[None]):
    """Admit mail from a peer hub."""

    incoming: Incoming


@dataclass(frozen=True)
class Close(ActorMessage[R]):
    """Close the run with `work`, in order with the sends to it. If `work` refuses, it is undone."""

    work: Callable[[Transaction], R]


class RunActor(Actor):
    def __init__(
        self, address: Address, died: Callable[[], None], run: str, store: Address, tasks: LoopTasks
    ) -> None:
        super().__init__(address, died)
        self._run = run
        self._store = store
        self._tasks = tasks
        self._ledger = Ledger()
        self._gathered: list[tuple[ActorMessage[Any], Reply[Any] | None]] = []
        self._at_store = False

    def receive(self, message: ActorMessage[Any], reply: Reply[Any] | None) -> None:
        self._gathered.append((message, reply))
        if not self._at_store:
            self.spawn(self._drain())

    async def _drain(self) -> None:
        self._at_store = True
        while self._gathered:
            gathered, self._gathered = self._gathered, []
            work = partial(_apply, self._run, self._ledger, [message for message, _ in gathered])
            try:
                self._ledger, outcomes = await self._store.ask(Write(work))
            except Refusal as refusal:
                # The commit may or may not have landed, so the counters are read again.
                self._ledger, outcomes = Ledger(), [refusal] * len(gathered)
            for (_, reply), outcome in zip(gathered, outcomes, strict=True):
                self.address.answer(reply, outcome)
            # The loop holds the interpreter for these answers anyway, and their senders' next sends can then
            # share a commit. But after a close, what has gathered must be judged before the actor is retired.
            if self.address.crowded and not any(isinstance(message, Close) for message, _ in gathered):
                await self._tasks.sleep(_GATHER_SECONDS)
        self._at_store = False


def _apply(
    run: str, ledger: Ledger, messages: list[ActorMessage[Any]], tx: Transaction
) -> tuple[Ledger, list[Any]]:
    batch = AdmissionBatch(tx, run, ledger)
    batch.expect([submission for message in messages for submission in _submissions(message)])
    outcomes: list[Any] = []
    for message in messages:
        try:
            match message:
                case Send(caller, submission, confirmation):
                    outcomes.append(batch.send(caller, submission, confirmation))
                case SendMany(caller, submissions):
                    outcomes.append(batch.send_many(caller, submissions))
                case PreviewSend(caller, submission):
                    outcomes.append(batch.preview(caller, submission))
                case Publish(agent, items, stamp):
                    refills.note_stamp(tx, agent, stamp)
                    outcomes.append(batch.publish(agent, items))
                case Receive(incoming):
                    outcomes.append(batch.receive(incoming))
                case Close():
                    close: Close[Any] = message
                    batch.write()
                    outcomes.append(tx.attempt(close.work))
                    batch = AdmissionBatch(tx, run, batch.ledger)
                case _:
                    raise NotImplementedError(message)
        except Refusal as refusal:
            outcomes.append(refusal)
    batch.write()
    return batch.ledger, outcomes


def _submissions(message: ActorMessage[Any]) -> list[Submission]:
    match message:
        case Send():
            return [message.submission]
        case SendMany():
            return message.submissions
        case Publish():
            return [submission for _, submission in message.items]
        case _:
            return []
