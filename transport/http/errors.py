"""Turns any exception into an HTTP status and one shape of body: `{"error": {"code", "message"}}`."""

from typing import Any

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from loguru import logger

from ...rules.batch import MAX_BATCH_BYTES
from ...rules.body import LARGE_WORK
from ...rules.draft import MAX_REQUEST_BYTES
from ...rules.refusal import Refusal

# Any other code is a conflict with the current state: 409.
STATUSES = {
    400: ("invalid", "invalid-json", "unknown-field"),
    401: ("unauthenticated", "bad-invite", "bad-signature", "bad-signin"),
    403: ("forbidden", "grant-expired", "grant-revoked"),
    404: (
        "unknown-route",
        "unknown-run",
        "unknown-agent",
        "unknown-approval",
        "unknown-attachment",
        "unknown-landing",
        "unknown-node",
        "unknown-message",
        "unknown-delivery",
        "unknown-token",
        "unknown-login",
        "unknown-invite",
        "unknown-peer",
        "unknown-concern",
        "unknown-target",
        "unknown-task",
    ),
    405: ("wrong-method",),
    413: ("too-large",),
    416: ("bad-range",),
    422: ("unknown-recipient", "no-adapter", "not-a-peer", "federation-off", "unsupported"),
    429: ("rate-limited",),
    500: ("internal",),
    503: ("overloaded", "unavailable", "storage"),
}
_STATUS_OF = {code: status for status, codes in STATUSES.items() for code in codes}


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ValidationException):
        problems: Any = error.extra or []
        found = "; ".join(f"{each.get('key')}: {each.get('message')}" for each in problems) or error.detail
        return Refusal("invalid", f"{found[:500]}.", "See /schema/openapi.json.")
    if isinstance(error, HTTPException) and error.status_code < 500:
        return {
            404: Refusal("unknown-route", "There is no such route.", "See /schema/openapi.json."),
            405: Refusal("wrong-method", "The route does not take this method.", "See /schema/openapi.json."),
            413: Refusal(
                "too-large",
                f"A request has at most {MAX_REQUEST_BYTES:,} bytes, a batch {MAX_BATCH_BYTES:,}.",
                LARGE_WORK,
            ),
        }.get(error.status_code, Refusal("invalid", error.detail))
    if isinstance(error, HTTPException) and "client disconnected" in error.detail:  # a 500, to Litestar
        return Refusal("invalid", "The request's body ended early.", "Send it again.")
    logger.opt(exception=error).error("A request failed")
    return Refusal(
        "internal", "The controller met a fault of its own.", "Its controller.log has the details."
    )


def describe(error: Exception) -> tuple[int, object, dict[str, str]]:
    """Return the status, JSON document and headers of the response to `error`."""
    refusal = as_refusal(error)
    status = _STATUS_OF.get(refusal.code, 409)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status, {})
    if isinstance(error, HTTPException):
        headers |= error.headers or {}
    return status, refusal.document(), headers


async def send_json(send: Any, status: int, document: object, headers: dict[str, str]) -> None:
    """Write a whole JSON response to an ASGI `send`, without Litestar."""
    body = msgspec.json.encode(document)
    head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    head += [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": body})


def respond(_: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    status, document, headers = describe(error)
    return Response(document, status_code=status, headers=headers)
