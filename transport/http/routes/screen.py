"""An agent's live terminal as rows of text, over a WebSocket. Every frame is JSON.

The client opens with `{"token", "columns", "rows"}`, since a browser can set no header on a socket. It then
sends `{"keys", "seen", "paste"}` or `{"columns", "rows"}`. The hub sends a `Frame` for each change,
and last a refusal, if there is one.
"""

import asyncio
from dataclasses import dataclass
from typing import TypeVar

from litestar import websocket
from litestar.params import FromPath, FromQuery

from ....rules.refusal import Refusal
from ....rules.shapes import load, parse
from ..call import PUBLIC, identify, present_token, site_of
from ..sockets import Socket, accepted, until_one_ends
from .terminal import agent_to_attach

T = TypeVar("T")
_OPENING_SECONDS = 10


@dataclass(frozen=True)
class _Opening:
    token: str | None = None
    columns: int = 80
    rows: int = 24


@dataclass(frozen=True)
class _Input:
    keys: str | None = None
    paste: bool = False
    seen: float = -1
    columns: int = 80
    rows: int = 24


@websocket("/v1/agents/{agent:str}/screen", access=PUBLIC)
async def screen(socket: Socket, agent: FromPath[str], run: FromQuery[str | None] = None) -> None:
    async with accepted(socket):
        try:
            opening = await asyncio.wait_for(_receive(socket, _Opening), _OPENING_SECONDS)
        except TimeoutError:
            raise Refusal("invalid", "No opening frame came.", "Send one with the token first.") from None
        if opening.token is not None:
            present_token(socket, opening.token)
        name, controller = agent_to_attach(socket, agent, run), site_of(socket).controller

        from ....services.terminal.live import opened  # most hubs never need the emulator

        async with opened(controller, identify(socket), name, opening.columns, opening.rows) as terminal:

            async def listen() -> None:
                while True:
                    given = await _receive(socket, _Input)
                    identify(socket)
                    if given.keys is None:
                        terminal.resize(given.columns, given.rows)
                    else:
                        await terminal.type(given.keys, given.seen, paste=given.paste)

            await until_one_ends(socket, terminal.show(socket.send_json), terminal.watch_node(), listen())


async def _receive(socket: Socket, kind: type[T]) -> T:
    return load(kind, parse(await socket.receive_text()), strict=True)
