"""A launched agent's requests ride the exchange, and are answered by the same routes as anyone's."""

import asyncio
from typing import Any
from urllib.parse import unquote

import msgspec

from ...rules.authority import Caller
from ...rules.wire import Answer, Request
from .call import RIDER


async def answer(app: Any, caller: Caller, request: Request) -> Answer:
    """Each route's `access` says whether a launched agent may use it."""
    path, _, query = request.path.partition("?")
    headers = [(b"content-type", b"application/json")]
    if request.key is not None:
        headers.append((b"idempotency-key", request.key.encode()))
    scope = {
        "type": "http",
        "http_version": "1.1",
        "scheme": "http",
        "method": request.method,
        "path": unquote(path),
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": query.encode(),
        "headers": headers,
        RIDER: caller,
    }
    incoming = asyncio.Queue[dict[str, Any]]()
    incoming.put_nowait(
        {"type": "http.request", "body": b"" if request.body is None else msgspec.json.encode(request.body)}
    )
    outgoing: list[dict[str, Any]] = []

    async def send(message: dict[str, Any]) -> None:
        outgoing.append(message)

    await app(scope, incoming.get, send)
    body = b"".join(message.get("body", b"") for message in outgoing)
    is_json = any(b"json" in value for name, value in outgoing[0]["headers"] if name == b"content-type")
    return Answer(
        request.id, outgoing[0]["status"], msgspec.json.decode(body) if is_json and body else body.decode()
    )
