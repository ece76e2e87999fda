"""Snapshots. Taking one names a path on the controller, so it is the owner's."""

from litestar import post
from litestar.params import JSONBody

from ....rules.work.snapshots import NewSnapshot, Snapshot
from ....services import snapshots
from ..call import OWNER, Call
from ..request_keys import Keyed, once_in_memory


@post("/v1/snapshots", access=OWNER, status_code=200)
async def take_snapshot(request: Call, data: JSONBody[NewSnapshot], once: Keyed) -> Snapshot:
    """Copy the working hub to a new folder, with its files and repositories and without its secrets."""
    return await once_in_memory(
        request, once, lambda: snapshots.take(request.controller, request.caller, data)
    )
