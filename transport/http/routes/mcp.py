"""MCP over streamable HTTP, with no sessions. The tools call the API as the agent would, with its token.

The listener has already refused a foreign Origin.
"""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

from litestar import Response, post

from ....cli.agent import mcp
from ....cli.agent.http_mailbox import HttpMailbox
from ....cli.agent.tools import Seat
from ....client.channel import unwrap
from ....rules.authority import Access
from ....rules.refusal import Refusal
from ....rules.wire import Answer, Request
from .. import rides
from ..call import Call

_MOST_FOR_ONE_AGENT = 8
# A fault that is not listed is the client's: 400.
_STATUSES = {mcp.NO_METHOD: 404}


class _Pool:
    """Threads for tools, which block. Only the loop uses this."""

    def __init__(self, threads: int, most: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "mcp")
        self._most = most
        self._running = Counter[str]()

    def is_full(self, agent: str) -> bool:
        return self._running[agent] >= _MOST_FOR_ONE_AGENT or self._running.total() >= self._most

    def answer(self, agent: str, message: mcp.Request, seat: Seat) -> asyncio.Future[mcp.Json]:
        def ended(done: asyncio.Future[mcp.Json]) -> None:
            self._running -= Counter([agent])
            done.exception()  # nobody else looks if the client has gone

        self._running[agent] += 1
        work = asyncio.wrap_future(self._threads.submit(mcp.answer, message, lambda: seat))
        work.add_done_callback(ended)
        return work


# Waits have threads of their own, so that any number of them cannot hold up the send that ends them.
_WAITS, _CALLS = _Pool(256, 256), _Pool(8, 256)


class _Inside:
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
        ride = self._ride(Request("mcp", method, path, body, key), wait)
        try:
            # The loop may stop at any time, and then no answer would ever come.
            future = asyncio.run_coroutine_threadsafe(ride, self._loop)
            while not self._request.controller.signals.closed:
                with suppress(TimeoutError):
                    answer = future.result(1)
                    return unwrap(answer.status, answer.body)
        except RuntimeError:
            ride.close()
        raise Refusal("unavailable", "The controller is stopping.", "Try again.")

    def is_abandoned(self) -> bool:
        return self._abandoned or self._request.controller.signals.closed

    def abandon(self) -> None:
        """Only long polls are cut short. A write goes on to its end."""
        self._abandoned = True
        for task in filter(None, self._polls):
            task.cancel()

    async def _ride(self, request: Request, wait: float) -> Answer:
        if wait:
            self._polls = {asyncio.current_task()}
        with suppress(asyncio.CancelledError):
            if not (wait and self._abandoned):
                return await rides.answer(self._request.site.app, self._authorization, request)
        return Answer(request.id, 503, Refusal("unavailable", "The call was given up.").document())


# Its messages and errors are JSON-RPC, which the protocol's own schema describes.
@post("/mcp", access=Access(None, ("joined",)), status_code=200, include_in_schema=False)
async def call_mcp(request: Call) -> Response[dict[str, Any]]:
    """One JSON-RPC message of the Model Context Protocol, from a joined agent. A notification gets 202."""
    try:
        message = mcp.read_request(mcp.decode(await request.body()))
        _check_headers(request, message)
    except mcp.Fault as fault:
        return Response(fault.reply, status_code=400)
    if message.id is None:
        return Response(cast(Any, b""), status_code=202, media_type="text/plain")
    try:
        return Response(await _answer(request, message))
    except mcp.Fault as fault:
        # Before 2026-07-28, a client takes 404 for the end of its session.
        is_plain = message.revision is None or (message.tool and fault.code == mcp.INVALID_PARAMS)
        return Response(fault.reply, status_code=200 if is_plain else _STATUSES.get(fault.code, 400))


async def _answer(request: Call, message: mcp.Request) -> mcp.Json:
    pool, agent = _WAITS if message.tool == "wait" else _CALLS, request.caller.name
    if not message.tool or pool.is_full(agent):
        busy = Refusal("overloaded", "Too many calls are running.", "Let one end, then try again.")
        return mcp.answer(message, mcp.refusing(busy))
    channel = _Inside(request)
    mailbox = HttpMailbox(channel, lambda: str(request.site.state))
    work = pool.answer(agent, message, Seat(lambda: mailbox, channel.is_abandoned))
    # With the body read, the next event is the client's going, which is how it cancels.
    gone = asyncio.ensure_future(request.receive())
    gone.add_done_callback(lambda _: channel.abandon())
    try:
        return await asyncio.shield(work)
    finally:
        gone.cancel()


def _check_headers(request: Call, message: mcp.Request) -> None:
    """A proxy may route by these headers, so they must say what the body says."""
    stated = request.headers.get("mcp-protocol-version")
    if message.revision is None and (
        stated is None or stated in mcp.HANDSHAKE or message.method == "initialize"
    ):
        return
    if stated is not None and stated not in (*mcp.STATELESS, *mcp.HANDSHAKE):
        raise mcp.unsupported(stated, message.id)
    if message.id is not None:
        expected = {
            "MCP-Protocol-Version": message.revision,
            "Mcp-Method": message.method,
            "Mcp-Name": message.tool,
        }
        for name, value in expected.items():
            if request.headers.getall(name.lower(), []) != [value] and (value or name != "Mcp-Name"):
                raise mcp.Fault(
                    mcp.HEADER_MISMATCH, f"The {name} header does not match the body.", message.id
                )


ROUTES = [call_mcp]
