"""The store actor: the only writer. It commits what has queued as one transaction, then answers."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from loguru import logger

from ..rules.federation import Terms
from ..rules.limits import Limits
from ..rules.refusal import Refusal
from ..store.db import topics
from ..store.db.disk import Disk
from ..store.db.sql import Transaction, timestamp
from .base import Actor, ActorMessage, Address, Reply, unavailable
from .signals import Signals

R = TypeVar("R")

_MOST_IN_ONE_COMMIT = 256


@dataclass(frozen=True)
class Write(ActorMessage[R]):
    """Run `work` in the next commit. If it raises, its own changes are undone and the others stand."""

    work: Callable[[Transaction], R]


class StoreActor(Actor):
    def __init__(
        self,
        address: Address,
        died: Callable[[], None],
        path: Path,
        limits: Limits,
        signals: Signals,
        terms: Terms | None = None,
        disk: Disk | None = None,
    ) -> None:
        super().__init__(address, died)
        self._tx = Transaction(path, limits, terms)
        self._signals = signals
        self._disk = disk
        self._queued: list[tuple[Write[Any], Reply[Any] | None]] = []
        self._joined: list[tuple[Callable[[Transaction], Any], Reply[Any]]] = []  # standing writes

    def receive(self, message: ActorMessage[Any], reply: Reply[Any] | None) -> None:
        assert isinstance(message, Write)
        self._queued.append((message, reply))
        if self.actor_inbox.empty() or len(self._queued) >= _MOST_IN_ONE_COMMIT:
            self._flush()

    def release(self) -> None:
        self._answer_joined([unavailable(self.address.name) for _ in self._joined])
        self._tx.close()

    def _flush(self) -> None:
        queued, self._queued = self._queued, []
        connection = self._tx.connection
        commit, was_full = partial(self._commit, [write for write, _ in queued]), self._tx.disk_full
        try:
            outcomes = self._disk.commit(self._tx, commit) if self._disk else commit()
        except Refusal as lost:
            outcomes = [Refusal(lost.code, lost.message) for _ in (*queued, *self._joined)]
        except sqlite3.OperationalError as error:
            # A full or failing disk. A transaction left open would fail every later write.
            logger.error("A commit failed: {}", error)
            connection.rollback()
            remedy = "Check the disk that holds the state folder, then try again."
            outcomes = [
                Refusal("storage", f"The controller could not write: {error}.", remedy)
                for _ in (*queued, *self._joined)
            ]
        if was_full and not self._tx.disk_full:
            self._signals.publish({topics.CAPACITY})
        for (_, reply), outcome in zip(queued, outcomes, strict=False):
            self.address.answer(reply, outcome)
        self._answer_joined(outcomes[len(queued) :])

    def _answer_joined(self, outcomes: list[Any]) -> None:
        joined, self._joined = self._joined, []
        for (_, reply), outcome in zip(joined, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)

    def _commit(self, writes: list[Write[Any]]) -> list[Any]:
        tx, connection = self._tx, self._tx.connection
        tx.now, tx.topics = timestamp(), set()
        changes = connection.total_changes
        connection.execute("BEGIN IMMEDIATE")
        outcomes = [tx.attempt(write.work) for write in writes]
        self._joined += filter(None, (self._signals.standing.pop(each, None) for each in sorted(tx.topics)))
        outcomes += [tx.attempt(work) for work, _ in self._joined]
        connection.execute("COMMIT")
        if connection.total_changes != changes:
            tx.topics.add(topics.EVENTS)
        self._signals.publish(tx.topics)
        return outcomes
