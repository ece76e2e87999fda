"""What every route gets: the `Call` with its caller, the access guard, and shared parameter types."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import FromQuery, HeaderParameter, PathParameter, QueryParameter

from ...rules.authority import THE_OWNER, Access, Caller
from ...rules.draft import MAX_KEY, Draft, load_draft
from ...rules.link.user_agent import is_older
from ...rules.refusal import Refusal
from ...rules.shapes import load, parse
from ...services.controller import Controller
from ...services.enrolment import Enrolment
from ...store.agents import grants
from ...store.roster import members
from ...store.runs import runs
from ..federation.gateway import Gateway

# The listeners and the exchange put these in the ASGI scope. Nothing that a client sends can.
SITE = "runbus.site"
ON_OWNER_SOCKET = "runbus.owner"
LAUNCHED_CALLER = "runbus.launched_caller"
_CALLER = "runbus.caller"

PUBLIC = "public"
EVERYONE = Access("observe", ("joined", "launched"))
OBSERVE = Access("observe")
SEND = Access("send")
LAUNCH = Access("launch")
ADMIN = Access("admin")
OWNER = Access("owner")

BIGGEST = 2**53
After = Annotated[int, QueryParameter(ge=0, le=BIGGEST, description="Go on after this cursor.")]
Before = Annotated[int, QueryParameter(ge=0, le=BIGGEST, description="Go back from this cursor.")]
DeliveryId = Annotated[int, PathParameter(ge=0, le=BIGGEST)]
InRun = FromQuery[str | None]
Confirmation = Annotated[
    str | None,
    QueryParameter(description="From the plan that was shown. The call is refused if it would now do more."),
]
Limit = Annotated[int, QueryParameter(ge=1, le=200, description="A shorter page is the last one.")]
Wait = Annotated[float, QueryParameter(ge=0, le=60, description="Seconds to hold the call for.")]
Key = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        description=f"1 to {MAX_KEY} printable ASCII characters. A repeat returns the first result.",
    ),
]

Connection = ASGIConnection[Any, Any, Any, Any]


@dataclass(frozen=True)
class Site:
    """The running hub's parts that routes can reach."""

    controller: Controller
    enrolment: Enrolment
    gateway: Gateway
    state: Path
    url: str
    started: str
    shut_down: Callable[[], None]
    app: Any  # the ASGI app, for `internal_calls`

    @property
    def public_url(self) -> str:
        return self.controller.public_url(None)


def _scope(connection: Connection) -> dict[str, Any]:
    return cast("dict[str, Any]", connection.scope)


def site_of(connection: Connection) -> Site:
    return _scope(connection)[SITE]


def identify(connection: Connection) -> Caller:
    """Authenticate the caller. Long polls and streams do so again, so that revoking a token ends them."""
    return _identify(_scope(connection))


def present_token(connection: Connection, token: str) -> None:
    """Take a token that came in a socket's first frame as if it had come in the header."""
    scope = _scope(connection)
    scope["headers"] = [(b"authorization", f"Bearer {token}".encode(errors="replace")), *scope["headers"]]


def _identify(scope: dict[str, Any]) -> Caller:
    controller: Controller = scope[SITE].controller
    if launched := scope.get(LAUNCHED_CALLER):
        if lapse := grants.lapse(members.find(controller.db, launched.name)):
            raise lapse
        return launched
    header = next((value for name, value in scope["headers"] if name == b"authorization"), None)
    if header is None and scope.get(ON_OWNER_SOCKET):
        return THE_OWNER
    scheme, _, secret = (header or b"").decode("latin-1").partition(" ")
    if scheme.lower() != "bearer":
        remedy = "Send `Authorization: Bearer TOKEN`; `runbus token create` makes one."
        raise Refusal("unauthenticated", "The request carries no token.", remedy)
    return controller.caller_of(secret.strip())


async def guard(connection: Connection, handler: BaseRouteHandler) -> None:
    """Check the route's `access` before its handler runs. A route that states none is the owner's alone."""
    access = handler.opt.get("access", OWNER)
    if access != PUBLIC:
        _scope(connection)[_CALLER] = authorize(_scope(connection), access)


def authorize(scope: dict[str, Any], access: Access) -> Caller:
    caller = _identify(scope)
    access.check(caller)
    if caller.kind == "joined":
        scope[SITE].controller.note_seen(caller.name)
        if (older := _has_older_tool(dict(scope["headers"]))) is not None:
            scope[SITE].controller.note_tool(caller.name, older)
    elif caller.is_device:
        scope[SITE].controller.note_used(caller.credential)
    return caller


def _has_older_tool(headers: dict[bytes, bytes]) -> bool | None:
    values = (headers.get(name) for name in (b"user-agent", b"content-type"))
    return is_older(*(None if value is None else value.decode("latin-1") for value in values))


class Call(Request[Any, Any, Any]):
    @property
    def site(self) -> Site:
        return site_of(self)

    @property
    def controller(self) -> Controller:
        return self.site.controller

    @property
    def caller(self) -> Caller:
        return _scope(self)[_CALLER]

    @property
    def is_anonymous(self) -> bool:
        """Whether the call has no credential. A peer's signature in Authorization does not count as one."""
        inside = _scope(self).get(LAUNCHED_CALLER) or _scope(self).get(ON_OWNER_SOCKET)
        return not (inside or self.headers.get("authorization", "").lower().startswith("bearer"))

    def admit(self, access: Access) -> None:
        """Authorize the caller of a public route that shows more to those with a token."""
        _scope(self)[_CALLER] = authorize(_scope(self), access)

    def run_id(self, run: str, *, to_change: bool = False) -> str:
        return runs.find(self.controller.db, self.caller, run, to_change=to_change)["id"]

    def run_filter(self, run: str | None) -> str | None:
        """Return the id of the run to look in, or None for all. An agent is confined to its own run."""
        if run is None and not (self.caller.is_operator or self.caller.run):
            raise members.in_no_run()
        return self.caller.run if run is None else self.run_id(run)

    def name_of(self, who: str, run: str | None) -> str:
        """Resolve a name or label to the name."""
        return members.name_of(self.controller.db, who, run)

    async def body(self) -> bytes:
        return await super().body() or b"{}"

    async def json(self) -> Any:
        """Load the body strictly as the handler's `data` type. Litestar would drop a misspelt field."""
        kind = self.route_handler.parsed_fn_signature.parameters["data"].annotation
        value = parse(await self.body())
        return load_draft(value) if kind is Draft else load(kind, value, strict=True)
