"""Work on a link that goes on beside an actor's other flows, and is tried again until it succeeds."""

from collections.abc import Callable, Coroutine
from typing import Any

from ..rules.backoff import Backoff
from ..rules.refusal import Refusal
from .base import Actor, LoopTasks, Reply

_QUICK_SECONDS = 1
_BAD_SOURCE_SECONDS = 600  # finding that out again may take a whole transfer


class Background:
    """Runs `work` on the event loop until it is `done`, is cancelled or loses its link. Then it has `ended`.

    It is `slow` once it has failed or taken a second. `trouble` is why it last failed, until a later attempt
    has lasted a second. `changed` is called on the actor's thread when any of these changes, and `settled`
    is answered once there is no more use in waiting.
    """

    def __init__(
        self,
        actor: Actor,
        tasks: LoopTasks,
        work: Callable[[], Coroutine[Any, Any, None]],
        changed: Callable[[], None],
        *,
        slow: bool,
    ) -> None:
        self.done = self.ended = False
        self.slow = slow
        self.trouble: Refusal | None = None
        self.settled = Reply[None]()
        self._actor, self._tasks, self._work, self._changed = actor, tasks, work, changed
        if slow:
            self._settle()
        actor.spawn(self._run())

    def cancel(self) -> None:
        self.ended = True
        self._tasks.cancel(self._step)

    async def _run(self) -> None:
        backoff = Backoff(0.5)
        while not self.ended:
            self._step = self._tasks.run(self._work())
            self._actor.spawn(self._time(self._step))
            refusal = await _outcome(self._step)
            if self.ended:
                return
            if refusal is None or refusal.code == "link-lost":
                self.done, self.ended, self.trouble = refusal is None, True, None
                self._settle()
                if refusal:  # the actor may not have dropped the link yet
                    await self._tasks.sleep(backoff.next())
                self._changed()
                return
            pause = _BAD_SOURCE_SECONDS if refusal.code == "bad-source" else backoff.next()
            self._step = self._tasks.sleep(pause)
            self._show(refusal)
            await _outcome(self._step)

    async def _time(self, attempt: Reply[None]) -> None:
        await self._tasks.sleep(_QUICK_SECONDS)
        if not (attempt.done() or self.ended):
            self._show(None)

    def _show(self, trouble: Refusal | None) -> None:
        before = self.slow, self.trouble and self.trouble.message
        self.slow, self.trouble = True, trouble
        self._settle()
        if before != (True, trouble and trouble.message):
            self._changed()

    def _settle(self) -> None:
        if not self.settled.done():
            self.settled.set_result(None)


async def _outcome(step: Reply[None]) -> Refusal | None:
    try:
        await step
    except Refusal as refusal:
        return refusal
    return None
