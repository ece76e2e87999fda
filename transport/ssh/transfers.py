"""The controller's side of transfers. Pieces go over the helper's own channel, several at a time."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from ...actors.link import Pull, Push
from ...rules.link.partial_file import PartialFile
from ...rules.link.transfer import BeginPush, EndPush, PushState, ReadPiece, WritePiece
from ...rules.link.wire import Op
from ...rules.refusal import Refusal
from .window import MailActivity, Window

R = TypeVar("R")

SMALL_BYTES = 256 * 1024  # such a blob moves in one round trip
_AT_ONCE = 8  # of small transfers on one link, and as many of large ones
_PIECES_AHEAD = 8  # of the one that is being written
# A node may hash or sync a whole file before it answers. The heartbeat is what finds a dead link.
_ANSWER_SECONDS = 1800


class Requests(Protocol):
    def __call__(self, op: Op[R], timeout: float, data: bytes | None = None) -> asyncio.Future[R]: ...


class Transfers:
    """The transfers of one link."""

    def __init__(self, request: Requests, mail: MailActivity) -> None:
        self._request = request
        self._inward, self._outward = Window(mail), Window(mail)
        self._small, self._large = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)
        self._writers = WeakValueDictionary[str, asyncio.Lock]()

    async def run(self, job: Pull | Push) -> None:
        # Two jobs that would write one partial file take turns.
        writer = self._writers.setdefault(
            job.partial if isinstance(job, Pull) else job.sha256, asyncio.Lock()
        )
        async with writer, self._small if job.size <= SMALL_BYTES else self._large:
            # A mismatch drops the partial file, whose start a power cut may have damaged. So try once more.
            for _ in range(2):
                try:
                    return await (self._pull(job) if isinstance(job, Pull) else self._push(job))
                except OSError as error:
                    cause = f"On the controller: {error}."
                    raise Refusal("disk-error", cause, "Check that folder's disk and permissions.") from None
                except Refusal as refusal:
                    if refusal.code != "hash-mismatch":
                        raise
        where = "node" if isinstance(job, Pull) else "controller"
        raise Refusal("bad-source", f"The file on the {where} does not match its SHA-256.", "Send it again.")

    async def _pull(self, job: Pull) -> None:
        opener = partial(PartialFile, job.partial, job.size, job.sha256, disk="The controller's disk")
        async with _on_a_thread(opener, PartialFile.close) as (file, run):

            def ask(offset: int, length: int) -> asyncio.Future[bytes]:
                return self._ask(ReadPiece(job.source, job.size, offset, length))

            async def ask_in_turn(offset: int, length: int) -> asyncio.Future[bytes]:
                return await self._inward.send(length, partial(ask, offset, length))

            async def take(piece: bytes) -> None:
                await run(partial(file.write, piece))
                job.progress(file.held)

            job.progress(file.held)
            if job.size <= SMALL_BYTES:
                rest = job.size - file.held
                await take(await (await self._inward.send(rest, partial(ask, file.held, rest), urgent=True)))
            else:
                await _pipeline(file.held, job.size, self._inward, ask_in_turn, take)
            await run(partial(file.finish, job.target))

    async def _push(self, job: Push) -> None:
        async with _on_a_thread(partial(_open_source, job), os.close) as (file, run):
            state = PushState(0, placed=False)

            def read(offset: int, length: int) -> Awaitable[bytes]:
                return run(partial(os.pread, file, length, offset))

            async def send(offset: int, length: int) -> asyncio.Future[PushState]:
                piece = await read(offset, length)
                return await self._outward.send(
                    length, partial(self._ask, WritePiece(job.sha256, offset), piece)
                )

            async def take(answer: PushState) -> None:
                nonlocal state
                state = answer
                if not 0 <= state.held <= job.size:
                    raise Refusal("bad-node", "The node says that it holds more of a file than there is.")
                job.progress(state.held)

            whole = await read(0, job.size) if job.size <= SMALL_BYTES else None
            begin = partial(self._ask, BeginPush(job.sha256, job.size, job.target), whole)
            try:
                await take(
                    await (await self._outward.send(len(whole), begin, urgent=True) if whole else begin())
                )
                await _pipeline(state.held, job.size, self._outward, send, take)
                if not state.placed:
                    raise Refusal("bad-node", "The node has all of a file, but has not stored it.")
            except BaseException as error:
                # Its answer shows that no piece of this push is still queued on the node.
                with suppress(Refusal):
                    await self._ask(EndPush(job.sha256))
                if isinstance(error, Refusal) and error.code == "storage":
                    raise Refusal("node-storage", error.message) from None
                raise

    def _ask(self, op: Op[R], data: bytes | None = None) -> asyncio.Future[R]:
        return self._request(op, _ANSWER_SECONDS, data)


async def _pipeline(
    offset: int,
    size: int,
    window: Window,
    begin: Callable[[int, int], Awaitable[asyncio.Future[R]]],
    take: Callable[[R], Awaitable[None]],
) -> None:
    """Begin a request for each piece from `offset` on, ahead of the answers, and take those in order."""
    answers = asyncio.Queue[asyncio.Future[R] | Exception | None](_PIECES_AHEAD)

    async def begin_all(offset: int) -> None:
        try:
            while length := min(window.piece_bytes, size - offset):
                await answers.put(await begin(offset, length))
                offset += length
        except Exception as error:
            await answers.put(error)
        await answers.put(None)

    if offset == size:
        return
    beginning = asyncio.create_task(begin_all(offset))
    try:
        while answer := await answers.get():
            if isinstance(answer, Exception):
                raise answer
            await take(await answer)
    finally:
        beginning.cancel()


class _Runner(Protocol):
    def __call__(self, work: Callable[[], R], /) -> Awaitable[R]: ...


@asynccontextmanager
async def _on_a_thread(
    opener: Callable[[], R], close: Callable[[R], object]
) -> AsyncGenerator[tuple[R, _Runner]]:
    """Yield a file, and a way to work on it in a thread of its own. It is closed after all that work."""
    thread = ThreadPoolExecutor(1, "transfer")
    opened = thread.submit(opener)

    def run(work: Callable[[], Any]) -> Awaitable[Any]:
        return asyncio.wrap_future(thread.submit(work))

    try:
        yield await asyncio.wrap_future(opened), run
    finally:
        closed = run(lambda: opened.cancelled() or opened.exception() or close(opened.result()))
        thread.shutdown(wait=False)
        await asyncio.shield(closed)


def _open_source(job: Push) -> int:
    with suppress(FileNotFoundError):
        if os.stat(job.source).st_size == job.size:
            return os.open(job.source, os.O_RDONLY)
    raise Refusal(
        "bad-source", f"The controller's file {job.source} is missing or cut short.", "Send it again."
    )
