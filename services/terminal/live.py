"""One viewer's live terminal: frames of changed rows out, keys in."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from ...actors.link import Screen
from ...actors.node import OpenScreen
from ...rules.authority import Caller
from ...rules.link.launches import TERMINAL_SIZE, Terminal
from ...rules.link.wire import Ping
from ...rules.refusal import Refusal
from ...store.db import audit
from .. import lifecycle
from ..controller import Controller
from .emulator import TERM, Emulator, Span

_MAX_COLUMNS, _MAX_ROWS = 300, 100
_MAX_KEY_BYTES = 64 * 1024
_QUIET_SECONDS = 3
_SILENT_SECONDS = 5
_LATE_SECONDS = 10
_SLICE_BYTES = 512
_ROWS_PER_SECOND = 1000
_WORK_SECONDS = 0.003
# Work is followed by a pause this many times as long. tmux skips output for a client that falls behind.
_PAUSE = 3

_leaving: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class Frame:
    """The rows that changed, by number. Keys name the `clock` of the last frame that their sender saw."""

    clock: float
    height: int
    rows: dict[int, list[Span]]


class LiveTerminal:
    def __init__(
        self, controller: Controller, caller: Caller, name: str, screen: Screen, emulator: Emulator
    ) -> None:
        self._controller, self._caller, self._name = controller, caller, name
        self._screen, self._emulator = screen, emulator
        self._opened = time.monotonic()
        self._has_typed = False
        self._shown = self._opened  # when output last came

    async def show(self, send: Callable[[Frame], Awaitable[None]]) -> None:
        """Send frames until the terminal ends. A quiet one gets empty frames, which show the hub is up."""
        while (data := await self._read()) is not None:
            began = time.monotonic()
            if data:
                self._shown = began
            for start in range(0, len(data), _SLICE_BYTES):
                self._emulator.feed(data[start : start + _SLICE_BYTES])
                began = await _pace(began)
            rows = self._emulator.take_changes()
            pause = max(_PAUSE * (time.monotonic() - began), len(rows) / _ROWS_PER_SECOND)
            await send(Frame(self._clock(), self._emulator.height, rows))
            await asyncio.sleep(pause)

    async def watch_node(self) -> None:
        """Raise once a quiet terminal's node fails to answer, so that nobody takes its screen as current."""
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            if (asked := time.monotonic()) - self._shown < _QUIET_SECONDS:
                continue
            try:
                async with asyncio.timeout(_SILENT_SECONDS):
                    await lifecycle.ask_node(self._controller, self._name, Ping())
            except TimeoutError:
                if self._shown < asked:
                    cause = "The agent's node has gone silent. Your last keys may arrive late, or never."
                    raise Refusal("link-lost", cause, "See `runbus node list`.") from None

    async def type(self, keys: str, seen: float, *, paste: bool) -> None:
        """Pass keys on, unless they were held up on their way: the screen may ask something else by now."""
        data = (self._emulator.as_paste(keys) if paste else keys).encode(errors="replace")
        if len(data) > _MAX_KEY_BYTES:
            cause = f"Nothing was typed: a paste has at most {_MAX_KEY_BYTES:,} bytes."
            raise Refusal("too-large", cause, "Send it as a file.")
        if not self._has_typed:
            await self._controller.write(lambda tx: audit.record(tx, self._caller, "agent.type", self._name))
            self._has_typed = True
        if not (now := self._clock()) - _LATE_SECONDS <= seen <= now:
            raise Refusal("late-keys", "Keys came too late, and were dropped.", "Look, and type them again.")
        self._screen.write(data)

    def resize(self, columns: int, rows: int) -> None:
        size = _bounded(columns, rows)
        self._emulator.resize(*size)
        self._screen.resize(*size)

    async def _read(self) -> bytes | None:
        """Return the next output, which is empty after a quiet while, or None at the terminal's end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_QUIET_SECONDS):
                return await self._screen.read() or None
        return b""

    def _clock(self) -> float:
        return time.monotonic() - self._opened


@asynccontextmanager
async def opened(
    controller: Controller, caller: Caller, name: str, columns: int, rows: int
) -> AsyncGenerator[LiveTerminal]:
    """Attach to the agent's terminal. It takes this size while no other kind of client is attached."""
    size = _bounded(columns, rows)
    command = await lifecycle.ask_node(controller, name, Terminal(name, for_console=True))
    screen = await lifecycle.open_screen(controller, name, OpenScreen(command, TERM, *size))
    try:
        yield LiveTerminal(controller, caller, name, screen, Emulator(*size))
    finally:
        _leaving.add(task := asyncio.create_task(_leave(screen)))
        task.add_done_callback(_leaving.discard)


async def _leave(screen: Screen) -> None:
    """Give the terminal its usual size back, since tmux keeps that of its last client, and detach."""
    columns, rows = TERMINAL_SIZE
    try:
        screen.resize(columns, rows + 1)  # tmux's status line takes one
        with suppress(TimeoutError, Refusal):
            async with asyncio.timeout(5) as limit:
                await screen.read()  # tmux redraws once it has the size
                limit.reschedule(asyncio.get_running_loop().time() + 0.5)
                while await screen.read():
                    await asyncio.sleep(0.01)
    finally:
        screen.close()


async def _pace(began: float) -> float:
    """Pause if the work since `began` was long, and return when the present stretch of work began."""
    if (spent := time.monotonic() - began) < _WORK_SECONDS:
        return began
    await asyncio.sleep(_PAUSE * spent)
    return time.monotonic()


def _bounded(columns: int, rows: int) -> tuple[int, int]:
    return min(max(columns, 20), _MAX_COLUMNS), min(max(rows, 5), _MAX_ROWS)
