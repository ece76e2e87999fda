"""Every request that federation makes goes through here: to one peer's origin, limited in size and time."""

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

MOST_BYTES = 128 * 1024
# ActivityPub requires this type of whoever asks. A server need not take the shorter one.
ACTIVITY_TYPE = f'application/ld+json; profile="{CONTEXT[0]}"'
_MOST_REDIRECTS = 3
_HEADERS = {
    "user-agent": "runbus",
    "accept": f"{MEDIA_TYPE}, {ACTIVITY_TYPE}, application/jrd+json, application/json",
    "accept-encoding": "identity",
}


class PeerResponse(NamedTuple):
    """`body` is None if it was too long."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None

    @property
    def is_temporary(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def document(self) -> Document:
        """Empty unless the body is a JSON object."""
        with suppress(Refusal):
            return as_document(parse(self.body or b""))
        return {}


def as_document(value: object) -> Document:
    return cast(Document, value) if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """In ActivityStreams, one value and a list of them stand in the same places."""
    return cast("list[Any]", value) if isinstance(value, list) else [] if value is None else [value]


def unfit(cause: str) -> Refusal:
    return Refusal("peer-refused", cause)


class Origin:
    """Refuses with `peer-unreachable` if nothing can have changed there, and else `outcome-unknown`.

    `permit` refuses once this is no longer a peer, which also ends an attempt that is half made.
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
        """The path and query of a URL that the peer gave."""
        if not (isinstance(url, str) and is_on(self.url, url)):
            raise unfit(f"{self.url} points to {quote(url)}, which is not on its own origin.")
        parts = urlsplit(url)
        return (parts.path or "/") + ("?" + parts.query if parts.query else "")

    async def get(self, url: object) -> PeerResponse:
        """Any answer but a redirect or a passing failure."""
        for _ in range(_MOST_REDIRECTS + 1):
            target = self.target(url)
            answer = await self.request("GET", target, {})
            if answer.is_temporary:
                raise Refusal("peer-unreachable", f"{self.url} answered {answer.status}.")
            if not (300 <= answer.status < 400 and "location" in answer.headers):
                return answer
            with suppress(ValueError):
                url = urljoin(self.url + target, answer.headers["location"])
        raise unfit(f"{self.url} redirects more than {_MOST_REDIRECTS} times.")

    async def document(self, url: object, what: str) -> Document:
        answer = await self.get(url)
        if answer.status != 200:
            raise unfit(f"{self.url} answered {answer.status} when asked for {what}.")
        if not (found := answer.document):
            raise unfit(f"What {self.url} has for {what} is no JSON object of up to {MOST_BYTES:,} bytes.")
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
                return PeerResponse(response.status, response.headers, await _bounded(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ValueError) as error:
            raise Refusal("peer-unreachable", f"{self.url} cannot be reached: {_why(error)}.") from None
        except (aiohttp.ClientError, OSError) as error:
            code = "peer-unreachable" if method == "GET" else "outcome-unknown"
            raise Refusal(code, f"{self.url} gave no whole answer: {_why(error)}.") from None


async def _bounded(response: aiohttp.ClientResponse) -> bytes | None:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MOST_BYTES:
            return None
    return bytes(body)


def _why(error: Exception) -> str:
    """Only the system's words: those for a malformed answer would quote it."""
    if isinstance(error, TimeoutError):
        return "timed out"
    cause = error.__cause__ or error
    return (
        str(cause)[:200] if isinstance(cause, OSError | ValueError) else "it hung up, or did not speak HTTP"
    )
