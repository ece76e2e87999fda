"""Relays an agent's terminal over a WebSocket.

The first frame is text: `{}`, or a refusal. Then binary frames are the terminal's bytes both ways, and a text
frame `{"columns", "rows"}` from the client resizes it. If the terminal ends for any reason but its command's
own end, a last text frame holds the refusal, or the close code says that the hub stops.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from litestar import WebSocket, websocket
from litestar.exceptions import WebSocketDisconnect
from litestar.params import FromPath, FromQuery
from litestar.status_codes import WS_1000_NORMAL_CLOSURE, WS_1012_SERVICE_RESTART

from ....actors.link import Screen
from ....actors.node import OpenScreen
from ....rules.link.launches import Terminal
from ....rules.refusal import Refusal
from ....rules.shapes import load, parse
from ....services import lifecycle
from ....store.db import audit, topics
from ....store.roster import members
from ....store.runs import runs
from ..call import LAUNCH, PUBLIC, identify, site_of

Socket = WebSocket[Any, Any, Any]


@dataclass(frozen=True)
class _Size:
    columns: int
    rows: int

    def bounded(self) -> tuple[int, int]:
        return min(max(self.columns, 1), 1000), min(max(self.rows, 1), 1000)


# The handler checks access itself, so that a refusal reaches the client in words.
@websocket("/v1/agents/{agent:str}/terminal", access=PUBLIC)
async def terminal(
    socket: Socket,
    agent: FromPath[str],
    run: FromQuery[str | None] = None,
    term: FromQuery[str] = "xterm",
    columns: FromQuery[int] = 80,
    rows: FromQuery[int] = 24,
) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            await _relay(socket, await _open(socket, agent, run, term, _Size(columns, rows)))
        except Refusal as refusal:
            await socket.send_json(refusal.document())
        if socket.connection_state != "disconnect":
            stopping = site_of(socket).controller.signals.closed
            await socket.close(WS_1012_SERVICE_RESTART if stopping else WS_1000_NORMAL_CLOSURE)


async def _open(socket: Socket, agent: str, run: str | None, term: str, size: _Size) -> Screen:
    controller, caller = site_of(socket).controller, identify(socket)
    LAUNCH.check(caller)
    name = members.find(controller.db, agent, run and runs.find(controller.db, caller, run)["id"])["name"]
    command = await lifecycle.ask_node(controller, name, Terminal(name))
    await controller.write(lambda tx: audit.record(tx, caller, "agent.terminal", name))
    term = term if re.fullmatch(r"[A-Za-z0-9._+-]{1,64}", term) else "xterm"
    return await lifecycle.open_screen(controller, name, OpenScreen(command, term, *size.bounded()))


async def _relay(socket: Socket, screen: Screen) -> None:
    async def show() -> None:
        await socket.send_json({})
        while data := await screen.read():
            await socket.send_bytes(data)

    async def listen() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            if (data := frame.get("bytes")) is not None:
                screen.write(data)
            else:
                screen.resize(*load(_Size, parse(frame.get("text") or "")).bounded())

    # `identify` raises once the token is revoked.
    revoked = site_of(socket).controller.signals.until(lambda: not identify(socket), 1e9, topics.CREDENTIALS)
    tasks = [asyncio.create_task(each) for each in (show(), listen(), revoked)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        screen.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        if isinstance(error := task.exception(), Refusal) and socket.connection_state != "disconnect":
            raise error
