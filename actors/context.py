"""What node and peer actors may use of the rest of the controller."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..rules.authority import Caller
from ..rules.link.wire import AgentRequest, AgentResponse
from ..store.db.sql import Transaction
from .base import Address, Reply
from .commits import CommitMover
from .link import Dialer, Link
from .room import Room
from .signals import Signals
from .store import Write

R = TypeVar("R")

# Answers a launched agent's API call, on the event loop.
Answerer = Callable[[Caller, AgentRequest], Coroutine[Any, Any, AgentResponse]]

DEADLINE = 30  # seconds, for a request to a node


@dataclass(frozen=True)
class ActorContext:
    store: Address
    signals: Signals
    dialer: Dialer
    answerer: Answerer
    run_address: Callable[[str], Awaitable[Address]]
    is_crowded: Callable[[str], bool]
    state: Path
    room: Room
    # A lock for each blob that is being pushed over a link, so that it crosses once. For the event loop only.
    pushing: WeakValueDictionary[tuple[Link, str], asyncio.Lock] = field(
        default_factory=WeakValueDictionary[tuple[Link, str], asyncio.Lock]
    )

    @cached_property
    def commits(self) -> CommitMover:
        return CommitMover(self.state)

    def write(self, work: Callable[[Transaction], R]) -> Reply[R]:
        return self.store.ask(Write(work))
