"""The routes behind the console's views. They mark nothing as read, and read the store off the event loop."""

from typing import Annotated

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter

from ....rules.body import MessageType
from ....store.runs import runs
from ....store.views import boards, feeds, overview, vocabulary
from ..call import BIGGEST, OBSERVE, Before, Call, Limit

Count = Annotated[int, QueryParameter(ge=0, le=BIGGEST)]
Name = FromQuery[str | None]


@get("/v1/overview", access=OBSERVE)
async def get_overview(request: Call) -> overview.Overview:
    """What needs a human, most urgent first; then nodes, runs, agents and capacity."""
    controller = request.controller
    return await controller.read(lambda db: overview.gather(db, request.caller, controller.limits))


@get("/v1/vocabulary", access=OBSERVE)
async def get_vocabulary() -> vocabulary.Vocabulary:
    """The states of deliveries and agents, the types of message, and the adapters."""
    return vocabulary.VOCABULARY


@get("/v1/traffic", access=OBSERVE)
async def get_traffic(request: Call) -> list[int]:
    """How many messages were admitted in each of the last 60 minutes, oldest first."""
    return await request.controller.read(overview.traffic)


@get("/v1/feed", access=OBSERVE)
async def get_feed(
    request: Call,
    run: Name = None,
    type: FromQuery[MessageType | None] = None,
    sender: Name = None,
    recipient: Name = None,
    before: Before = BIGGEST,
    limit: Limit = 50,
) -> list[feeds.Entry]:
    """Messages with their receipts, newest first. `sender` and `recipient` are names."""
    filters = {"run": request.run_filter(run), "type": type, "sender": sender, "recipient": recipient}
    return await request.controller.read(
        lambda db: feeds.newest(db, request.caller, before, limit, **filters)
    )


@get("/v1/runs/{run:str}/summary", access=OBSERVE)
async def get_summary(request: Call, run: FromPath[str]) -> boards.Summary:
    """A run, who can be written to in it, and the size of each board."""
    return await request.controller.read(lambda db: boards.summary(db, runs.find(db, request.caller, run)))


@get("/v1/runs/{run:str}/threads", access=OBSERVE)
async def list_threads(
    request: Call, run: FromPath[str], until: Count = BIGGEST, before: Before = BIGGEST, limit: Limit = 20
) -> list[feeds.Thread]:
    """Threads with their receipts, the last active first. `until` leaves out messages past that position."""
    run = request.run_id(run)
    return await request.controller.read(
        lambda db: feeds.threads(db, request.caller, run, until, before, limit)
    )


@get("/v1/runs/{run:str}/threads/{message:str}", access=OBSERVE)
async def get_thread_receipts(
    request: Call, run: FromPath[str], message: FromPath[str], before: Before = BIGGEST, limit: Limit = 50
) -> feeds.Thread:
    """The thread that holds this message, with receipts: the newest page of replies that includes it."""
    run = request.run_id(run)
    return await request.controller.read(
        lambda db: feeds.thread_of(
            db, request.caller, run, message, None if before == BIGGEST else before, limit
        )
    )


@get("/v1/runs/{run:str}/boards/{board:str}", access=OBSERVE)
async def get_board(
    request: Call, run: FromPath[str], board: FromPath[boards.BoardName], offset: Count = 0, limit: Limit = 50
) -> boards.Board:
    """Findings by rank; or, newest first, unanswered questions, each path's last handoff, or costs."""
    run = request.run_id(run)
    return await request.controller.read(
        lambda db: boards.board(db, request.caller, run, board, offset, limit)
    )


@get("/v1/runs/{run:str}/pairs", access=OBSERVE)
async def list_pairs(request: Call, run: FromPath[str], limit: Limit = 200) -> list[boards.Pair]:
    """Who wrote to whom and how often, the busiest first."""
    run = request.run_id(run)
    return await request.controller.read(lambda db: boards.pairs(db, run, limit))
