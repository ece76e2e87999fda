"""Outbox items that the hub refused."""

from litestar import post
from litestar.params import FromPath, JSONBody

from ....rules.authority import Access
from ....rules.requests import Seen
from ....rules.roster import Cleared
from ....store.agents import rejections
from ....store.db.sql import Transaction
from ....store.roster import members
from ..call import LAUNCH, Call, InRun
from ..request_keys import Keyed


@post("/v1/rejections/seen", access=Access("send", ("launched",)), status_code=204)
async def mark_rejections_seen(request: Call, data: JSONBody[Seen]) -> None:
    """A launched agent's tool has shown it these refusals of its own, so they need no human."""
    name = request.caller.name
    await request.controller.write(lambda tx: rejections.mark_seen(tx, name, data.digests))


@post("/v1/agents/{agent:str}/clear-rejects", access=LAUNCH, status_code=200)
async def clear_rejects(request: Call, agent: FromPath[str], once: Keyed, run: InRun = None) -> Cleared:
    """Its refusals so far stop counting against the `rejects` limit, and are no warning any more."""
    caller, run = request.caller, request.run_filter(run)

    def clear(tx: Transaction) -> Cleared:
        name = members.find(tx, agent, run)["name"]
        return Cleared(name, rejections.clear(tx, caller, name))

    return await request.controller.write(once(Cleared, clear))
