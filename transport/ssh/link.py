"""Requests and responses over a helper's pipe, one line of JSON each. What the node sends is untrusted."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

import msgspec

from ...actors.link import Screen
from ...rules.link.wire import MAX_FRAME_BYTES, OPS, Op
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from .pipe import TAIL, Pipe, excerpt

R = TypeVar("R")
ScreenOpener = Callable[[list[str], str, int, int], Awaitable[Screen]]


class _Error(msgspec.Struct):
    code: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9-]{1,64}\Z")]
    message: str


class _Frame(msgspec.Struct):
    id: int
    result: msgspec.Raw = msgspec.Raw()
    error: _Error | None = None


class _Call(NamedTuple):
    future: asyncio.Future[Any]
    decoder: msgspec.json.Decoder[Any]
    timer: asyncio.TimerHandle


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Frame).decode
_RESULTS: dict[type, msgspec.json.Decoder[Any]] = {
    op: msgspec.json.Decoder(get_args(op.__orig_bases__[0])[0]) for op in OPS.values()
}


class PipeLink:
    """The `Link` to a running helper. `release` closes the connection or process that carries the pipe."""

    def __init__(
        self,
        pipe: Pipe,
        release: Callable[[], object],
        open_screen: ScreenOpener,
        pins: dict[str, str],
        fingerprint: str | None,
    ) -> None:
        self.pins = pins
        self.fingerprint = fingerprint
        self._pipe = pipe
        self._release = release
        self._open_screen = open_screen
        self._loop = asyncio.get_running_loop()
        self._calls: dict[int, _Call] = {}
        self._last_id = 0
        self._unsent: list[bytes] = []
        self._partial = bytearray()
        self._lost: str | None = None
        pipe.on_data, pipe.on_end = self._receive, self._lose
        if pipe.ended:
            self._lose(pipe.ended)

    async def call(self, op: Op[R], timeout: float) -> R:
        if self._lost:
            raise Refusal("link-lost", self._lost)
        kind = type(op)
        self._last_id += 1
        frame = _encode({"id": self._last_id, "op": kind.__name__, "args": op})
        # Calls made in one turn of the loop share a packet, which costs far more than a frame does.
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent += (frame, b"\n")
        future: asyncio.Future[R] = self._loop.create_future()
        timer = self._loop.call_later(timeout, self._time_out, kind, timeout)
        self._calls[self._last_id] = _Call(future, _RESULTS[kind], timer)
        return await future

    async def open_screen(self, command: list[str], term: str, columns: int, rows: int) -> Screen:
        if self._lost:
            raise Refusal("link-lost", self._lost)
        return await self._open_screen(command, term, columns, rows)

    def close(self) -> None:
        self._lose("the controller closed it")

    def _flush(self) -> None:
        if not self._lost:
            self._pipe.write(b"".join(self._unsent))
        self._unsent.clear()

    def _receive(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        try:
            for line in lines:
                self._handle_frame(line)
            _check_size(self._partial)
        except (ValueError, RecursionError) as error:
            self._lose(f"the node sent a bad frame ({excerpt(str(error))})")

    def _handle_frame(self, line: bytes) -> None:
        _check_size(line)
        frame = _decode(line)
        if frame.id not in self._calls:
            raise ValueError("it answers no open request")
        future, decoder, timer = self._calls[frame.id]
        result = None if frame.error else decoder.decode(frame.result)
        del self._calls[frame.id]
        timer.cancel()
        if future.cancelled():
            return
        if frame.error:
            future.set_exception(Refusal(frame.error.code, printable(frame.error.message[:TAIL])))
        else:
            future.set_result(result)

    def _time_out(self, kind: type, seconds: float) -> None:
        self._lose(f"{kind.__name__} got no answer in {seconds:g} s")

    def _lose(self, reason: str) -> None:
        if self._lost:
            return
        self._lost = f"The link to the node is down: {reason}. {self._pipe.complaint()}".strip()
        self._pipe.on_data = lambda data: None
        for future, _, timer in self._calls.values():
            timer.cancel()
            if not future.cancelled():
                future.set_exception(Refusal("link-lost", self._lost))
        self._calls.clear()
        self._release()


def _check_size(frame: bytes | bytearray) -> None:
    if len(frame) > MAX_FRAME_BYTES:
        raise ValueError(f"over {MAX_FRAME_BYTES} bytes")
