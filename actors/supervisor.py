"""The supervisor: starts the other actors, and starts a new one, with backoff, when one dies."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from loguru import logger

from .base import Actor, Address, Errands, Message
from .surroundings import LONGEST_PAUSE

# Starts an actor at an address. The second argument is what it calls if it dies.
Starter = Callable[[Address, Callable[[], None]], Any]


@dataclass(frozen=True)
class Ensure(Message[Address]):
    """Start this actor unless it runs. After each restart, it is told `revival`."""

    name: str
    start: Starter
    revival: Message[None] | None = None


@dataclass(frozen=True)
class Retire(Message[None]):
    name: str


@dataclass(frozen=True)
class _Died(Message[None]):
    name: str


@dataclass
class _Child:
    order: Ensure
    started: float = 0
    pause: float = 0


class Supervisor(Actor):
    """`directory` is its list of addresses by name, which others only read."""

    def __init__(
        self, address: Address, died: Callable[[], None], directory: dict[str, Address], errands: Errands
    ) -> None:
        super().__init__(address, died)
        self._directory = directory
        self._errands = errands
        self._children: dict[str, _Child] = {}

    async def handle(self, message: Message[Any]) -> Any:
        match message:
            case Ensure(name):
                if name not in self._children:
                    address, child = self._directory.get(name) or Address(name), _Child(message)
                    self._start(address, child)
                    self._children[name], self._directory[name] = child, address
                return self._directory[name]
            case Retire(name):
                self._retire(name)
            case _Died(name):
                await self._revive(name)
            case _:
                raise NotImplementedError(message)
        return None

    def release(self) -> None:
        self._errands.cancel_all()
        for name in reversed(list(self._children)):  # the store came first, so it goes last
            self._retire(name)

    def _start(self, address: Address, child: _Child) -> None:
        child.started = time.monotonic()
        address.occupy(child.order.start(address, partial(self.address.tell, _Died(address.name))))

    def _retire(self, name: str) -> None:
        if self._children.pop(name, None):
            self._directory.pop(name).stop()

    async def _revive(self, name: str) -> None:
        while child := self._children.get(name):
            lasted = time.monotonic() - child.started > 2 * LONGEST_PAUSE
            child.pause = 0.05 if lasted else min(max(child.pause * 2, 0.05), LONGEST_PAUSE)
            logger.error("The {} actor died; a new one starts in {} s", name, child.pause)
            await self._errands.sleep(child.pause)
            if self._children.get(name) is not child:
                return
            try:
                self._start(self._directory[name], child)
            except Exception:
                logger.exception("The {} actor could not start", name)
                continue
            if child.order.revival:
                self._directory[name].tell(child.order.revival)
            return
