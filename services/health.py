"""What `status` warns of, and what `doctor` tries."""

import asyncio
import time
from dataclasses import replace

from ..actors.node import CallNode
from ..rules.limits import Limits
from ..rules.link.checks import Check
from ..rules.link.wire import Diagnose
from ..rules.refusal import Refusal
from ..store.db import hub
from ..store.db.sql import Session
from ..store.roster import nodes
from ..store.views import concerns
from .controller import Controller

_MOST_CHECKS = 32  # from one node


def warnings(db: Session, limits: Limits) -> list[str]:
    return [f"{each.cause} {each.remedy}".strip() for each in concerns.every(db, limits)]


async def doctor(controller: Controller) -> list[Check]:
    """Real round trips: a commit, and a synced write on every node."""
    try:
        await controller.write(hub.probe)
        checks = [Check("store", "ok", "a write was committed")]
    except Refusal as refusal:
        checks = [Check("store", "failed", refusal.message)]
    live = [node.name for node in nodes.every(controller.db) if node.state != "lost"]
    for found in await asyncio.gather(*(_check_node(controller, name) for name in live)):
        checks += found
    return checks + [Check("hub", "warning", text) for text in warnings(controller.db, controller.limits)]


async def _check_node(controller: Controller, name: str) -> list[Check]:
    try:
        actor = await controller.node(name)
        began = time.perf_counter()
        found = await actor.ask(CallNode(Diagnose()))
    except Refusal as refusal:
        return [Check(f"{name}: link", "failed", refusal.message)]
    trip = Check("link", "ok", f"the helper answered in {1000 * (time.perf_counter() - began):.0f} ms")
    return [replace(check, name=f"{name}: {check.name}") for check in [trip, *found[:_MOST_CHECKS]]]
