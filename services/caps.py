"""Interrupts the turns of runs that are at a cap, and continues those agents once it is raised."""

import asyncio

from loguru import logger

from ..rules.authority import Caller
from ..rules.backoff import Backoff
from ..rules.refusal import Refusal
from ..rules.roster import HUB
from ..store.agents import cap_turns
from ..store.db import topics
from .controller import Controller
from .interrupts import interrupt

_THE_HUB = Caller(HUB, "operator")
_RETRY_SECONDS = 2
_LONGEST_PAUSE = 600  # each try is audited


async def enforce_caps(controller: Controller) -> None:
    """Follow the store, so that a later turn, a link that returns and a restart need no case of their own."""
    tasks: dict[tuple[str, str, str], asyncio.Task[None]] = {}
    with controller.signals.watch(topics.AGENTS) as changed:
        try:
            while True:
                changed.clear()
                due = cap_turns.to_interrupt(controller.db)
                for turn in tasks.keys() - due:
                    tasks.pop(turn).cancel()
                for turn in due - tasks.keys():
                    tasks[turn] = asyncio.create_task(_end_turn(controller, *turn[:2]))
                if cap_turns.to_continue(controller.db):
                    await controller.write(cap_turns.continue_all)
                await changed.wait()
        finally:
            for task in tasks.values():
                task.cancel()


async def _end_turn(controller: Controller, run: str, name: str) -> None:
    """Interrupt until cancelled. The mark comes first, so that a crash cannot leave the agent forgotten."""
    backoff = Backoff(_RETRY_SECONDS, _LONGEST_PAUSE)
    while True:
        try:
            if await controller.write(lambda tx: cap_turns.mark(tx, run, name)):
                await interrupt(controller, _THE_HUB, name)
        except Refusal as refusal:
            logger.warning("The cap could not interrupt {}: {}", name, refusal.message)
        await asyncio.sleep(backoff.next())
