"""What all actors share: typed messages, replies that never hang, and handlers that never block.

An actor handles a message in a coroutine that runs on the actor's own thread. Where it awaits the
store or the network, the outcome comes back through its mailbox like any other message. So a flow
reads top to bottom, and the actor's state is still touched by one thread only.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import pykka

from ..rules.refusal import Refusal

R = TypeVar("R")
Flow = Coroutine[Any, Any, Any]

MOST_QUEUED = 2048
_CROWD, _CROWD_SECONDS = 8, 0.1


class ActorMessage(Generic[R]):
    """A request whose answer is an `R`."""


class Reply(Future[R]):
    """An answer to come, which an actor or the event loop can await.

    A pykka future cannot serve: awaiting one blocks the whole loop.
    """

    def __await__(self) -> Generator[Any, None, R]:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            yield self
        else:
            # A caller that gives up cancels only its own wait; the request still runs to its end.
            arrived = loop.create_future()
            self.add_done_callback(lambda _: call_on(loop, _release, arrived))
            yield from arrived
        return self.result()


def _release(waiter: "asyncio.Future[None]") -> None:
    if not waiter.done():
        waiter.set_result(None)


def call_on(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *args: object) -> None:
    """Schedule a call on the loop, from any thread."""
    with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
        loop.call_soon_threadsafe(function, *args)


def unavailable(name: str) -> Refusal:
    return Refusal(
        "unavailable", f"The controller's {name} actor is restarting or has stopped.", "Try again."
    )


@dataclass(frozen=True)
class _Asked:
    message: ActorMessage[Any]
    reply: Reply[Any] | None


@dataclass(frozen=True)
class _Resume:
    flow: Flow
    reply: Reply[Any] | None


class Address:
    """A stable handle on an actor, which stays valid when the supervisor replaces the actor."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._actor: pykka.ActorRef[Any] | None = None
        self._open: set[Reply[Any]] = set()
        self._crowded_until = 0.0
        self._vacant = threading.Event()

    @property
    def alive(self) -> bool:
        return self._actor is not None

    @property
    def crowded(self) -> bool:
        """Whether requests have been queueing up here just now."""
        return time.monotonic() < self._crowded_until

    def ask(self, message: ActorMessage[R]) -> Reply[R]:
        """Send a request. Its reply fails with `unavailable` if the actor is gone, or ends first."""
        reply = Reply[R]()
        with self._lock:
            if self._actor:
                self._open.add(reply)
                with suppress(pykka.ActorDeadError):  # `vacate` is about to fail the reply
                    self._actor.tell(_Asked(message, reply))
                return reply
        reply.set_exception(unavailable(self.name))
        return reply

    def offer(self, message: ActorMessage[R]) -> Reply[R]:
        """Ask on behalf of an API caller: refuse with `overloaded` when too much is queued."""
        if len(self._open) >= MOST_QUEUED:
            raise Refusal("overloaded", "The controller has too many requests queued.", "Try again shortly.")
        if len(self._open) >= _CROWD:
            self._crowded_until = time.monotonic() + _CROWD_SECONDS
        return self.ask(message)

    def tell(self, message: ActorMessage[Any]) -> None:
        """Send a message that has no reply and may be lost, since a new actor would find it in the store."""
        if actor := self._actor:
            with suppress(pykka.ActorDeadError):
                actor.tell(_Asked(message, None))

    def answer(self, reply: Reply[R] | None, outcome: R | BaseException) -> None:
        with self._lock:
            if reply is None or reply not in self._open:
                return
            self._open.remove(reply)
        if isinstance(outcome, BaseException):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)

    def occupy(self, actor: "pykka.ActorRef[Any]") -> None:
        self._vacant = threading.Event()
        self._actor = actor

    def vacate(self) -> None:
        """Fail every request that the actor took and did not answer."""
        with self._lock:
            self._actor = None
            orphans, self._open = self._open, set()
        for reply in orphans:
            reply.set_exception(unavailable(self.name))
        self._vacant.set()

    def stop(self) -> None:
        """Block until the actor has handled its mailbox and released what it holds."""
        if actor := self._actor:
            # pykka's own wait ends at once for an actor that is failing, or never if it fails just then.
            actor.stop(block=False)
            self._vacant.wait()


