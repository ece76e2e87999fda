"""Setting a run's templates, and removing their variables' values from nodes when the run or node goes."""

import asyncio
from contextlib import suppress
from functools import partial

from loguru import logger

from ..actors.node import CallNode
from ..rules.authority import Caller
from ..rules.link.templates import KeepTemplates, Values
from ..rules.refusal import Refusal
from ..rules.work.templates import Template
from ..store.agents import launches, templates
from ..store.db import topics
from ..store.db.sql import Row
from ..store.runs import runs
from .controller import Controller

_RETRY_SECONDS = 5


async def put(
    controller: Controller,
    caller: Caller,
    run: str,
    wanted: dict[str, Template],
    max_spawns: int | None = None,
) -> None:
    """Replace a run's templates: find each program on its nodes, give those the values, and store the rest.

    It is safe to repeat. A node that is down is passed over if it has the same templates already.
    """
    db = controller.db
    runs.check_open(runs.by_id(db, run))
    templates.check(db, wanted, max_spawns)
    before, placed = templates.stored(db, run), templates.Placed()
    values: dict[str, dict[str, Values]] = {}

    async def resolve(name: str, node: str) -> None:
        launch = templates.on_node(wanted[name], node)
        with templates.naming(name):
            try:
                placed[name, node] = (
                    launch,
                    await (await controller.node(node)).ask(CallNode(launches.resolve_in(db, run, launch))),
                )
                values.setdefault(node, {})[name] = Values(launch.env, launch.local_env)
            except Refusal as refusal:
                earlier = before.get((name, node))
                if (
                    refusal.code != "node-down"
                    or not earlier
                    or earlier[0] != templates.without_values(launch)
                ):
                    raise
                placed[name, node] = earlier

    await asyncio.gather(*(resolve(name, node) for name, it in wanted.items() for node in it.nodes))
    if values:
        note = partial(templates.hold, run=run, given=values)
        await controller.write(note)
        try:
            for node, given in values.items():
                await _keep(controller, node, run, given)
        finally:
            await controller.write(note)  # the run may have closed meanwhile, and the first note be gone
    await controller.write(lambda tx: templates.put(tx, caller, run, placed, max_spawns))
    for node in {*templates.holders(db, run)} - {node for _, node in placed}:
        with suppress(Refusal):  # then they go when the run closes
            await _keep(controller, node, run, {})


async def remove_left_over(controller: Controller) -> None:
    """Remove closed runs' values from each node once it is connected, until cancelled."""
    with controller.signals.watch(topics.RUNS, topics.AGENTS) as changed:
        while True:
            changed.clear()
            removed = await asyncio.gather(
                *(_remove(controller, it) for it in templates.left_over(controller.db))
            )
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), None if all(removed) else _RETRY_SECONDS)


async def remove_from(controller: Controller, node: str) -> bool:
    """Remove every run's values from a node that is being removed. Return whether it now has none."""
    if address := controller.directory.get(f"node {node}"):  # the store no longer knows the node
        with suppress(Refusal):
            for holder in templates.held_by(controller.db, node):
                await address.ask(CallNode(KeepTemplates(holder["run_id"], {})))
                await controller.write(partial(templates.release, holder=holder["id"]))
    return not templates.held_by(controller.db, node)


async def _remove(controller: Controller, holder: Row) -> bool:
    try:
        await _keep(controller, holder["node"], holder["run_id"], {})
        await controller.write(lambda tx: templates.release(tx, holder["id"]))
    except Refusal as refusal:
        logger.debug("Templates' values stay on {} for now: {!r}", holder["node"], refusal.message)
        return False
    return True


async def _keep(controller: Controller, node: str, run: str, values: dict[str, Values]) -> None:
    await (await controller.node(node)).ask(CallNode(KeepTemplates(run, values)))
