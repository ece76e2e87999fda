"""In-process API calls through the ordinary routes, for launched agents' requests and MCP tools."""

import asyncio
from typing import Any
from urllib.parse import unquote

import msgspec

from ...rules.authority import Caller
from ...rules.link.wire import AgentRequest, AgentResponse
from ...rules.refusal import Refusal
from .call import LAUNCHED_CALLER
from .errors import as_refusal

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


async def answer(app: Any, who: Caller | bytes, request: AgentRequest) -> AgentResponse:
    """Run `request` as `who`, a launched agent or an Authorization header. Routes check access as usual."""
    if request.method not in _METHODS:
        return AgentResponse(
            request.id, 405, Refusal("wrong-method", "No route takes this method.").document()
        )
    try:
        return await _call(app, who, request)
    except Exception as error:  # a node repeats its requests, so one that raised would do so for ever
        return AgentResponse(request.id, 500, as_refusal(error).document())


async def _call(app: Any, who: Caller | bytes, request: AgentRequest) -> AgentResponse:
    path, _, query = request.path.partition("?")
    sent = b"" if request.body is None else msgspec.json.encode(request.body)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(sent))]
    # A node repeats a request whose answer it did not get, so its id stands in for a missing key.
    key = request.id if request.key is None and isinstance(who, Caller) else request.key
    if key is not None:
        headers.append((b"idempotency-key", key.encode()))
    if isinstance(who, bytes):
        headers.append((b"authorization", who))
        headers.append((b"user-agent", b"internal"))  # none would mean the first release's tool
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
        LAUNCHED_CALLER: who if isinstance(who, Caller) else None,
    }
    incoming = asyncio.Queue[dict[str, Any]]()
    incoming.put_nowait({"type": "http.request", "body": sent})
    outgoing: list[dict[str, Any]] = []

    async def send(message: dict[str, Any]) -> None:
        outgoing.append(message)

    await app(scope, incoming.get, send)
    body = b"".join(message.get("body", b"") for message in outgoing)
    is_json = any(b"json" in value for name, value in outgoing[0]["headers"] if name == b"content-type")
    return AgentResponse(
        request.id, outgoing[0]["status"], msgspec.json.decode(body) if is_json and body else body.decode()
    )
