"""Spawns: what an agent with `may_launch` does to agents of its own."""

from litestar import post
from litestar.params import FromPath, JSONBody

from .....actors.node import StartSpawn
from .....rules.authority import Access
from .....rules.records import Interrupted
from .....rules.work.templates import NewSpawn, Spawned
from .....services.interrupts import interrupt
from .....store.agents import spawns
from .....store.db import topics
from ...call import Call
from ...request_keys import Keyed

_LAUNCHED = Access(None, ("launched",))
_STOP_SECONDS = 10  # well within the time that an agent's tool waits


@post("/v1/spawns", access=_LAUNCHED, status_code=200)
async def spawn(request: Call, data: JSONBody[NewSpawn], once: Keyed) -> Spawned:
    """Start an agent from one of the run's templates. If it fails to start, a notice says so."""
    controller, caller = request.controller, request.caller
    child = await controller.write(once(Spawned, lambda tx: spawns.create(tx, caller, data)))
    if node := controller.directory.get(f"node {child.node}"):  # an actor that starts later finds it stored
        node.tell(StartSpawn(child.name, str(caller.run)))
    return child


@post("/v1/spawns/{agent:str}/stop", access=_LAUNCHED, status_code=200)
async def stop_spawn(request: Call, agent: FromPath[str], once: Keyed) -> Spawned:
    """Stop an agent that the caller spawned. This is final, and goes on if the answer says `stopping`."""
    controller, caller = request.controller, request.caller
    name = await controller.write(once(str, lambda tx: spawns.begin_stop(tx, caller, agent)))
    await controller.signals.until(
        lambda: spawns.view(controller.db, name).state != "stopping", _STOP_SECONDS, topics.AGENTS
    )
    return spawns.view(controller.db, name)


@post("/v1/spawns/{agent:str}/interrupt", access=_LAUNCHED, status_code=200)
async def interrupt_spawn(request: Call, agent: FromPath[str], once: Keyed) -> Interrupted:
    """End the running turn of an agent that the caller spawned. It keeps its session."""
    controller, caller = request.controller, request.caller
    name = once.recall(controller.db, str) or spawns.own_child(controller.db, caller, agent)
    return await interrupt(controller, caller, name, once)
