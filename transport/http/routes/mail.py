"""Sending, reading and receipts. A launched agent's own mail moves through its spool instead."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from ....rules.authority import Access
from ....rules.batch import MAX_BATCH_BYTES, Outcome, SendBatch
from ....rules.body import MessageType
from ....rules.draft import Draft, request_key
from ....rules.mail import Found, Message, Receipt, Sent
from ....rules.records import Preview
from ....rules.text.search import MAX_QUERY
from ....services import waits
from ....store.db import topics
from ....store.mail import deliveries, inboxes, log, messages, search
from ....store.roster import member_views, members
from ....store.runs import runs
from ..call import (
    BIGGEST,
    EVERYONE,
    OBSERVE,
    SEND,
    After,
    Before,
    Call,
    DeliveryId,
    InRun,
    Key,
    Limit,
    Wait,
    identify,
)

SENDERS = Access("send", ("joined",))
_OWN_INBOX = Access("observe", ("joined",))
_CANCEL_PATIENCE = 5
_Since = Annotated[datetime | None, QueryParameter(description="From this time on. With no zone, it is UTC.")]
_Tail = Annotated[
    int | None,
    QueryParameter(ge=0, le=BIGGEST, description="Without `after`, begin this many before the end."),
]
_Through = Annotated[
    int, QueryParameter(ge=0, le=BIGGEST, description="The `position` of the newest message to mark.")
]


@dataclass(frozen=True)
class Unread:
    unread: int


@dataclass(frozen=True)
class Marked:
    marked: int


@post("/v1/runs/{run:str}/messages", access=SENDERS)
async def send(
    request: Call,
    run: FromPath[str],
    data: JSONBody[Draft],
    key: Key = None,
    confirmation: FromQuery[str | None] = None,
) -> Sent:
    """Store a message for its recipients. The answer comes once it is on disk.

    An operator's direct send takes the `confirmation` from a preview with the same key.
    """
    return await request.controller.send(request.caller, run, request_key(key), data, confirmation)


@post("/v1/runs/{run:str}/batches", access=SENDERS, status_code=200, request_max_body_size=MAX_BATCH_BYTES)
async def send_batch(request: Call, run: FromPath[str], data: JSONBody[SendBatch]) -> list[Outcome]:
    """Store up to 64 messages in one commit, in order, each with its own key and result."""
    return await request.controller.send_batch(request.caller, run, data.messages)


@post("/v1/runs/{run:str}/previews", access=SEND, status_code=200)
async def preview(request: Call, run: FromPath[str], data: JSONBody[Draft], key: Key = None) -> Preview:
    """Exactly what a direct send would store and whom it would wake. This stores nothing."""
    return await request.controller.preview(request.caller, run, request_key(key), data)


@get("/v1/runs/{run:str}/messages", access=Access("observe"))
async def list_messages(
    request: Call,
    run: FromPath[str],
    sender: FromQuery[list[str] | None] = None,
    since: _Since = None,
    tail: _Tail = None,
    after: After = 0,
    limit: Limit = 200,
) -> list[Message]:
    """The run's log, oldest first. The cursor is `position`. It consumes nothing."""
    controller, caller, last = request.controller, request.caller, None if after else tail
    found = runs.find(controller.db, caller, run)
    senders = members.names_of(controller.db, sender or [], found["id"])
    return await controller.read(
        lambda db: log.page(db, caller, found, after, limit, senders=senders, since=since, tail=last)
    )


