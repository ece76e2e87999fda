"""Every request that federation makes goes through here: to one peer's origin, limited in size and time."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, cast
from urllib.parse import urljoin, urlsplit

import httpx

from ...rules.activity import MEDIA_TYPE
from ...rules.federation import is_on
from ...rules.refusal import Refusal, quote
from ...rules.shapes import parse

Document = dict[str, Any]

MOST_BYTES = 128 * 1024
_MOST_REDIRECTS = 3
_HEADERS = {
    "user-agent": "runbus",
    "accept": f"{MEDIA_TYPE}, application/jrd+json, application/json",
    "accept-encoding": "identity",
}
# Shorter than the whole request's limit, so that a host which never answers is known to have got nothing.
_CONNECTING = {"timeout": {"connect": 5, "pool": 5}}


class Answer(NamedTuple):
    """`body` is None if it was too long."""

    status: int
    headers: httpx.Headers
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
        self._permit, self._seconds = permit, seconds
        # A bare transport keeps no cookies, follows no redirect and takes no proxy from the environment.
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls, trust_env=False, limits=httpx.Limits(max_connections=16, keepalive_expiry=60)
        )

    def target(self, url: object) -> str:
        """The path and query of a URL that the peer gave."""
        if not (isinstance(url, str) and is_on(self.url, url)):
            raise unfit(f"{self.url} points to {quote(url)}, which is not on its own origin.")
        parts = urlsplit(url)
        return httpx.URL(
            self.url + (parts.path or "/") + ("?" + parts.query if parts.query else "")
        ).raw_path.decode()

    async def get(self, url: object) -> Answer:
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

    async def request(self, method: str, target: str, headers: dict[str, str], body: bytes = b"") -> Answer:
        self._permit()
        request = httpx.Request(
            method, self.url + target, headers=_HEADERS | headers, content=body, extensions=_CONNECTING
        )
        try:
            async with asyncio.timeout(self._seconds):
                async with aclosing(await self._transport.handle_async_request(request)) as response:
                    return Answer(response.status_code, response.headers, await _bounded(response))
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise Refusal("peer-unreachable", f"{self.url} cannot be reached: {_why(error)}.") from None
        except (httpx.TransportError, OSError) as error:
            code = "peer-unreachable" if method == "GET" else "outcome-unknown"
            raise Refusal(code, f"{self.url} gave no whole answer: {_why(error)}.") from None


async def _bounded(response: httpx.Response) -> bytes | None:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MOST_BYTES:
            return None
    return bytes(body)


def _why(error: Exception) -> str:
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return "timed out"
    return str(error)[:200].rstrip(".") or "the connection broke"
