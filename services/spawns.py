"""Spawning an agent, and stopping it for its parent."""

from ..actors.node import StartSpawn
from ..rules.authority import Caller
from ..rules.work.templates import NewSpawn, Spawned
from ..store.agents import spawns
from ..store.db import topics
from ..store.db.results import Once
from .controller import Controller

_STOP_SECONDS = 10  # well within the time that an agent's tool waits


async def spawn(controller: Controller, caller: Caller, asked: NewSpawn, once: Once) -> Spawned:
    """Store a spawn with its key, and have its node start it. This does not wait for the start."""
    child = await controller.write(once(Spawned, lambda tx: spawns.create(tx, caller, asked)))
    if node := controller.directory.get(f"node {child.node}"):  # an actor that starts later finds it stored
        node.tell(StartSpawn(child.name, str(caller.run)))
    return child


async def stop(controller: Controller, caller: Caller, agent: str, once: Once) -> Spawned:
    name = await controller.write(once(str, lambda tx: spawns.begin_stop(tx, caller, agent)))
    await controller.signals.until(
        lambda: spawns.view(controller.db, name).state != "stopping", _STOP_SECONDS, topics.AGENTS
    )
    return spawns.view(controller.db, name)
