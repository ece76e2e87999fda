"""Sends the notices that fall due after an agent's turn or exit."""

import asyncio
import time
from datetime import datetime
from functools import partial

from ..store.agents import questions
from ..store.db import topics
from .controller import Controller

_LONGEST_PAUSE_SECONDS = 2  # the clock may have gone back


async def send_notices(controller: Controller) -> None:
    """Review open questions when the store says so, until cancelled. What is due outlasts a restart."""
    with controller.signals.watch(topics.AGENTS) as changed:
        while True:
            changed.clear()
            if not (due := questions.next_review(controller.db)):
                await changed.wait()
                continue
            left = datetime.fromisoformat(due).timestamp() - time.time()
            await asyncio.sleep(min(left, _LONGEST_PAUSE_SECONDS))
            await controller.write(partial(questions.review, until=due))
