"""Relays an agent's terminal through the API. Only operators load this, so it may use `websockets`."""

import json
import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from typing import Optional

from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect, unix_connect

from ..rules.refusal import Refusal
from .channel import Unreachable, unwrap
from .home import check_private
from .http import HttpChannel
from .mail import route

_KEYBOARD, _SCREEN = 0, 1
# tmux undoes these when it detaches, but cannot when the link is cut.
_ENTER_FULL_SCREEN, _LEAVE_FULL_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
# Colours, a hidden cursor, mouse and focus reports, bracketed paste, the keypad and extended keys.
_RESET_MODES = b"\x1b[m\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004;1l\x1b>\x1b[>4m"


def attach(http: HttpChannel, agent: str, run: Optional[str], on_attached: Callable[[], None]) -> None:
    """Connect this process's terminal to the agent's, until tmux detaches."""
    if not (os.isatty(_KEYBOARD) and os.isatty(_SCREEN)):
        where = f" --run {run}" if run else ""
        raise Refusal(
            "no-terminal",
            "This needs a terminal.",
            f"`runbus agent logs {agent}{where}` prints the screen as text.",
        )
    path = route("agents", agent, "terminal", run=run, term=os.environ.get("TERM") or "xterm", **_size())
    try:
        with _connect(http, path) as socket:
            greeting = json.loads(socket.recv(timeout=60))
            unwrap(400 if "error" in greeting else 200, greeting)
            on_attached()
            with _raw_mode():
                _relay(socket)
    except (OSError, WebSocketException) as error:
        if isinstance(error, InvalidStatus):
            with suppress(ValueError, KeyError, TypeError):
                unwrap(400, json.loads(error.response.body or b""))
        raise Unreachable(
            "unreachable",
            f"The terminal's connection to {http.address} failed ({error}).",
            "That stops no agent. See `runbus status`, and attach again.",
        ) from None


def _size() -> dict[str, int]:
    columns, rows = os.get_terminal_size(_SCREEN)
    return {"columns": columns or 80, "rows": rows or 24}


def _connect(http: HttpChannel, path: str) -> ClientConnection:
    headers = {name: value for name, value in http.headers.items() if name == "Authorization"}
    if http.is_local:
        check_private(os.path.dirname(http.address))
        return unix_connect(http.address, f"ws://localhost{path}", additional_headers=headers)
    # No proxy, as for every other call.
    return connect(f"ws{http.address[len('http') :]}{path}", additional_headers=headers, proxy=None)


@contextmanager
def _raw_mode() -> Generator[None]:
    with ExitStack() as undo:
        for ending in (signal.SIGTERM, signal.SIGHUP):
            undo.callback(
                signal.signal, ending, signal.signal(ending, lambda number, _: sys.exit(128 + number))
            )
        undo.callback(termios.tcsetattr, _KEYBOARD, termios.TCSADRAIN, termios.tcgetattr(_KEYBOARD))
        tty.setraw(_KEYBOARD, termios.TCSADRAIN)
        yield


def _relay(socket: ClientConnection) -> None:
    """Draw the agent's output, while a thread sends keys. A pipe tells that thread of each resize."""
    resize_reader, resize_writer = os.pipe()
    sender = threading.Thread(target=_send_input, args=(socket, resize_reader), daemon=True)
    previous = signal.signal(signal.SIGWINCH, lambda _number, _frame: os.write(resize_writer, b"."))
    sender.start()
    full_screen = False
    try:
        while True:
            data = socket.recv()
            if isinstance(data, str):
                unwrap(400, json.loads(data))
                return
            if _ENTER_FULL_SCREEN in data or _LEAVE_FULL_SCREEN in data:
                full_screen = data.rfind(_ENTER_FULL_SCREEN) > data.rfind(_LEAVE_FULL_SCREEN)
            _draw(data)
    except ConnectionClosedOK:
        pass
    finally:
        signal.signal(signal.SIGWINCH, previous)
        os.close(resize_writer)
        _draw(_RESET_MODES + _LEAVE_FULL_SCREEN if full_screen else _RESET_MODES)
        socket.close()
        sender.join()
        os.close(resize_reader)


def _draw(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _send_input(socket: ClientConnection, resize_reader: int) -> None:
    with suppress(ConnectionClosed, OSError):
        while True:
            source = select.select([resize_reader, _KEYBOARD], [], [])[0][0]
            data = os.read(source, 4096)
            if not data:
                return
            socket.send(data if source == _KEYBOARD else json.dumps(_size()))
