"""Works through each target's queue. Each has a task of its own, so one that hangs delays no other."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from functools import partial

from loguru import logger

from ...actors.signals import set_within
from ...rules.backoff import Backoff
from ...rules.refusal import Refusal
from ...rules.work.concerns import Notification, Target
from ...store.db import topics
from ...store.views import notifications
from ..controller import Controller
from ..health import update_concerns
from . import programs, wording
from .pace import Pace

_LONGEST_PAUSE = 300
_SECONDS_TO_FINISH = 2
_STORE_RETRY_SECONDS = 5


@asynccontextmanager
async def sending_notifications(controller: Controller) -> AsyncGenerator[None]:
    """Send notifications while inside. At the end, one that is on its way gets a moment to be recorded."""
    task = asyncio.create_task(_serve_targets(controller))
    try:
        yield
    finally:
        controller.signals.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(task, _SECONDS_TO_FINISH)


async def test_targets(controller: Controller) -> list[Target]:
    """Send a test to every target at once, and return each with its outcome."""
    if not (targets := notifications.targets(controller.db)):
        raise Refusal(
            "no-target", "There is no notification target.", "Add one with `runbus notify add URL`."
        )
    test = wording.for_a_test(controller.public_url(None))
    await asyncio.gather(*(_send(controller, target.id, test) for target in targets))
    return notifications.targets(controller.db)


async def _serve_targets(controller: Controller) -> None:
    await update_concerns(controller)  # what ended while the controller was down is not sent
    served: set[int] = set()
    async with asyncio.TaskGroup() as tasks:
        with controller.signals.watch(topics.NOTIFICATIONS) as changed:
            while not controller.signals.closed:
                changed.clear()
                current = {target.id for target in notifications.targets(controller.db)}
                for target in current - served:
                    tasks.create_task(_serve(controller, target))
                served = current
                await changed.wait()


async def _serve(controller: Controller, target: int) -> None:
    """Send a target its concerns, until it is removed or the controller stops."""
    loop, pace, backoff = asyncio.get_running_loop(), Pace(), Backoff(1, _LONGEST_PAUSE, jitter=0.2)
    retry_at, last_sent = 0.0, None
    with controller.signals.watch(topics.NOTIFICATIONS) as changed:
        while not controller.signals.closed and (found := notifications.find(controller.db, target)):
            changed.clear()
            if found.sent != last_sent:  # it works again, perhaps as a test has shown
                retry_at, last_sent = 0.0, found.sent
                backoff.reset()
            rows, pause = pace.plan(notifications.queued(controller.db, target), loop.time())
            if not rows or loop.time() < retry_at:
                await set_within(changed, retry_at - loop.time() if rows else pause)
                continue
            try:
                tries = notifications.next_tries(controller.db, rows)
                notification = wording.about(rows, tries, controller.public_url(None), words=found.words)
                taken = await _send(controller, target, notification)
            except Exception as error:
                logger.warning("Notification target {} was not served: {}", target, type(error).__name__)
                taken = False
            if taken:
                pace.note_sent((row["kind"] for row in rows), loop.time())
            else:
                retry_at = loop.time() + backoff.next()


async def _send(controller: Controller, target: int, notification: Notification) -> bool:
    """Try a target once, store the outcome, and return whether it took the notification."""
    if not (address := notifications.address(controller.db, target)):
        return False
    if failure := await programs.deliver(address, notification):
        logger.warning("Notification target {} failed: {}", target, failure)
    concerns = [each.id for each in notification.concerns]
    record = partial(notifications.record_try, target=target, concerns=concerns, failure=failure)
    while True:
        try:
            await controller.write(record)
            return not failure
        except Refusal:
            if failure or not concerns:
                raise
            await asyncio.sleep(_STORE_RETRY_SECONDS)  # or a full disk would repeat the notification
