"""Runs. `{run}` is an id or a name; `-` is an agent's own run, or an operator's only open one."""

from datetime import datetime
from typing import Annotated, Literal

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from ....rules.body import MessageType
from ....rules.records import Run, Waited
from ....rules.requests import ChangeWakes, NewRun
from ....rules.work.usage import ChangeCaps, ModelUsage
from ....services import waits
from ....services.code import creation
from ....store.mail import messages
from ....store.roster import members
from ....store.runs import runs, usage
from ..call import OBSERVE, SEND, Call, Wait, identify
from ..request_keys import Keyed


@post("/v1/runs", access=SEND)
async def create_run(request: Call, data: JSONBody[NewRun], once: Keyed) -> Run:
    """Open a run. Names are unique among open runs."""
    return await creation.create_run(request.controller, request.caller, data, once)


@get("/v1/runs", access=OBSERVE)
async def list_runs(
    request: Call,
    run_state: Annotated[Literal["open", "closed"] | None, QueryParameter(name="state")] = None,
    name: Annotated[str | None, QueryParameter(max_length=200)] = None,
    before: FromQuery[datetime | None] = None,
    since: FromQuery[datetime | None] = None,
) -> list[Run]:
    """The retained runs that fit, oldest first.

    `name` may hold * and ?. `before` and `since` go by when a run closed, or else by when it was made.
    """
    return await request.controller.read(lambda db: runs.matching(db, run_state, name, before, since))


@get("/v1/runs/{run:str}", access=OBSERVE)
async def get_run(request: Call, run: FromPath[str]) -> Run:
    """A run, with its deliveries counted by state."""
    db = request.controller.db
    return runs.view(db, runs.find(db, request.caller, run))


@post("/v1/runs/{run:str}/close", access=SEND, status_code=200)
async def close_run(request: Call, run: FromPath[str], once: Keyed) -> Run:
    """Close a run for good. A refusal lists what is in the way."""
    return await request.controller.close_run(request.caller, run, once)


@post("/v1/runs/{run:str}/wakes", access=SEND, status_code=200)
async def change_wakes(request: Call, run: FromPath[str], data: JSONBody[ChangeWakes], once: Keyed) -> Run:
    """Switch agents' waking on or off, refill its budget, or pause or resume all wakes."""
    return await request.controller.write_with_room(
        once(Run, lambda tx: runs.change_wakes(tx, request.caller, run, data))
    )


@post("/v1/runs/{run:str}/caps", access=SEND, status_code=200)
async def change_caps(request: Call, run: FromPath[str], data: JSONBody[ChangeCaps], once: Keyed) -> Run:
    """Set or remove the caps on a run's tokens and estimated cost. Below both, its work goes on."""
    return await request.controller.write(
        once(Run, lambda tx: runs.change_caps(tx, request.caller, run, data))
    )


@get("/v1/runs/{run:str}/usage", access=OBSERVE)
async def get_usage(request: Call, run: FromPath[str]) -> list[ModelUsage]:
    """The tokens and estimated cost of each agent and model. The run itself has the totals and the caps."""
    run = request.run_id(run)
    return await request.controller.read(lambda db: usage.by_model(db, run))


@get("/v1/runs/{run:str}/wait", access=OBSERVE)
async def wait_in_run(
    request: Call,
    run: FromPath[str],
    sender: FromQuery[list[str] | None] = None,
    type: FromQuery[MessageType | None] = None,
    after: FromQuery[str | None] = None,
    exited: FromQuery[str | None] = None,
    wait: Wait = 0,
) -> Waited:
    """The first message that fits, stored or to come after the message `after`; or the exit of an agent."""
    controller, caller, run = request.controller, request.caller, request.run_id(run)
    wanted = None
    # An empty filter, as from a script's unset variable, is looked up and so refused.
    if exited is None or (sender, type, after) != (None, None, None):
        position = 0 if after is None else messages.find(controller.db, caller, run, after)["id"]
        wanted = waits.Wanted(position, members.names_of(controller.db, sender or [], run), type)
    waited = await waits.in_run(controller, caller, run, wanted, exited, wait)
    identify(request)
    return waited