@get("/v1/inbox", access=_OWN_INBOX)
async def list_inbox(
    request: Call,
    run: InRun = None,
    sender: FromQuery[list[str] | None] = None,
    wait: Wait = 0,
    after: After = 0,
    limit: Limit = 200,
) -> list[Message]:
    """The caller's unread mail, oldest first. The cursor is `position`. It consumes nothing.

    With `wait`, an empty list is held back until there is mail, or each `sender` is gone, has failed, or
    has left the caller's question with no answer.
    """
    controller, name, run = request.controller, request.caller.name, request.run_filter(run)
    senders = members.names_of(controller.db, sender or [], run)
    found: list[Message] = []

    def look() -> object:
        nonlocal found
        moved = wait and identify(request).run != request.caller.run
        gone = senders and all(waits.stalled(controller.db, run, each, name) for each in senders)
        end = messages.last_position(controller.db)  # or a commit between two senders could leave a gap
        pages = (
            inboxes.listing(controller.db, name, limit, after=after, run=run, sender=each)
            for each in senders or [None]
        )
        listed = (message for page in pages for message in page if message.position <= end)
        found = sorted(listed, key=lambda message: message.position)[:limit]
        return found or moved or gone

    watched = [topics.mailbox(name), topics.CREDENTIALS, *([topics.AGENTS] if senders else [])]
    await controller.signals.until(look, wait, *watched)
    return found


@get("/v1/inbox/count", access=_OWN_INBOX)
async def count_inbox(request: Call) -> Unread:
    """How many messages the caller has yet to read."""
    return Unread(inboxes.count(request.controller.db, request.caller))


@post("/v1/inbox/read", access=OBSERVE, status_code=200)
async def mark_read(request: Call, through: _Through, run: InRun = None) -> Marked:
    """Mark an operator's own unread mail as read, in every run or in one. A repeat marks nothing more."""
    name, run = request.caller.name, request.run_filter(run)
    return Marked(await request.controller.write(lambda tx: inboxes.mark_through(tx, name, run, through)))


@get("/v1/messages/{message:str}", access=EVERYONE)
async def peek(request: Call, message: FromPath[str], run: InRun = None) -> Message:
    """One message, left unread. `run` is needed only where the id fits several runs."""
    return messages.view(
        messages.find(request.controller.db, request.caller, request.run_filter(run), message)
    )


@get("/v1/search", access=EVERYONE)
async def search_messages(
    request: Call,
    q: Annotated[str, QueryParameter(max_length=MAX_QUERY)],
    run: InRun = None,
    sender: FromQuery[list[str] | None] = None,
    recipient: FromQuery[str | None] = None,
    type: FromQuery[MessageType | None] = None,
    before: Before = BIGGEST,
    limit: Limit = 20,
) -> list[Found]:
    """Messages that the caller may see and that hold every word, newest first. Any text is a valid query.

    Each `sender` is a name or a label, and `recipient` is a name.
    """
    controller, caller, run = request.controller, request.caller, request.run_filter(run)
    senders = members.names_of(controller.db, sender or [], run)
    behind = search.behind(controller.db) > 0
    while behind:
        behind = await controller.write(search.catch_up_some)
    return await controller.read(
        lambda db: search.find(
            db, caller, run, q, before, limit, senders=senders, recipient=recipient, type=type
        )
    )


@post("/v1/messages/{message:str}/read", access=_OWN_INBOX, status_code=200)
async def read(request: Call, message: FromPath[str], run: InRun = None) -> Message:
    """One message. The caller's own copy becomes `tool-read`; nobody else's changes."""
    caller, run = request.caller, request.run_filter(run)
    return await request.controller.write(lambda tx: inboxes.read(tx, caller, run, message))


@post("/v1/deliveries/{delivery:int}/cancel", access=Access("send", ("joined", "launched")), status_code=200)
async def cancel(request: Call, delivery: DeliveryId) -> Receipt:
    """Withdraw unread mail. If its node is away, the receipt keeps its state until the node decides."""
    controller, caller = request.controller, request.caller
    await controller.write(lambda tx: deliveries.cancel(tx, caller, delivery))

    def settled() -> bool:
        row = deliveries.find(controller.db, caller, delivery)
        return not (
            row["cancelling"] and member_views.view(members.find(controller.db, row["recipient"])).reachable
        )

    await controller.signals.until(settled, _CANCEL_PATIENCE, topics.EVENTS)
    decided = deliveries.find(controller.db, caller, delivery)
    deliveries.check_cancellable(decided)
    return deliveries.view(decided)