class Actor(pykka.ThreadingActor):
    """The base of all actors. A `Refusal` fails one request; any other error ends the actor."""

    use_daemon_thread = True

    def __init__(self, address: Address, died: Callable[[], None]) -> None:
        super().__init__()
        self.address = address
        self._died = died
        # If only its reply held a flow, collecting a stopped actor could close it in the middle of closing.
        self._suspended: set[Flow] = set()

    @staticmethod
    def _create_actor_inbox() -> Any:
        return queue.SimpleQueue[Any]()  # in C, and several times faster than pykka's default

    async def handle(self, message: ActorMessage[Any]) -> Any:
        raise NotImplementedError(message)

    def release(self) -> None:
        """Give up what the actor holds, whether it stopped or failed."""

    def receive(self, message: ActorMessage[Any], reply: Reply[Any] | None) -> None:
        self._step(self.handle(message), reply)

    def spawn(self, flow: Flow) -> None:
        """Run a flow that nobody waits for, up to its first await."""
        self._step(flow, None)

    def on_receive(self, message: _Asked | _Resume) -> None:
        if isinstance(message, _Resume):
            self._step(message.flow, message.reply)
        else:
            self.receive(message.message, message.reply)

    def on_stop(self) -> None:
        try:
            self.release()
        finally:
            self.address.vacate()

    def on_failure(self, exception_type: object, exception_value: object, traceback: object) -> None:
        try:
            self.on_stop()
        finally:
            self._died()

    def _step(self, flow: Flow, reply: Reply[Any] | None) -> None:
        self._suspended.discard(flow)
        try:
            awaited: Reply[Any] = flow.send(None)
        except StopIteration as end:
            self.address.answer(reply, end.value)
        except Refusal as refusal:
            if reply is None:
                raise
            self.address.answer(reply, refusal)
        else:
            self._suspended.add(flow)
            awaited.add_done_callback(partial(self._requeue, _Resume(flow, reply)))

    def _requeue(self, resume: _Resume, _: object) -> None:
        with suppress(pykka.ActorDeadError):
            self.actor_ref.tell(resume)


class LoopTasks:
    """Runs an actor's I/O on the event loop, and hands each outcome back as a `Reply`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._tasks: dict[Reply[Any], asyncio.Task[Any]] = {}

    def run(self, coroutine: Coroutine[Any, Any, R]) -> Reply[R]:
        reply = Reply[R]()
        call_on(self._loop, self._begin, coroutine, reply)
        return reply

    def sleep(self, seconds: float) -> Reply[None]:
        return self.run(asyncio.sleep(seconds))

    def call(self, function: Callable[[], object]) -> None:
        call_on(self._loop, function)

    def cancel(self, reply: Reply[Any]) -> None:
        """Cancel the work behind a reply, if it still runs. The reply then fails with `cancelled`."""
        call_on(self._loop, self._cancel, reply)

    def cancel_all(self) -> None:
        self.call(lambda: [task.cancel() for task in self._tasks.values()])

    def _cancel(self, reply: Reply[Any]) -> None:
        if task := self._tasks.get(reply):
            task.cancel()
            task.add_done_callback(
                lambda _: reply.done() or reply.set_exception(Refusal("cancelled", "It was cancelled."))
            )

    def _begin(self, coroutine: Flow, reply: Reply[Any]) -> None:
        task = self._loop.create_task(coroutine)
        self._tasks[reply] = task
        task.add_done_callback(partial(self._end, reply))

    def _end(self, reply: Reply[Any], task: "asyncio.Task[Any]") -> None:
        del self._tasks[reply]
        if task.cancelled():
            return
        if error := task.exception():
            reply.set_exception(error)
        else:
            reply.set_result(task.result())
