"""Lets a request that meets a limit wait while automatic archival frees room for it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..rules.limits import FREED_BY_ARCHIVAL, Full
from ..rules.refusal import Refusal

R = TypeVar("R")
T = TypeVar("T")

_WAIT_SECONDS = 40  # less than a client waits for its answer


class Room:
    """The limits that requests wait on. Automatic archival `answer`s each. Used on the event loop only."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder  # where automatic archival writes, if it is on
        self.asked = asyncio.Event()
        self.wanted: dict[str, asyncio.Future[bool]] = {}

    async def retrying(self, attempt: Callable[[], Awaitable[R]]) -> R:
        """Run `attempt`, and again each time that it is refused at a limit and archival has done its part."""
        deadline, hopeful = None, bool(self.folder)
        while True:
            try:
                return await attempt()
            except Full as full:
                if not hopeful or full.limit not in FREED_BY_ARCHIVAL:
                    raise
                deadline = deadline or asyncio.get_running_loop().time() + _WAIT_SECONDS
                # After a no it tries once more, since the last closed run may have just gone.
                hopeful = await self._ask(full.limit, deadline)

    async def retrying_each(
        self, attempt: Callable[[list[T]], Awaitable[list[R | Refusal]]], items: list[T]
    ) -> list[R | Refusal]:
        """Do the same for a batch, from its first item that met a limit, unless a later one has passed it."""
        verdicts, start = list[R | Refusal](), 0

        async def rest() -> None:
            nonlocal start
            verdicts[start:] = await attempt(items[start:])
            for at, verdict in enumerate(verdicts[start:], start):
                if isinstance(verdict, Full):
                    if all(isinstance(each, Refusal) for each in verdicts[at:]):
                        start = at
                        raise verdict
                    return

        try:
            await self.retrying(rest)
        except Refusal as refusal:
            if not verdicts or refusal.code != "capacity":
                raise
        return verdicts

    def answer(self, limit: str, *, freed: bool) -> None:
        if waiting := self.wanted.pop(limit, None):
            waiting.set_result(freed)

    async def _ask(self, limit: str, deadline: float) -> bool:
        waiting = self.wanted.setdefault(limit, asyncio.get_running_loop().create_future())
        self.asked.set()
        try:
            async with asyncio.timeout_at(deadline):
                return await asyncio.shield(waiting)
        except TimeoutError:
            cause = f"The `{limit}` limit is reached, and automatic archival has not yet freed enough."
            raise Refusal("capacity", cause, "Try again shortly.") from None
