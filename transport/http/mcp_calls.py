"""Runs an MCP tool on a thread, from which it calls the API in-process with the agent's token."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...agent.caller import HttpCaller
from ...agent.mailbox.http_mailbox import HttpMailbox
from ...agent.mcp import protocol
from ...client.channel import unwrap
from ...rules.link.partial_file import PartialFile
from ...rules.link.wire import AgentRequest, AgentResponse
from ...rules.refusal import Refusal
from ...rules.shapes import T
from ...rules.work.attachments import Attachment
from ...services.blobs import begin, keep
from ...store.mail.blobs import incoming
from . import internal_calls
from .call import Call

_MAX_CALLS_PER_AGENT = 8


class _Pool:
    """Threads for blocking tools, with a limit on calls in progress. Use it only from the event loop."""

    def __init__(self, threads: int, max_calls: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "mcp")
        self._max_calls = max_calls
        self._running = Counter[str]()

    def is_full(self, agent: str) -> bool:
        return self._running[agent] >= _MAX_CALLS_PER_AGENT or self._running.total() >= self._max_calls

    def answer(
        self, agent: str, message: protocol.McpRequest, context: HttpCaller
    ) -> asyncio.Future[protocol.Json]:
        def ended(done: asyncio.Future[protocol.Json]) -> None:
            self._running -= Counter([agent])
            done.exception()  # retrieve it, since nobody awaits it after a disconnect

        self._running[agent] += 1
        work = asyncio.wrap_future(self._threads.submit(protocol.answer, message, lambda: context))
        work.add_done_callback(ended)
        return work


# Waits have threads of their own, so that any number of them cannot hold up the send that ends them.
_WAITS, _CALLS = _Pool(256, 256), _Pool(8, 256)


class _InternalChannel:
    """A channel from a tool's thread to the routes."""

    def __init__(self, request: Call) -> None:
        self._loop = asyncio.get_running_loop()
        self._request = request
        self._authorization = request.headers["authorization"].encode("latin-1")
        self._polls: set[asyncio.Task[Any] | None] = set()
        self._abandoned = False

    def call(
        self, method: str, path: str, body: object = None, *, key: str | None = None, wait: float = 0
    ) -> Any:
        answer = self._run(self._call_on_loop(AgentRequest("mcp", method, path, body, key), wait))
        return unwrap(answer.status, answer.body)

    def supply(self, text: Attachment) -> None:
        """Store a text that the tool was given, from its temporary file, as an upload would."""
        controller, caller = self._request.controller, self._request.caller
        if not self._run(begin(controller, caller, text.sha256, text.size)):
            place = incoming(self._request.site.state, caller.name, text.sha256)
            with PartialFile(f"{place}.part", text.size, text.sha256, disk="The controller's disk") as file:
                file.write(Path(text.path or "").read_bytes()[file.held :])
                file.finish(str(place))
            self._run(keep(controller, caller.name, text.sha256, text.size))

    def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        try:
            # The loop may stop at any time, and then no answer would ever come.
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
            while not self._request.controller.signals.closed:
                with suppress(TimeoutError):
                    return future.result(1)
        except RuntimeError:
            coroutine.close()
        raise Refusal("unavailable", "The controller is stopping.", "Try again.")

    def is_abandoned(self) -> bool:
        return self._abandoned or self._request.controller.signals.closed

    def abandon(self) -> None:
        """Cancel the long poll, if there is one. A write runs to its end."""
        self._abandoned = True
        for task in filter(None, self._polls):
            task.cancel()

    async def _call_on_loop(self, request: AgentRequest, wait: float) -> AgentResponse:
        if wait:
            self._polls = {asyncio.current_task()}
        with suppress(asyncio.CancelledError):
            if not (wait and self._abandoned):
                return await internal_calls.answer(self._request.site.app, self._authorization, request)
        return AgentResponse(request.id, 503, Refusal("unavailable", "The call was given up.").document())


async def answer(request: Call, message: protocol.McpRequest) -> protocol.Json:
    """Answer one MCP request. A tool runs on a thread, and its wait ends if the client disconnects."""
    pool, agent = _WAITS if message.tool == "wait" else _CALLS, request.caller.name
    if not message.tool or pool.is_full(agent):
        busy = Refusal("overloaded", "Too many calls are running.", "Let one end, then try again.")
        return protocol.answer(message, protocol.refusing(busy))
    channel = _InternalChannel(request)
    mailbox = HttpMailbox(
        channel, lambda: f"{request.site.state}/recent-sends/{agent}", supply=channel.supply
    )
    work = pool.answer(agent, message, HttpCaller(lambda: mailbox, channel.is_abandoned))
    # With the body read, the next event is a disconnect, which is how a client cancels.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(lambda _: channel.abandon())
    try:
        return await asyncio.shield(work)
    finally:
        disconnect.cancel()
