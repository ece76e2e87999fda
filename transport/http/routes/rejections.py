"""Outbox items that the hub refused."""

from litestar import post
from litestar.params import FromPath, JSONBody

from ....rules.authority import Access
from ....rules.rejects import Cleared, Seen
from ....store import members, rejections
from ..call import LAUNCH, Call, InRun


@post("/v1/rejections/seen", access=Access("send", ("launched",)), status_code=204)
async def mark_rejections_seen(request: Call, data: JSONBody[Seen]) -> None:
    """A launched agent's tool has shown it these refusals of its own, so they need no human."""
    name = request.caller.name
    await request.controller.write(lambda tx: rejections.mark_seen(tx, name, data.digests))


@post("/v1/agents/{agent:str}/clear-rejects", access=LAUNCH, status_code=200)
async def clear_rejects(request: Call, agent: FromPath[str], run: InRun = None) -> Cleared:
    """Its refusals so far stop counting against the `rejects` limit, and are no warning any more."""
    controller, caller = request.controller, request.caller
    name = members.find(controller.db, agent, request.run_filter(run))["name"]
    return Cleared(name, await controller.write(lambda tx: rejections.clear(tx, caller, name)))


ROUTES = [mark_rejections_seen, clear_rejects]
