"""Server-sent events. Each reader follows the stored log at its own pace, so a slow one costs no memory."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
from litestar import get
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, HeaderParameter, QueryParameter
from litestar.response import Stream

from ....rules.authority import Access
from ....rules.records import Event
from ....rules.refusal import Refusal
from ....store.db import topics
from ....store.views import events
from ..call import BIGGEST, Call, identify

_READERS = Access("observe", ("joined",))
_KEEPALIVE_SECONDS = 25
_TOPICS = (topics.EVENTS, topics.CREDENTIALS, topics.USAGE)
_MEDIA_TYPE = "text/event-stream"


@dataclass(frozen=True)
class LastEvent:
    id: int


@get("/v1/events/last", access=_READERS)
async def last_event(request: Call) -> LastEvent:
    """The newest event's id. Take it before reading lists, then stream from it, to miss nothing."""
    return LastEvent(events.last(request.controller.db))


@get(
    "/v1/events",
    access=_READERS,
    responses={200: ResponseSpec(Event, False, "Each event's `data` is one of these.", _MEDIA_TYPE)},
)
async def stream_events(
    request: Call,
    run: FromQuery[str | None] = None,
    after: Annotated[int | None, QueryParameter(ge=0, le=BIGGEST)] = None,
    last_seen: Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=BIGGEST)] = None,
) -> Stream:
    """Events after `Last-Event-ID` or `after`; with neither, from now. An agent gets only its own."""
    cursor = next(each for each in (last_seen, after, events.last(request.controller.db)) if each is not None)
    stream = _follow(request, request.run_filter(run), cursor)
    return Stream(
        stream, media_type=_MEDIA_TYPE, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    )


async def _follow(request: Call, run: str | None, cursor: int) -> AsyncGenerator[bytes]:
    controller = request.controller

    def has_news() -> bool:
        caller = identify(request)
        return events.last(controller.db) > cursor or (caller.is_operator and used.is_set())

    # A refusal means that the token was revoked.
    with suppress(Refusal), controller.signals.watch(topics.USAGE) as used:
        yield b": ready\n\n"
        while not controller.signals.closed:
            if not await controller.signals.until(has_news, _KEEPALIVE_SECONDS, *_TOPICS):
                yield b": idle\n\n"
                continue
            found, cursor = events.page(controller.db, caller := identify(request), run, cursor)
            frames = b"".join(map(_frame, found))
            if used.is_set() and caller.is_operator:
                used.clear()
                frames += b": usage\n\n"  # model calls are too many to store an event for each
            if frames:
                yield frames
            await asyncio.sleep(0)  # a long backlog must not hold the loop


def _frame(event: Event) -> bytes:
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event.id, event.kind.encode(), msgspec.json.encode(event))
