"""Concerns, and the targets that are notified of them."""

from typing import Annotated

from litestar import delete, get, post
from litestar.params import JSONBody, PathParameter

from .....rules.work.concerns import Concern, NewTarget, Target
from .....services.notifications import programs, sending
from .....store.views import concern_rows, concerns, notifications
from ...call import BIGGEST, OBSERVE, OWNER, SEND, Call
from ...request_keys import Keyed, once_in_memory

_Id = Annotated[int, PathParameter(ge=0, le=BIGGEST)]


@get("/v1/concerns", access=OBSERVE)
async def list_concerns(request: Call) -> list[Concern]:
    """What needs a human, most urgent first. Those that were dismissed are left out."""
    return await request.controller.read(lambda db: concerns.every(db, request.controller.limits))


@post("/v1/concerns/{concern:int}/dismiss", access=SEND, status_code=200)
async def dismiss_concern(request: Call, concern: _Id, once: Keyed) -> Concern:
    """Stop showing a concern, for every operator. This settles nothing, and if it comes back it is new."""
    dismiss = once(Concern, lambda tx: concern_rows.dismiss(tx, request.caller, concern))
    return await request.controller.write(dismiss)


@get("/v1/notify/targets", access=OBSERVE)
async def list_targets(request: Call) -> list[Target]:
    """The notification targets, without their URLs or arguments."""
    return notifications.targets(request.controller.db)


@post("/v1/notify/targets", access=OWNER)
async def add_target(request: Call, data: JSONBody[NewTarget], once: Keyed) -> Target:
    """Add a target. It is told of the concerns that are open, and of each later one."""
    checked, name = await programs.check(data)
    add = once(Target, lambda tx: notifications.add(tx, request.caller, checked, name))
    return await request.controller.write(add)


@delete("/v1/notify/targets/{target:int}", access=OWNER, status_code=200)
async def remove_target(request: Call, target: _Id, once: Keyed) -> Target:
    """Remove a target, and what is queued for it."""
    remove = once(Target, lambda tx: notifications.remove(tx, request.caller, target))
    return await request.controller.write(remove)


@post("/v1/notify/test", access=OWNER, status_code=200)
async def test_targets(request: Call, once: Keyed) -> list[Target]:
    """Send a test to every target, and wait for them. One that did not take it has a `failure`."""
    return await once_in_memory(request, once, lambda: sending.test_targets(request.controller))
