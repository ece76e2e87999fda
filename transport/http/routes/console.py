"""The web console: its files, its sessions, and what its administration pages show."""

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from litestar import Response, delete, get, post
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, JSONBody

from ....rules.limits import Limits
from ....rules.records import AuditEntry, Token
from ....rules.signin import CODE_SECONDS, Redeem, SignIn
from ....store import overview, signins
from ..call import ADMIN, BIGGEST, OBSERVE, PUBLIC, After, Call, Limit
from ..schema import VERSION
from ..settings import Server

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class InForce:
    """`file` is where to change them; a restart applies it. `prompt` is the agent prompt's address."""

    version: str
    started: str
    file: str
    url: str
    public_url: str
    prompt: str
    host: str
    tls: bool
    behind_proxy: bool
    limits: Limits


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """Content, media type and ETag, by path. A request only picks a key, so it can name no other file."""
    folder = Path(str(files("runbus.console")))
    found = {path: path.read_bytes() for path in folder.rglob("*") if path.suffix in _MEDIA_TYPES}
    return {
        f"/{path.relative_to(folder)}": (
            data,
            _MEDIA_TYPES[path.suffix],
            f'"{sha256(data).hexdigest()[:20]}"',
        )
        for path, data in found.items()
    }


def _serve(request: Call, path: str) -> Response[bytes]:
    if path not in _files():
        raise NotFoundException
    content, media_type, tag = _files()[path]
    content, status = (b"", 304) if request.headers.get("if-none-match") == tag else (content, 200)
    return Response(content, media_type=media_type, status_code=status, headers=_HEADERS | {"ETag": tag})


def _codes(request: Call) -> signins.Codes:
    return request.app.state.setdefault("codes", signins.Codes())


@get("/", access=PUBLIC, include_in_schema=False)
async def console_page(request: Call) -> Response[bytes]:
    return _serve(request, "/index.html")


@get("/console/{name:path}", access=PUBLIC, include_in_schema=False)
async def console_file(request: Call, name: FromPath[str]) -> Response[bytes]:
    return _serve(request, name)


@post("/v1/signins", access=OBSERVE)
async def create_signin(request: Call) -> SignIn:
    """A single-use code for the console. Its link is `URL/#signin=CODE`."""
    site = request.site
    url = site.public_url if site.public_url.startswith("https:") else site.url
    return SignIn(url, _codes(request).issue(request.controller.db, request.caller), CODE_SECONDS)


@post("/v1/session", access=PUBLIC, security=[{}])
async def begin_session(request: Call, data: JSONBody[Redeem]) -> Token:
    """Trade a sign-in code for a token with the name and scopes of whoever asked for the code."""
    asker = _codes(request).spend(data.code)
    return await request.controller.write(lambda tx: signins.begin(tx, asker))


@get("/v1/session", access=OBSERVE)
async def get_session(request: Call) -> signins.TokenUse:
    """The caller's console session, and what signing out would end."""
    return await request.controller.read(lambda db: signins.own(db, request.caller))


@delete("/v1/session", access=OBSERVE)
async def end_session(request: Call) -> None:
    """Sign out. This revokes the session's token, and so the grants of the agents that it launched."""
    await request.controller.write(lambda tx: signins.end(tx, request.caller))


@get("/v1/users", access=ADMIN)
async def list_users(request: Call) -> list[signins.User]:
    """Operators, their live tokens, and what revoking each would end."""
    return await request.controller.read(signins.users)


@get("/v1/audit/latest", access=OBSERVE)
async def latest_audit(request: Call, before: After = BIGGEST, limit: Limit = 50) -> list[AuditEntry]:
    """What operators did, newest first. The cursor is `id`."""
    return overview.latest_audit(request.controller.db, before, limit)


@get("/v1/settings", access=OBSERVE)
async def get_settings(request: Call) -> InForce:
    """The settings that the running controller uses."""
    site = request.site
    server: Server = request.app.state.server
    return InForce(
        version=VERSION,
        started=site.started,
        file=str(site.state / "config.toml"),
        url=site.url,
        public_url=site.public_url,
        prompt=f"{site.public_url}/prompts/agent",
        host=server.host,
        tls=bool(server.tls_cert),
        behind_proxy=server.behind_proxy,
        limits=request.controller.limits,
    )


ROUTES = [
    *(console_page, console_file, create_signin, begin_session, get_session, end_session),
    *(list_users, latest_audit, get_settings),
]
