"""Relays an agent's terminal over a WebSocket.

The first frame is text: `{}`, or a refusal. Then binary frames are the terminal's bytes both ways, and a text
frame `{"columns", "rows"}` from the client resizes it. If the terminal ends for any reason but its command's
own end, a last text frame holds the refusal, or the close code says that the hub stops.
"""

import re
from contextlib import closing
from dataclasses import dataclass

from litestar import websocket
from litestar.params import FromPath, FromQuery

from ....actors.link import Screen
from ....actors.node import OpenScreen
from ....rules.link.launches import Terminal
from ....rules.shapes import load, parse
from ....services import lifecycle
from ....store.db import audit
from ....store.roster import members
from ....store.runs import runs
from ..call import LAUNCH, PUBLIC, identify, site_of
from ..sockets import Socket, accepted, until_one_ends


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
    async with accepted(socket):
        screen = await _open(socket, agent, run, term, _Size(columns, rows))
        with closing(screen):
            await until_one_ends(socket, _show(socket, screen), _listen(socket, screen))


async def _open(socket: Socket, agent: str, run: str | None, term: str, size: _Size) -> Screen:
    controller, caller = site_of(socket).controller, identify(socket)
    name = agent_to_attach(socket, agent, run)
    command = await lifecycle.ask_node(controller, name, Terminal(name))
    await controller.write(lambda tx: audit.record(tx, caller, "agent.terminal", name))
    term = term if re.fullmatch(r"[A-Za-z0-9._+-]{1,64}", term) else "xterm"
    return await lifecycle.open_screen(controller, name, OpenScreen(command, term, *size.bounded()))


def agent_to_attach(socket: Socket, agent: str, run: str | None) -> str:
    """Return the agent's name, if the caller may use its terminal."""
    db, caller = site_of(socket).controller.db, identify(socket)
    LAUNCH.check(caller)
    return members.find(db, agent, run and runs.find(db, caller, run)["id"])["name"]


async def _show(socket: Socket, screen: Screen) -> None:
    await socket.send_json({})
    while data := await screen.read():
        await socket.send_bytes(data)


async def _listen(socket: Socket, screen: Screen) -> None:
    while (frame := await socket.receive())["type"] == "websocket.receive":
        if (data := frame.get("bytes")) is not None:
            screen.write(data)
        else:
            screen.resize(*load(_Size, parse(frame.get("text") or "")).bounded())
