"""Spawns: what an agent with `may_launch` does to agents of its own."""

from litestar import post
from litestar.params import FromPath, JSONBody

from .....rules.authority import Access
from .....rules.records import Interrupted
from .....rules.work.templates import NewSpawn, Spawned
from .....services import spawns
from .....services.interrupts import interrupt
from .....store.agents.spawns import own_child
from ...call import Call
from ...request_keys import Keyed

_LAUNCHED = Access(None, ("launched",))


@post("/v1/spawns", access=_LAUNCHED, status_code=200)
async def spawn(request: Call, data: JSONBody[NewSpawn], once: Keyed) -> Spawned:
    """Start an agent from one of the run's templates. If it fails to start, a notice says so."""
    return await spawns.spawn(request.controller, request.caller, data, once)


@post("/v1/spawns/{agent:str}/stop", access=_LAUNCHED, status_code=200)
async def stop_spawn(request: Call, agent: FromPath[str], once: Keyed) -> Spawned:
    """Stop an agent that the caller spawned. This is final, and goes on if the answer says `stopping`."""
    return await spawns.stop(request.controller, request.caller, agent, once)


@post("/v1/spawns/{agent:str}/interrupt", access=_LAUNCHED, status_code=200)
async def interrupt_spawn(request: Call, agent: FromPath[str], once: Keyed) -> Interrupted:
    """End the running turn of an agent that the caller spawned. It keeps its session."""
    controller, caller = request.controller, request.caller
    name = once.recall(controller.db, str) or own_child(controller.db, caller, agent)
    return await interrupt(controller, caller, name, once)
