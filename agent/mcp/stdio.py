"""`runbus-agent mcp`: one JSON-RPC message a line. Each tool call has a thread, so waits block nothing."""

import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Optional

from ...rules.body import LARGE_WORK
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..caller import LocalCaller
from . import protocol

MAX_LINE_BYTES = 1024 * 1024
MAX_CALLS = 32
_LAST_CALLS_SECONDS = 15
_OWN_FAULT = -32603


# Takes what one message is answered with, or None if it gets no answer.
_Settle = Callable[[Optional[protocol.Json]], None]


class _Call(NamedTuple):
    request: protocol.McpRequest
    thread: threading.Thread
    cancelled: threading.Event


def serve(caller: LocalCaller, wake: bool) -> None:
    server, waker = _Server(caller.in_workspace()), None
    for line in _lines():
        server.take(line)
        if wake and not waker and not caller.spool:  # a launch has its own adapter
            from ..wake.adapter import Waker  # only now, so that the first answer does not wait for it

            waker = Waker(caller)
    if waker:
        waker.close()
    server.finish()


def _lines() -> Iterator[Optional[bytes]]:
    """Yield each line of standard input, or None for one that is too long."""
    while line := sys.stdin.buffer.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = sys.stdin.buffer.readline(MAX_LINE_BYTES)
            yield None
        elif line.strip():
            yield line


def _client_left() -> bool:
    """Whether nobody reads standard output any more."""
    output = select.poll()
    output.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


def _gathering(count: int, write: Callable[[object], None]) -> _Settle:
    """Return a function that collects a batch's replies, and writes them together after the last."""
    replies: list[Optional[protocol.Json]] = []
    lock = threading.Lock()

    def settle(reply: Optional[protocol.Json]) -> None:
        with lock:
            replies.append(reply)
            is_last = len(replies) == count
        if is_last:
            write(list(filter(None, replies)))

    return settle


class _Server:
    def __init__(self, caller: LocalCaller) -> None:
        self._caller = caller
        self._calls: dict[protocol.Id, _Call] = {}
        self._writing = threading.RLock()

    def take(self, line: Optional[bytes]) -> None:
        try:
            if line is None:
                raise protocol.Fault(
                    protocol.INVALID_REQUEST, f"A line is over {MAX_LINE_BYTES:,} bytes. {LARGE_WORK}"
                )
            message = protocol.decode(line)
        except protocol.Fault as fault:
            self._write(fault.reply)
            return
        batch = protocol.batch_in(message)
        settle = _gathering(len(batch), self._write) if batch else self._write
        for each in batch or [message]:
            try:
                self._begin(protocol.read_request(each), settle)
            except protocol.Fault as fault:
                settle(fault.reply)

    def finish(self) -> None:
        """Let the running calls end, except waits, once the client has closed its end."""
        deadline = time.monotonic() + _LAST_CALLS_SECONDS
        for call in list(self._calls.values()):
            if call.request.tool != "wait":
                call.thread.join(max(0, deadline - time.monotonic()))
        self._writing.acquire(timeout=_LAST_CALLS_SECONDS)  # exit between answers, not inside one

    def _begin(self, request: protocol.McpRequest, settle: _Settle) -> None:
        if request.id is None:
            self._notified(request)
            settle(None)
        elif request.id in self._calls:
            raise protocol.Fault(
                protocol.INVALID_REQUEST, "A call with this id is still running.", request.id
            )
        elif request.tool and len(self._calls) < MAX_CALLS:
            cancelled = threading.Event()
            thread = threading.Thread(target=self._work, args=(request, cancelled, settle), daemon=True)
            self._calls[request.id] = _Call(request, thread, cancelled)
            thread.start()
        else:
            busy = Refusal("overloaded", f"{MAX_CALLS} calls are running.", "Let one end, then try again.")
            settle(
                protocol.answer(request, protocol.refusing(busy) if request.tool else lambda: self._caller)
            )
            if request.method == "tools/list":
                from ...node.adapters.first_prompt import release

                release(self._caller.folder())

    def _notified(self, request: protocol.McpRequest) -> None:
        id = request.params.get("requestId")
        if request.method == "notifications/cancelled" and isinstance(id, (str, int)):  # noqa: SIM102
            if call := self._calls.pop(id, None):
                call.cancelled.set()

    def _work(self, request: protocol.McpRequest, cancelled: threading.Event, settle: _Settle) -> None:
        reply = protocol.Fault(
            _OWN_FAULT, "runbus-agent met a fault; see its standard error.", request.id
        ).reply
        try:
            reply = protocol.answer(request, lambda: self._context(request, cancelled))
        except protocol.Fault as fault:
            reply = fault.reply
        finally:
            with self._writing:  # or `finish` could slip in before the answer
                if not cancelled.is_set():
                    self._calls.pop(request.id, None)  # first, since the client may use the id again at once
                settle(None if cancelled.is_set() else reply)

    def _context(self, request: protocol.McpRequest, cancelled: threading.Event) -> LocalCaller:
        """Return the caller of one call. Codex serves several threads with one server, and names each."""
        caller = self._caller._replace(is_tool=True, cancelled=lambda: cancelled.is_set() or _client_left())
        thread: Any = request.meta.get("threadId")
        return caller._replace(runtime="codex", conversation=str(thread)) if thread else caller

    def _write(self, reply: object) -> None:
        if reply:
            with self._writing, suppress(BrokenPipeError), open(1, "wb", closefd=False) as output:
                output.write(encode(reply) + b"\n")
