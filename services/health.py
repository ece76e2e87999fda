"""The hub's health: its concerns, which `status` warns of, and the checks of `doctor`."""

import asyncio
import time
from dataclasses import replace

from loguru import logger

from ..actors.node import CallNode
from ..actors.signals import set_within
from ..rules.authority import Caller
from ..rules.engines import EngineTrial, check_options, options_of
from ..rules.git.diagnosis import check_git
from ..rules.git.runner import OLDEST_ON_CONTROLLER
from ..rules.limits import Limits
from ..rules.link.checks import Check, Diagnose, TryEngine
from ..rules.link.space import low_space
from ..rules.refusal import Refusal
from ..store.db import audit, disk, hub, topics
from ..store.db.sql import Session
from ..store.roster import members, nodes
from ..store.runs import repositories
from ..store.views import concern_rows, concerns
from .controller import Controller

_MOST_CHECKS = 32  # from one node
_TRIAL_SECONDS = 110
_COALESCE_SECONDS = 0.4  # the commits of this long share one survey
_SHORTEST_PAUSE = 0.05  # also when a commit is urgent
_POLL_SECONDS = 1
_RETRY_SECONDS = 5


def warnings(db: Session, limits: Limits) -> list[str]:
    """Return each concern as text, most urgent first."""
    return [f"{each.cause} {each.remedy}".strip() for each in concerns.every(db, limits)]


async def track_concerns(controller: Controller) -> None:
    """Update the stored concerns after commits, when the clock changes one, and when free space does."""
    folder = disk.folder_of(controller.db)
    with controller.signals.watch(topics.CONCERNS) as urgent:
        while True:
            urgent.clear()
            with controller.signals.watch(topics.EVENTS) as committed:
                had_space = low_space(folder) is None
                due = await update_concerns(controller)
                # Polled, since free space announces nothing and the wall clock can jump.
                while (
                    not committed.is_set() and time.time() < due and had_space == (low_space(folder) is None)
                ):
                    await set_within(committed, min(_POLL_SECONDS, due - time.time()))
            if committed.is_set():  # other commits have no listener now, and so cost nothing
                await asyncio.sleep(_SHORTEST_PAUSE)
                await set_within(urgent, _COALESCE_SECONDS - _SHORTEST_PAUSE)


async def update_concerns(controller: Controller) -> float:
    """Write only if a concern started or ended. Return when to look again if nothing is committed."""
    try:
        survey = await controller.read(lambda db: concerns.survey_hub(db, controller.limits))
        if any(concern_rows.changes(controller.db, survey)):
            # Surveyed again, since a read can straddle a commit.
            await controller.write(lambda tx: concern_rows.record(tx, concerns.survey_hub(tx, tx.limits)))
        return survey.valid_until
    except Exception as error:
        if not isinstance(error, Refusal):  # the store logs why it cannot write
            logger.warning("The concerns could not be updated: {!r}", error)
        return time.time() + _RETRY_SECONDS


async def doctor(controller: Controller) -> list[Check]:
    """Check the hub with a real commit, and every node with a synced write. Concerns come last."""
    try:
        await controller.write(hub.probe)
        checks = [Check("store", "ok", "a write was committed")]
    except Refusal as refusal:
        checks = [Check("store", "failed", refusal.message)]
    live = [node.name for node in nodes.every(controller.db) if node.state != "lost"]
    if with_code := repositories.open_runs(controller.db):
        checks.append(await asyncio.to_thread(check_git, OLDEST_ON_CONTROLLER))
    for found in await asyncio.gather(*(_check_node(controller, name, with_code) for name in live)):
        checks += found
    return checks + [Check("hub", "warning", text) for text in warnings(controller.db, controller.limits)]


async def try_engine(controller: Controller, caller: Caller, trial: EngineTrial) -> Check:
    """Have a node run a short command with these options of a launch."""
    check_options(trial)
    actor = await controller.node(trial.node)
    given = ", ".join(f"{name}={value}" for name, value in options_of(trial).items() if value is not None)
    await controller.write(lambda tx: audit.record(tx, caller, "node.try", trial.node, given or None))
    check = await actor.ask(CallNode(TryEngine(trial), _TRIAL_SECONDS))
    return replace(check, name=f"{trial.node}: {check.name}")


async def _check_node(controller: Controller, name: str, with_code: list[str]) -> list[Check]:
    """Check a node. If runs have a repository it needs git, but only once it has one of their agents."""
    try:
        actor = await controller.node(name)
        began = time.perf_counter()
        found = await actor.ask(CallNode(Diagnose(git=bool(with_code))))
    except Refusal as refusal:
        return [Check(f"{name}: link", "failed", refusal.message)]
    if not any(row["node"] == name and row["run"] in with_code for row in members.active(controller.db)):
        found = [
            replace(it, result="warning") if (it.name, it.result) == ("git", "failed") else it for it in found
        ]
    trip = Check("link", "ok", f"the helper answered in {1000 * (time.perf_counter() - began):.0f} ms")
    return [replace(check, name=f"{name}: {check.name}") for check in [trip, *found[:_MOST_CHECKS]]]
