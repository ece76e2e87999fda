"""Federation, as operators see it: the switch, the public URL and the peers."""

from typing import Annotated

from litestar import delete, get, post, put
from litestar.params import JSONBody, QueryParameter

from ....rules.federation import Federation, NewPeer, NewPublicUrl, Switch
from ....rules.link.checks import Check
from ....store.federation import peers
from ..call import ADMIN, OBSERVE, Call, Confirmation
from ..request_keys import Keyed

Which = Annotated[str, QueryParameter(description="The peer's URL, or its `host[:port]`.")]


@get("/v1/federation", access=OBSERVE)
async def get_federation(request: Call) -> Federation:
    """Whether this hub federates, and with whom."""
    return peers.view(request.controller.db)


@put("/v1/federation", access=ADMIN)
async def switch_federation(
    request: Call, data: JSONBody[Switch], once: Keyed, confirmation: Confirmation = None
) -> Federation:
    """Turn federation on or off. Off, mail that is queued for peers fails."""
    if data.enabled:
        request.site.gateway.prepare()
    return await request.controller.write(
        once(Federation, lambda tx: peers.switch(tx, request.caller, data, confirmation))
    )


@post("/v1/federation/url", access=ADMIN, status_code=200)
async def set_public_url(request: Call, data: JSONBody[NewPublicUrl], once: Keyed) -> Federation:
    """Change the URL under which every agent of this hub is known."""
    return await request.controller.write(
        once(Federation, lambda tx: peers.set_public_url(tx, request.caller, data))
    )


@post("/v1/peers", access=ADMIN, status_code=200)
async def add_peer(request: Call, data: JSONBody[NewPeer], once: Keyed) -> Federation:
    """Trust a hub. No request is made, so it need not be running."""
    changed = await request.controller.write(
        once(Federation, lambda tx: peers.add(tx, request.caller, data.url))
    )
    await request.site.gateway.start_peers()
    return changed


@delete("/v1/peers", access=ADMIN, status_code=200)
async def remove_peer(
    request: Call, peer: Which, once: Keyed, confirmation: Confirmation = None
) -> Federation:
    """Stop trusting a hub. Mail that is queued for it fails; what it sent stays."""
    return await request.controller.write(
        once(Federation, lambda tx: peers.remove(tx, request.caller, peer, confirmation))
    )


@post("/v1/peers/check", access=ADMIN, status_code=200)
async def check_peer(request: Call, peer: Which) -> list[Check]:
    """Make real requests to a peer, and have its queued mail tried at once."""
    checks = await request.site.gateway.check(peer)
    await request.site.gateway.start_peers()
    return checks
