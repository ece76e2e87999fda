"""The HTTP client for all of federation's requests: confined to one origin, and limited in size and time."""

import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast
from urllib.parse import urljoin, urlsplit

import aiohttp
from yarl import URL

from ...rules.activity import CONTEXT, MEDIA_TYPE
from ...rules.federation import is_on
from ...rules.refusal import Refusal, quote
from ...rules.shapes import parse

Document = dict[str, Any]

MAX_BYTES = 128 * 1024
# ActivityPub requires this type in requests. A server need not accept the shorter one.
ACTIVITY_TYPE = f'application/ld+json; profile="{CONTEXT[0]}"'
_MAX_REDIRECTS = 3
_HEADERS = {
    "user-agent": "runbus",
    "accept": f"{MEDIA_TYPE}, {ACTIVITY_TYPE}, application/jrd+json, application/json",
    "accept-encoding": "identity",
}


class PeerResponse(NamedTuple):
    """A peer's HTTP response. `body` is None if it was too long."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None

    @property
    def is_temporary(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def document(self) -> Document:
        """The body as a JSON object, or an empty one if it is anything else."""
        with suppress(Refusal):
            return as_document(parse(self.body or b""))
        return {}


def as_document(value: object) -> Document:
    return cast(Document, value) if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Return `value` as a list. ActivityStreams allows one value wherever it allows a list."""
    return cast("list[Any]", value) if isinstance(value, list) else [] if value is None else [value]


def peer_refused(cause: str) -> Refusal:
    return Refusal("peer-refused", cause)


class Origin:
    """Makes requests to one peer. A failure is `outcome-unknown` if it may have changed something there.

    `permit` is called before each request, and refuses once the hub is no longer a peer.
    """

    def __init__(
        self, url: str, tls: ssl.SSLContext, permit: Callable[[], object], seconds: float = 20
    ) -> None:
        self.url = url
        self._permit = permit
        # aiohttp, since httpx spends six times the CPU on a request: nearly as much as signing it.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=32, keepalive_timeout=60),
            headers=_HEADERS,
            # Connecting has the shorter limit, so a host that never answers is known to have got nothing.
            timeout=aiohttp.ClientTimeout(total=seconds, connect=seconds / 2),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            trust_env=False,
        )

    async def close(self) -> None:
        await self._session.close()

    def target(self, url: object) -> str:
        """Return the path and query of a URL that the peer gave. Refuse one on another origin."""
        if not (isinstance(url, str) and is_on(self.url, url)):
            raise peer_refused(f"{self.url} points to {quote(url)}, which is not on its own origin.")
        parts = urlsplit(url)
        return (parts.path or "/") + ("?" + parts.query if parts.query else "")

    async def get(self, url: object) -> PeerResponse:
        """GET a URL, following redirects within the origin. A temporary failure is `peer-unreachable`."""
        for _ in range(_MAX_REDIRECTS + 1):
            target = self.target(url)
            answer = await self.request("GET", target, {})
            if answer.is_temporary:
                raise Refusal("peer-unreachable", f"{self.url} answered {answer.status}.")
            if not (300 <= answer.status < 400 and "location" in answer.headers):
                return answer
            with suppress(ValueError):
                url = urljoin(self.url + target, answer.headers["location"])
        raise peer_refused(f"{self.url} redirects more than {_MAX_REDIRECTS} times.")

    async def document(self, url: object, what: str) -> Document:
        answer = await self.get(url)
        if answer.status != 200:
            raise peer_refused(f"{self.url} answered {answer.status} when asked for {what}.")
        if not (found := answer.document):
            raise peer_refused(
                f"What {self.url} has for {what} is no JSON object of up to {MAX_BYTES:,} bytes."
            )
        return found

    async def request(
        self, method: str, target: str, headers: dict[str, str], body: bytes = b""
    ) -> PeerResponse:
        self._permit()
        try:
            url = URL(self.url + target, encoded=True)  # exactly as it was signed
            async with self._session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False
            ) as response:
                return PeerResponse(response.status, response.headers, await _read_bounded(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ValueError) as error:
            raise Refusal("peer-unreachable", f"{self.url} cannot be reached: {_describe(error)}.") from None
        except (aiohttp.ClientError, OSError) as error:
            code = "peer-unreachable" if method == "GET" else "outcome-unknown"
            raise Refusal(code, f"{self.url} gave no whole answer: {_describe(error)}.") from None


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes | None:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return bytes(body)


def _describe(error: Exception) -> str:
    """Describe a network error. aiohttp's own message is not used, since it quotes a malformed response."""
    if isinstance(error, TimeoutError):
        return "timed out"
    cause = error.__cause__ or error
    return (
        str(cause)[:200] if isinstance(cause, OSError | ValueError) else "it hung up, or did not speak HTTP"
    )
