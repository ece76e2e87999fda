"""The routes that other hubs call. They take no token, and answer 404 while federation is off."""

from contextlib import suppress
from ipaddress import IPv6Address, ip_network
from typing import Any

from litestar import Response, get, post
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, FromQuery

from ....rules.activity import actor_uri
from ....rules.federation import authority_of
from ....rules.refusal import Refusal, quote
from ....store.db.sql import Row
from ....store.roster import identities
from ...federation import documents
from ..call import PUBLIC, Call
from ..errors import as_refusal, describe

Document = dict[str, Any]

_OPEN: dict[str, Any] = {"access": PUBLIC, "security": [{}]}
_STATUSES = {"not-a-peer": 403, "peer-unreachable": 503}
_HEADERS = {
    401: {"WWW-Authenticate": 'Signature headers="(request-target) host date digest"'},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
# The hub's own messages for these codes name its runs, limits and files.
_TEMPORARY = ("capacity", "recipient-full", "overloaded", "unavailable", "storage")
_OWN_FAULT = ("bad-settings", "bad-path", "damaged")


def _hub(request: Call) -> str:
    if not request.site.gateway.is_on:
        raise NotFoundException
    return request.site.public_url


def _find_actor(request: Call, name: str) -> Row:
    if not (found := identities.find_local(request.controller.db, name)):
        raise Refusal("unknown-agent", f"There is no agent {quote(name)}.", "Check the name.")
    return found


def _redacted(refusal: Refusal) -> Refusal:
    if refusal.code in _TEMPORARY or refusal.code in _OWN_FAULT:
        return Refusal(refusal.code, "This hub cannot take it just now.", "Try again later.")
    return refusal


def _source(request: Call, headers: dict[str, str]) -> str:
    """Return the sender's network address. A declared proxy puts it last in X-Forwarded-For."""
    address = request.client.host if request.client else ""
    if request.app.state.server.behind_proxy:
        address = headers.get("x-forwarded-for", address).rpartition(",")[2].strip()
    with suppress(ValueError):  # one IPv6 host has a whole network to choose from
        return str(IPv6Address(address).ipv4_mapped or ip_network(f"{address}/64", strict=False))
    return address[:64]


def public_actor(request: Call, name: str) -> Document:
    hub = _hub(request)
    human = _find_actor(request, name)["kind"] == "operator"
    try:
        return documents.public_actor(hub, name, request.site.gateway.key.public_pem, human=human)
    except Refusal:
        raise Refusal("unavailable", "This hub cannot read its key just now.", "Try again later.") from None


@get("/.well-known/webfinger", media_type="application/jrd+json", **_OPEN)
async def webfinger(request: Call, resource: FromQuery[str] = "") -> Document:
    """The actor behind `acct:NAME@HOST`."""
    hub = _hub(request)
    if not resource:
        raise Refusal("invalid", "The query has no resource.", "Ask for resource=acct:NAME@HOST.")
    name, _, authority = resource.removeprefix("acct:").partition("@")
    is_ours = authority.lower() == authority_of(hub)
    name = name if is_ours else resource.removeprefix(actor_uri(hub, ""))
    _find_actor(request, name)
    return documents.webfinger(hub, name)


@get("/.well-known/nodeinfo", **_OPEN)
async def find_nodeinfo(request: Call) -> Document:
    """Where the NodeInfo document is."""
    return documents.nodeinfo_index(_hub(request))


@get("/nodeinfo/2.1", **_OPEN)
async def get_nodeinfo(request: Call) -> Document:
    """The hub's software, and the signatures that it reads."""
    _hub(request)
    return documents.nodeinfo()


@post("/actors/{name:str}/inbox", status_code=202, **_OPEN)
async def post_to_inbox(request: Call, name: FromPath[str]) -> Response[Document]:
    """A peer's signed `Create` of a `Note`, for this actor. A repeat is accepted, and stored once."""
    _hub(request)
    scope, headers = request.scope, dict[str, str]()
    for field, value in ((each.decode("latin-1") for each in pair) for pair in scope["headers"]):
        headers[field] = f"{headers[field]}, {value}" if field in headers else value
    target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode("latin-1")
    try:
        await request.site.gateway.receive(
            name, target, headers, await request.body(), _source(request, headers)
        )
    except Exception as error:
        refusal = as_refusal(error)
        shown = _redacted(refusal)
        status = 503 if shown is not refusal else _STATUSES.get(refusal.code) or describe(refusal)[0]
        # `detail` is where other servers look for words to show their sender.
        document = {**shown.document(), "detail": shown.message}
        return Response(document, status_code=status, headers=_HEADERS.get(status))
    return Response({}, status_code=202)
