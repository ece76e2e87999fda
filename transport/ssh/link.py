"""Requests and responses over a helper's pipe, one line of JSON each. What the node sends is untrusted.

A piece of a blob follows its line as raw bytes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

import msgspec

from ...actors.link import Pull, Push, Screen
from ...rules.link import transfer
from ...rules.link.ops import OPS
from ...rules.link.wire import MAX_FRAME_BYTES, Op, Watch
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from .pipe import TAIL, Pipe, excerpt
from .transfers import Transfers
from .window import MailActivity

R = TypeVar("R")
ScreenOpener = Callable[[list[str], str, int, int], Awaitable[Screen]]


class _Error(msgspec.Struct):
    code: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9-]{1,64}\Z")]
    message: str


class _Frame(msgspec.Struct):
    id: int
    result: msgspec.Raw = msgspec.Raw()
    error: _Error | None = None
    bytes: int | None = None


class _Call(NamedTuple):
    future: asyncio.Future[Any]
    op: Op[Any]
    timer: asyncio.TimerHandle


@dataclass
class _Piece:
    """The raw answer to the call `id`, of which `missing` bytes are still to come."""

    id: int
    missing: int
    data: bytearray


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
        mail: MailActivity | None = None,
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
        self._piece: _Piece | None = None
        self._mail = mail or MailActivity()
        self._transfers = Transfers(self._request, self._mail)
        self._lost: str | None = None
        pipe.on_data, pipe.on_end = self._receive, self._lose
        if pipe.ended:
            self._lose(pipe.ended)

    async def call(self, op: Op[R], timeout: float) -> R:
        # A watch stays open while nothing happens, and its answer leads to another call if something has.
        if issubclass(type(op), Watch):
            return await self._request(op, timeout)
        self._mail.note()
        try:
            return await self._request(op, timeout)
        finally:
            self._mail.note()

    async def transfer(self, job: Pull | Push) -> None:
        await self._transfers.run(job)

    async def open_screen(self, command: list[str], term: str, columns: int, rows: int) -> Screen:
        if self._lost:
            raise Refusal("link-lost", self._lost)
        return await self._open_screen(command, term, columns, rows)

    def close(self) -> None:
        self._lose("the controller closed it")

    def _request(self, op: Op[R], timeout: float, data: bytes | None = None) -> asyncio.Future[R]:
        if self._lost:
            raise Refusal("link-lost", self._lost)
        kind = type(op)
        self._last_id += 1
        frame = {"id": self._last_id, "op": kind.__name__, "args": op}
        # Calls made in one turn of the loop share a packet, which costs far more than a frame does.
        if not self._unsent:
            self._loop.call_soon(self._flush)
        if data is None:
            self._unsent += (_encode(frame), b"\n")
        else:
            self._unsent += (_encode(frame | {"bytes": len(data)}), b"\n", data)
        future: asyncio.Future[R] = self._loop.create_future()
        timer = self._loop.call_later(timeout, self._time_out, kind, timeout)
        self._calls[self._last_id] = _Call(future, op, timer)
        return future

    def _flush(self) -> None:
        if not self._lost:
            self._pipe.write(b"".join(self._unsent))
        self._unsent.clear()

    def _receive(self, data: bytes) -> None:
        at = 0
        try:
            while at < len(data):
                at = self._take_piece(self._piece, data, at) if self._piece else self._take_line(data, at)
        except (ValueError, RecursionError) as error:
            self._lose(f"the node sent a bad frame ({excerpt(str(error))})")

    def _take_line(self, data: bytes, at: int) -> int:
        end = data.find(b"\n", at) + 1
        self._partial += data[at : end or None]
        if len(self._partial) > MAX_FRAME_BYTES:
            raise ValueError(f"over {MAX_FRAME_BYTES} bytes")
        if end:
            line, self._partial = self._partial, bytearray()
            self._handle_frame(_decode(line))
        return end or len(data)

    def _take_piece(self, piece: _Piece, data: bytes, at: int) -> int:
        part = data[at : at + piece.missing]
        piece.data += part
        piece.missing -= len(part)
        if not piece.missing:
            self._piece = None
            self._answer(piece.id, piece.data)
        return at + len(part)

    def _handle_frame(self, frame: _Frame) -> None:
        if frame.id not in self._calls:
            raise ValueError("it answers no open request")
        op = self._calls[frame.id].op
        length = op.length if isinstance(op, transfer.ReadPiece) and not frame.error else None
        if frame.bytes != length:
            raise ValueError("it has other bytes than were asked for")
        if frame.error:
            self._answer(frame.id, Refusal(frame.error.code, printable(frame.error.message[:TAIL])))
        elif length:
            self._piece = _Piece(frame.id, length, bytearray())
        else:
            self._answer(frame.id, b"" if length == 0 else _RESULTS[type(op)].decode(frame.result))

    def _answer(self, call: int, outcome: object) -> None:
        future, _, timer = self._calls.pop(call)
        timer.cancel()
        if future.cancelled():
            return
        if isinstance(outcome, Refusal):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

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
