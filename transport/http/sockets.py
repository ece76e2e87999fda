"""What the WebSocket routes share: refusals in words, and an end when the token is revoked."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from litestar import WebSocket
from litestar.exceptions import WebSocketDisconnect
from litestar.status_codes import WS_1000_NORMAL_CLOSURE, WS_1012_SERVICE_RESTART

from ...rules.refusal import Refusal
from ...store.db import topics
from .call import identify, site_of

Socket = WebSocket[Any, Any, Any]


@asynccontextmanager
async def accepted(socket: Socket) -> AsyncGenerator[None]:
    """Accept the socket, and close it afterwards. A refusal becomes its last frame."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            yield
        except Refusal as refusal:
            if socket.connection_state != "disconnect":
                await socket.send_json(refusal.document())
        if socket.connection_state != "disconnect":
            stopping = site_of(socket).controller.signals.closed
            await socket.close(WS_1012_SERVICE_RESTART if stopping else WS_1000_NORMAL_CLOSURE)


async def until_one_ends(socket: Socket, *jobs: Coroutine[Any, Any, None]) -> None:
    """Run the jobs until one ends, the token is revoked or the hub stops. Raise what refused."""
    # `identify` raises once the token is revoked.
    revoked = site_of(socket).controller.signals.until(lambda: not identify(socket), 1e9, topics.CREDENTIALS)
    tasks = [asyncio.create_task(each) for each in (*jobs, revoked)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        if isinstance(error := task.exception(), Refusal):
            raise error
