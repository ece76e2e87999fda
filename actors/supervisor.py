"""The supervisor: starts the other actors, replaces one that dies, with backoff, and runs archival."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from loguru import logger

from ..rules.backoff import LONGEST_PAUSE, Backoff
from ..rules.refusal import Refusal
from .base import Actor, ActorMessage, Address, LoopTasks

R = TypeVar("R")


@dataclass(frozen=True)
class Ensure(ActorMessage[Address]):
    """Start `kind` with these arguments, unless `name` runs. After each restart, it is told `on_restart`."""

    name: str
    kind: type[Actor]
    arguments: tuple[object, ...] = ()
    on_restart: ActorMessage[None] | None = None


@dataclass(frozen=True)
class Retire(ActorMessage[None]):
    name: str


@dataclass(frozen=True)
class RunExclusive(ActorMessage[R]):
    """Run a long task that spans other actors, such as an archival. One of each name runs at a time."""

    name: str
    flow: Callable[[LoopTasks], Awaitable[R]]


@dataclass
class _Child:
    spec: Ensure
    backoff: Backoff
    started: float = 0


@dataclass(frozen=True)
class _Died(ActorMessage[None]):
    child: _Child


class Supervisor(Actor):
    """Keeps `directory`, the actors' addresses by name, which others only read."""

    def __init__(
        self, address: Address, died: Callable[[], None], directory: dict[str, Address], tasks: LoopTasks
    ) -> None:
        super().__init__(address, died)
        self._directory = directory
        self._tasks = tasks
        self._children: dict[str, _Child] = {}
        self._exclusive: set[str] = set()

    async def handle(self, message: ActorMessage[Any]) -> Any:
        match message:
            case Ensure(name):
                if name not in self._children:
                    address, child = (
                        self._directory.get(name) or Address(name),
                        _Child(message, Backoff(0.05)),
                    )
                    self._start(address, child)
                    self._children[name], self._directory[name] = child, address
                return self._directory[name]
            case Retire(name):
                self._retire(name)
            case RunExclusive():
                task: RunExclusive[Any] = message
                return await self._run_exclusive(task)
            case _Died(child):
                await self._restart(child)
            case _:
                raise NotImplementedError(message)
        return None

    def release(self) -> None:
        self._tasks.cancel_all()
        for name in reversed(list(self._children)):  # the store came first, so it goes last
            self._retire(name)

    async def _run_exclusive(self, task: RunExclusive[R]) -> R:
        if task.name in self._exclusive:
            raise Refusal("busy", f"{task.name} is being worked on already.", "Wait for that to end.")
        self._exclusive.add(task.name)
        try:
            return await task.flow(self._tasks)
        except Refusal:
            raise
        except Exception:
            logger.exception("The work on {} failed", task.name)
            raise Refusal(
                "internal", "The controller met a fault of its own.", "See its controller.log."
            ) from None
        finally:
            self._exclusive.discard(task.name)

    def _start(self, address: Address, child: _Child) -> None:
        child.started = time.monotonic()
        died = partial(self.address.tell, _Died(child))
        address.occupy(child.spec.kind.start(address, died, *child.spec.arguments))

    def _retire(self, name: str) -> None:
        if self._children.pop(name, None):
            self._directory.pop(name).stop()

    async def _restart(self, child: _Child) -> None:
        """Replace a dead child, unless it has been retired meanwhile: another may have its name by now."""
        name = child.spec.name
        while self._children.get(name) is child:
            if time.monotonic() - child.started > 2 * LONGEST_PAUSE:
                child.backoff.reset()
            pause = child.backoff.next()
            logger.error("The {} actor died; a new one starts in {} s", name, pause)
            await self._tasks.sleep(pause)
            if self._children.get(name) is not child:
                return
            try:
                self._start(self._directory[name], child)
            except Exception:
                logger.exception("The {} actor could not start", name)
                continue
            if child.spec.on_restart:
                self._directory[name].tell(child.spec.on_restart)
            return
