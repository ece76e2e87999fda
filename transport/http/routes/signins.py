"""Signing in to the web console, and out."""

from litestar import delete, get, post
from litestar.params import JSONBody

from ....actors.base import Reply
from ....rules.records import Token
from ....rules.signins import CODE_SECONDS, NewSignIn, Redeem, SignIn
from ....store.roster import signins
from ..call import OBSERVE, PUBLIC, Call, Confirmation
from ..request_keys import Keyed, once_in_memory


def _codes(request: Call) -> signins.Codes:
    return request.app.state.setdefault("codes", signins.Codes())


@post("/v1/signins", access=OBSERVE)
async def create_signin(request: Call, data: JSONBody[NewSignIn]) -> SignIn:
    """A single-use code for the console. Its link is `URL/#signin=CODE`."""
    site = request.site
    url = site.public_url if site.public_url.startswith("https:") else site.url
    asker = signins.limited(request.caller, data)
    code = _codes(request).issue(request.controller.db, asker, data.device)
    return SignIn(url, code, CODE_SECONDS, list(asker.scopes))


@post("/v1/session", access=PUBLIC, security=[{}])
async def begin_session(request: Call, data: JSONBody[Redeem], once: Keyed) -> Token:
    """Trade a sign-in code for a token in the name of whoever asked for it, with the scopes asked for."""

    def begin() -> Reply[Token]:
        asker, device = _codes(request).spend(data.code)
        return request.controller.write(lambda tx: signins.begin(tx, asker, device))

    return await once_in_memory(request, once, begin)  # a code works once, and ends with the controller


@get("/v1/session", access=OBSERVE)
async def get_session(request: Call) -> signins.TokenUse:
    """The caller's console session, and what signing out would end."""
    return await request.controller.read(lambda db: signins.own(db, request.caller))


@delete("/v1/session", access=OBSERVE)
async def end_session(request: Call, confirmation: Confirmation = None) -> None:
    """Sign out. This revokes the session's token, and so the grants of the agents that it launched."""
    await request.controller.write(lambda tx: signins.end(tx, request.caller, confirmation))
