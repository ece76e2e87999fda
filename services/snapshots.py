"""Taking a snapshot, by hand or on the schedule. A process of its own does the copying."""

import asyncio
import os
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from loguru import logger

from ..actors.context import DEADLINE
from ..actors.signals import Signals
from ..rules.authority import Caller
from ..rules.refusal import Refusal
from ..rules.work.snapshots import NewSnapshot, Schedule, Snapshot
from ..store.db import topics
from ..store.db.disk import folder_of
from ..store.retention import bundles
from ..store.retention.snapshots import records, rotation
from ..store.roster import adoption
from . import blobs
from .archival import absolute
from .code import saving
from .controller import Controller

_WRITER = f"{records.__package__}.writing"
_NICENESS = 10  # with more, it would hardly move on a busy machine
_RETRY_SECONDS = 600
# A timer stands still while the machine sleeps, so the clock is read again after this long.
_LONGEST_SLEEP = 600


async def take(controller: Controller, caller: Caller | None, request: NewSnapshot) -> Snapshot:
    """Write a snapshot, or refuse and raise a concern. With no caller, it is the schedule's."""
    output = absolute(request.output)
    if output.is_relative_to(folder_of(controller.db)):
        cause = f"{output} is in the state folder, and would be lost with it."
        raise Refusal("invalid", cause, "Name a folder elsewhere, best on another disk.")
    bundles.check_new(output)
    work = partial(_take, controller, caller, NewSnapshot(str(output), request.skip_damaged))
    return await controller.run_exclusive("A snapshot", lambda tasks: tasks.run(work()))


async def _take(controller: Controller, caller: Caller | None, request: NewSnapshot) -> Snapshot:
    order = await controller.write(lambda tx: records.begin(tx, request, scheduled=not caller))
    try:
        made = await _write(order, controller.signals)
    except Refusal as refusal:
        if not await asyncio.to_thread(Path(order.output).exists):
            await controller.write(lambda tx: records.forget(tx, order.name))
        if caller and refusal.code != "stopping":
            await _note_failure(controller, refusal, scheduled=False)
        raise
    else:
        await controller.write(lambda tx: records.finish(tx, caller, order.name, made))
        return made
    finally:
        with suppress(Refusal, OSError):  # what an archival could not delete meanwhile
            await blobs.free_unused(controller)
            await saving.remove_archived(controller)


async def _write(order: records.Order, signals: Signals) -> Snapshot:
    with bundles.explained(Path(sys.executable)):
        writer = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", _WRITER, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
    with suppress(OSError):  # from here, since its imports alone would slow the mail
        os.setpriority(os.PRIO_PROCESS, writer.pid, os.nice(0) + _NICENESS)
    assert writer.stdin and writer.stdout and writer.stderr
    ended = asyncio.gather(writer.stdout.read(), writer.stderr.read(), writer.wait())
    ended.add_done_callback(lambda _: signals.publish([_WRITER]))
    try:
        writer.stdin.write(msgspec.json.encode(order) + b"\n")
        while not (ended.done() or signals.closed):
            await signals.until(ended.done, _LONGEST_SLEEP, _WRITER)
    finally:
        writer.stdin.close()  # which ends a writer that still runs
    answer, errors, status = await ended
    if signals.closed and not answer:
        cause = "The controller is stopping, so the snapshot was cut short."
        raise Refusal("stopping", cause, "Take another after `runbus start`.")
    try:
        outcome = msgspec.json.decode(answer, type=records.Outcome)
    except msgspec.DecodeError:
        logger.error("The writer of a snapshot ended with status {}: {!r}", status, errors[-4096:])
        cause = f"The process that wrote the snapshot ended with status {status}."
        raise Refusal("internal", cause, "See controller.log.") from None
    if not outcome.snapshot:
        raise Refusal(outcome.code, outcome.message)
    return outcome.snapshot


async def _note_failure(controller: Controller, refusal: Refusal, *, scheduled: bool) -> None:
    cause = f"A {'scheduled ' * scheduled}snapshot failed. {refusal.message}"
    await controller.write(lambda tx: records.note_fault(tx, cause, scheduled=scheduled))


async def take_scheduled(controller: Controller, schedule: Schedule) -> None:
    """Take each snapshot as it falls due and remove the oldest, until cancelled."""
    if not schedule.folder:
        if any(row["scheduled"] for row in records.faults(controller.db)):
            await controller.write(records.end_schedule)
        await asyncio.Event().wait()
        return
    period = schedule.every_hours * 3600
    while True:
        if 0 <= (age := _age(controller)) < period:  # below 0, the clock has gone back
            await asyncio.sleep(min(period - age, _LONGEST_SLEEP))
            continue
        await _until_newest(controller)
        output = f"{schedule.folder}/snapshot-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        try:
            await take(controller, None, NewSnapshot(output, skip_damaged=True))
            for name in await asyncio.to_thread(
                rotation.remove_old, records.scheduled(controller.db), schedule.keep
            ):
                await controller.write(partial(records.forget, name=name))
        except Refusal as refusal:
            if refusal.code not in ("busy", "stopping"):
                await _note_failure(controller, refusal, scheduled=True)
            await asyncio.sleep(min(period, _RETRY_SECONDS))
        await asyncio.sleep(1)  # the next folder needs another name


async def _until_newest(controller: Controller) -> None:
    """Wait while this hub is behind, since its snapshot would pass for the newest in a shared folder."""
    db, signals = controller.db, controller.signals
    await signals.until(lambda: not adoption.is_connecting(db), DEADLINE, topics.AGENTS)
    if why := adoption.why_behind(db):
        cause = f"Scheduled snapshots are paused while this hub is not the newest state: {why}."
        with suppress(Refusal):
            await controller.write(lambda tx: records.note_fault(tx, cause, scheduled=True))
    while adoption.why_behind(db):
        await signals.until(lambda: not adoption.why_behind(db), _LONGEST_SLEEP, topics.AGENTS)
        await asyncio.sleep(1)  # the wait ends at once while the controller stops


def _age(controller: Controller) -> float:
    """Return the seconds since the schedule's newest snapshot, which with none are infinite."""
    for made in filter(None, map(records.view, records.scheduled(controller.db))):
        return time.time() - datetime.fromisoformat(made.taken).timestamp()
    return float("inf")
