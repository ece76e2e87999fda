"""MCP over streamable HTTP, with no sessions. The listener has already refused a foreign Origin."""

from base64 import b64encode
from typing import Any

from litestar import MediaType, Response, post

from ....agent.mcp import protocol
from ....rules.authority import Access
from ....rules.shapes import encode
from .. import mcp_calls
from ..call import Call

# A fault that is not listed is the client's: 400.
_STATUSES = {protocol.NO_METHOD: 404}


# Its messages and errors are JSON-RPC, which the protocol's own schema describes.
@post("/mcp", access=Access(None, ("joined",)), status_code=200, include_in_schema=False)
async def call_mcp(request: Call) -> Response[Any]:
    """JSON-RPC of the Model Context Protocol, from a joined agent. A notification gets 202."""
    try:
        message = protocol.decode(await request.body())
    except protocol.Fault as fault:
        return _respond(400, fault.reply)
    if (batch := protocol.batch_in(message)) and _header_revision(request) in (None, *protocol.HANDSHAKE):
        status, reply = 200, [one for each in batch if (one := (await _reply(request, each))[1])]
    else:
        status, reply = await _reply(request, message)
    if not reply:
        return Response(b"", status_code=202, media_type="text/plain")
    return _respond(status, reply)


def _respond(status: int, reply: object) -> Response[bytes]:
    """Encode a reply. It repeats the client's id, which may hold a lone surrogate that Litestar refuses."""
    return Response(encode(reply), status_code=status, media_type=MediaType.JSON)


async def _reply(request: Call, fields: Any) -> tuple[int, protocol.Json | None]:
    try:
        message = protocol.read_request(fields)
        _check_headers(request, message)
    except protocol.Fault as fault:
        return 400, fault.reply
    try:
        return 200, None if message.id is None else await mcp_calls.answer(request, message)
    except protocol.Fault as fault:
        # Before 2026-07-28, a client takes 404 for the end of its session.
        is_plain = message.revision is None or (message.tool and fault.code == protocol.INVALID_PARAMS)
        return 200 if is_plain else _STATUSES.get(fault.code, 400), fault.reply


def _header_revision(request: Call) -> str | None:
    return request.headers.get("mcp-protocol-version")


def _check_headers(request: Call, message: protocol.McpRequest) -> None:
    """Check that the MCP headers agree with the body, since a proxy may route by them."""
    stated = _header_revision(request)
    if message.revision is None and (stated in (None, *protocol.HANDSHAKE) or message.method == "initialize"):
        return
    if stated is not None and stated not in (*protocol.STATELESS, *protocol.HANDSHAKE):
        raise protocol.unsupported(stated, message.id)
    if message.id is None:
        return
    if message.revision is None:
        raise protocol.incomplete(message.id)
    allowed = {"MCP-Protocol-Version": [message.revision], "Mcp-Method": [message.method]}
    if message.tool:
        encoded = b64encode(str(message.tool).encode(errors="replace")).decode()
        allowed["Mcp-Name"] = [message.tool, f"=?base64?{encoded}?="]
    for name, values in allowed.items():
        if request.headers.getall(name.lower(), []) not in ([value] for value in values):
            raise protocol.Fault(
                protocol.HEADER_MISMATCH, f"The {name} header does not match the body.", message.id
            )
