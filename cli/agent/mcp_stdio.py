"""`runbus-agent mcp`: one JSON-RPC message a line. Each tool call has a thread, so waits block nothing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Optional

from ...rules.body import LARGE_WORK
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from . import mcp
from .caller import Caller
from .tools import Seat

MAX_LINE_BYTES = 1024 * 1024
MAX_CALLS = 32
_LAST_CALLS_SECONDS = 15
_OWN_FAULT = -32603


class _Call(NamedTuple):
    request: mcp.Request
    thread: threading.Thread
    cancelled: threading.Event


def serve(caller: Caller, wake: bool) -> None:
    server, waker = _Server(caller), None
    for line in _lines():
        server.take(line)
        if wake and not waker and not caller.spool:  # a launch has its own adapter
            from .waking import Waker  # only now, so that the first answer does not wait for it

            waker = Waker(caller)
    if waker:
        waker.close()
    server.finish()


def _lines() -> Iterator[Optional[bytes]]:
    """None stands for a line that is too long."""
    while line := sys.stdin.buffer.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = sys.stdin.buffer.readline(MAX_LINE_BYTES)
            yield None
        elif line.strip():
            yield line


class _Server:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._calls: dict[mcp.Id, _Call] = {}
        self._writing = threading.Lock()

    def take(self, line: Optional[bytes]) -> None:
        try:
            if line is None:
                raise mcp.Fault(mcp.INVALID_REQUEST, f"A line is over {MAX_LINE_BYTES:,} bytes. {LARGE_WORK}")
            request = mcp.read_request(mcp.decode(line))
            if request.id is None:
                self._notified(request)
            elif request.id in self._calls:
                raise mcp.Fault(mcp.INVALID_REQUEST, "A call with this id is still running.", request.id)
            elif request.tool and len(self._calls) < MAX_CALLS:
                cancelled = threading.Event()
                thread = threading.Thread(target=self._work, args=(request, cancelled), daemon=True)
                self._calls[request.id] = _Call(request, thread, cancelled)
                thread.start()
            else:
                busy = Refusal(
                    "overloaded", f"{MAX_CALLS} calls are running.", "Let one end, then try again."
                )
                self._write(mcp.answer(request, mcp.refusing(busy)))
        except mcp.Fault as fault:
            self._write(fault.reply)

    def finish(self) -> None:
        """The client has closed its end. A send under way may still finish; a wait is of no use."""
        deadline = time.monotonic() + _LAST_CALLS_SECONDS
        for call in list(self._calls.values()):
            if call.request.tool != "wait":
                call.thread.join(max(0, deadline - time.monotonic()))
        self._writing.acquire(timeout=_LAST_CALLS_SECONDS)  # exit between answers, not inside one

    def _notified(self, request: mcp.Request) -> None:
        id = request.params.get("requestId")
        if request.method == "notifications/cancelled" and isinstance(id, (str, int)):  # noqa: SIM102
            if call := self._calls.pop(id, None):
                call.cancelled.set()

    def _work(self, request: mcp.Request, cancelled: threading.Event) -> None:
        reply = mcp.Fault(_OWN_FAULT, "runbus-agent met a fault; see its standard error.", request.id).reply
        try:
            reply = mcp.answer(request, lambda: self._seat(request, cancelled.is_set))
        except mcp.Fault as fault:
            reply = fault.reply
        finally:
            if not cancelled.is_set():
                self._write(reply, ends=request.id)

    def _seat(self, request: mcp.Request, cancelled: Callable[[], bool]) -> Seat:
        """The identity is looked up for each call, since the session may join or move at any time."""
        thread: Any = request.meta.get("threadId")
        caller = self._caller._replace(runtime="codex", conversation=str(thread)) if thread else self._caller

        def enrol(run: Optional[str], label: Optional[str]) -> None:
            from .joining import enrol

            enrol(caller, run=run, label=label)

        return Seat(caller.mailbox, cancelled, None if caller.spool else enrol)

    def _write(self, reply: mcp.Json, ends: mcp.Id = None) -> None:
        with self._writing, suppress(BrokenPipeError), open(1, "wb", closefd=False) as output:
            self._calls.pop(ends, None)  # first, since the client may use the id again at once
            output.write(encode(reply) + b"\n")
