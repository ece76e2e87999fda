"""Blobs on the controller's disk: making room for one, keeping one that has arrived, and freeing them."""

import asyncio
import shutil
from contextlib import suppress

from ..rules.authority import Caller
from ..rules.refusal import Refusal
from ..store.mail import blobs
from .controller import Controller

_ABANDONED_SECONDS = 24 * 3600
_SWEEP_SECONDS = 3600


async def begin(controller: Controller, caller: Caller, sha256: str, size: int) -> bool:
    """Set room aside for a blob, or refuse. Return True if the caller need not supply it."""
    try:
        return await controller.write(lambda tx: blobs.begin(tx, caller, sha256, size))
    except Refusal as refusal:
        if refusal.code not in ("capacity", "storage"):
            raise
    await free_unused(controller, blobs.IDLE_SECONDS)
    return await controller.room.retrying(
        lambda: controller.write(lambda tx: blobs.begin(tx, caller, sha256, size))
    )


async def keep(controller: Controller, sender: str, sha256: str, size: int) -> None:
    """Keep the verified file at `blobs.incoming` as a blob that the sender may name."""
    if replaced := await controller.write(lambda tx: blobs.keep(tx, sender, sha256, size)):
        await asyncio.to_thread(replaced.unlink, missing_ok=True)


async def free_unused(controller: Controller, idle_seconds: float = _ABANDONED_SECONDS) -> None:
    """Delete abandoned uploads, and the blobs that no message or upload names.

    The rows go first, in a commit of their own, so a crash can leave a file too many but never too few.
    """
    await controller.write(lambda tx: blobs.drop_unused(tx, idle_seconds))
    if strays := await controller.read(blobs.strays):
        await controller.write(lambda tx: blobs.discard(tx, strays))
    await asyncio.to_thread(shutil.rmtree, blobs.state_of(controller.db) / blobs.TRASH, ignore_errors=True)


async def sweep_blobs(controller: Controller) -> None:
    """Free what is unused, now and every hour, until cancelled. A hub that never had a file does nothing."""
    arrivals = blobs.state_of(controller.db) / blobs.INCOMING
    while True:
        if arrivals.exists() or arrivals.with_name(blobs.FOLDER).exists():
            with suppress(Refusal, OSError):  # the next round tries again
                await free_unused(controller)
        await asyncio.sleep(_SWEEP_SECONDS)
