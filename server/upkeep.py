"""What the controller repairs by itself while it runs: its jobs, socket and reserve on the disk."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from loguru import logger

from ..client.home import UPKEEP_SECONDS
from ..rules.refusal import Refusal
from ..services.controller import Controller
from ..transport.http.listeners import Listener, OwnerSocket

_RETRY_SECONDS = 2


async def keep_running(job: Callable[[Controller], Awaitable[None]], controller: Controller) -> None:
    """Run a background job until cancelled, and start it again after any error."""
    while True:
        try:
            await job(controller)
        except Exception as error:
            if not isinstance(error, Refusal):  # the store logs why it cannot write
                logger.warning("The job {} failed, and starts again: {!r}", job, error)
        await asyncio.sleep(_RETRY_SECONDS)


async def run_upkeep(controller: Controller, owner: OwnerSocket, listener: Listener) -> None:
    """Rebind the owner's socket if it is removed, and repair the disk's state, until cancelled."""
    while True:
        await asyncio.sleep(UPKEEP_SECONDS)
        with suppress(OSError, Refusal):  # the next round tries again
            if owner.is_gone():
                await listener.move_to(owner.bind(state_lost=bool(controller.disk.lost())))
                logger.warning("The owner's socket was removed, and is now at {}", owner.path)
        await repair_disk(controller)


async def repair_disk(controller: Controller) -> None:
    """Make an empty commit, which refills the reserve and saves what a deleted write-ahead log held."""
    if controller.disk.full or controller.disk.lost():
        with suppress(Refusal):
            await controller.write(lambda _: None)
