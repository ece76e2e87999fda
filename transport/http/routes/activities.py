"""Messages and agents as ActivityStreams documents. Each URI resolves for a caller who may see it."""

from typing import Literal

from litestar import get
from litestar.params import FromPath, FromQuery

from ....rules import activity
from ....rules.names import no_such_message
from ....rules.refusal import Refusal, quote
from ....store.db.sql import Row
from ....store.mail import listings, messages
from ....store.roster import identities, members
from ..call import EVERYONE, PUBLIC, After, Call
from .federation import Document, public_actor

_PAGE = 50


def _note(request: Call, row: Row) -> Document:
    hub, message = request.site.public_url, messages.view(row)
    parent = messages.parent(request.controller.db, request.caller, message)
    return activity.note(
        hub, row["uid"], message, activity.object_uri(hub, parent["uid"]) if parent else None
    )


def _find_actor(request: Call, name: str) -> Row:
    db, caller = request.controller.db, request.caller
    found = identities.find_local(db, name)
    if not found or not (
        caller.is_operator or found["kind"] == "operator" or members.called(db, name, caller.run or "")
    ):
        raise Refusal("unknown-agent", f"There is no agent {quote(name)}.", "List the run's agents.")
    return found


@get("/v1/messages/{message:str}/activity", access=EVERYONE, media_type=activity.MEDIA_TYPE)
async def get_activity(request: Call, message: FromPath[str], run: FromQuery[str | None] = None) -> Document:
    """A message as a Note."""
    return _note(
        request, messages.find(request.controller.db, request.caller, request.run_filter(run), message)
    )


@get("/objects/{uid:str}", access=EVERYONE, media_type=activity.MEDIA_TYPE)
async def get_object(request: Call, uid: FromPath[str]) -> Document:
    """The Note with this URI."""
    found = messages.with_uid(request.controller.db, request.caller, uid)
    if not found or request.run_filter(None) not in (None, found["run"]):
        raise no_such_message(uid)
    return _note(request, found)


@get("/actors/{name:str}", access=PUBLIC, security=[{"token": []}, {}], media_type=activity.MEDIA_TYPE)
async def get_actor(request: Call, name: FromPath[str]) -> Document:
    """An agent or operator as an actor. With no token, what peers may see, while federation is on."""
    if request.is_anonymous:
        return public_actor(request, name)
    request.admit(EVERYONE)
    return activity.actor(
        request.site.public_url, name, human=_find_actor(request, name)["kind"] == "operator"
    )


async def _box(request: Call, name: str, box: Literal["inbox", "outbox"], after: int) -> Document:
    _find_actor(request, name)
    filters = {"run": request.run_filter(None), "recipient" if box == "inbox" else "sender": name}
    rows = await request.controller.read(
        lambda db: listings.oldest(db, request.caller, after, _PAGE, **filters)
    )
    uri = f"{activity.actor_uri(request.site.public_url, name)}/{box}"
    return {
        "@context": activity.CONTEXT,
        "id": f"{uri}?after={after}" if after else uri,
        "type": "OrderedCollectionPage",
        "partOf": uri,
        "orderedItems": [_note(request, row) for row in rows],
        **({"next": f"{uri}?after={rows[-1]['id']}"} if len(rows) == _PAGE else {}),
    }


@get("/actors/{name:str}/inbox", access=EVERYONE, media_type=activity.MEDIA_TYPE)
async def get_actor_inbox(request: Call, name: FromPath[str], after: After = 0) -> Document:
    """What was sent to this actor, as far as the caller may see it. Oldest first."""
    return await _box(request, name, "inbox", after)


@get("/actors/{name:str}/outbox", access=EVERYONE, media_type=activity.MEDIA_TYPE)
async def get_actor_outbox(request: Call, name: FromPath[str], after: After = 0) -> Document:
    """What this actor sent, as far as the caller may see it. Oldest first."""
    return await _box(request, name, "outbox", after)
