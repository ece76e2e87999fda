"""Serves a plain send, which is most of a busy hub's traffic, without Litestar.

Litestar's routing, argument parsing and response objects cost a send as much as storing it does. This makes
the same calls as the route in `routes/mail.py`, which serves any send with a query or no usable length.
"""

import re
from typing import Any

from ...rules.draft import MAX_REQUEST_BYTES, load_draft, request_key
from ...rules.shapes import parse
from .call import SITE, authorize
from .errors import describe, send_json
from .routes.mail import SENDERS

_SEND = re.compile(r"/v1/runs/([^/]+)/messages")


def with_send_fast_path(app: Any) -> Any:
    def enter(scope: Any, receive: Any, send: Any) -> Any:
        if (
            scope.get("method") == "POST"
            and not scope["query_string"]
            and (path := _SEND.fullmatch(scope["path"]))
        ):
            headers = dict(reversed(scope["headers"]))
            length = headers.get(b"content-length", b"")
            if length.isdigit() and len(length) < 10 and 0 < int(length) <= MAX_REQUEST_BYTES:
                return _send(scope, receive, send, path[1], headers.get(b"idempotency-key"))
        return app(scope, receive, send)

    return enter


async def _send(scope: Any, receive: Any, send: Any, run: str, key: bytes | None) -> None:
    try:
        caller, body, more = authorize(scope, SENDERS), b"", True
        while more:
            if (event := await receive())["type"] != "http.request":
                return
            body, more = body + event["body"], event.get("more_body")
        draft, checked = load_draft(parse(body)), request_key(None if key is None else key.decode("latin-1"))
        sent = await scope[SITE].controller.send(caller, run, checked, draft, None)
    except Exception as error:
        await send_json(send, *describe(error))
    else:
        await send_json(send, 201, sent, {})
