"""Checks `Host` and `Origin` on the TCP listener, against DNS rebinding and cross-site requests."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ...rules.federation import origin_of
from ...rules.link.loopback import is_loopback
from ...rules.refusal import Refusal, quote
from .call import Site
from .errors import send_json
from .settings import ServerSettings

_REMEDY = "If that is this hub's address, set public_url under [server] in config.toml."


def with_origin_check(app: Any, server: ServerSettings, site: Site) -> Any:
    """Wrap an ASGI app so that it refuses a request with a foreign `Host` or `Origin`."""
    scheme = "https" if server.tls_cert else "http"

    @lru_cache(256)
    def check(host: bytes | None, origin: bytes | None, arrived_at: str, public_url: str) -> Refusal | None:
        asked = (host or b"localhost").decode("latin-1").lower()
        name, known = _hostname(asked), (server.host.lower(), arrived_at, urlsplit(public_url).hostname)
        # With TLS and no declared name, the certificate is what says which names are this hub's.
        any_name = server.tls_cert and public_url == site.url
        if not (any_name or (name and (name in known or is_loopback(name)))):
            return Refusal("foreign-host", f"This hub does not answer to the host {quote(asked)}.", _REMEDY)
        page = None if origin is None else origin.decode("latin-1").lower()
        if page not in (None, f"{scheme}://{asked}", _public_origin(public_url)):
            return Refusal("foreign-origin", f"A page at {quote(page)} may not call this hub.", _REMEDY)
        return None

    def enter(scope: Any, receive: Any, send: Any) -> Any:
        headers = dict(scope["headers"])
        refusal = check(headers.get(b"host"), headers.get(b"origin"), scope["server"][0], site.public_url)
        return _refuse(scope, send, refusal) if refusal else app(scope, receive, send)

    return enter


def _public_origin(url: str) -> str:
    try:
        return origin_of(url)
    except Refusal:  # the settings allow names that federation does not
        return url.lower()


def _hostname(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


async def _refuse(scope: Any, send: Any, refusal: Refusal) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})  # before the handshake, this is a 403
    else:
        await send_json(send, 403, refusal.document(), {"x-content-type-options": "nosniff"})
