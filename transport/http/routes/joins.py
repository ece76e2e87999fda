"""Joined agents: invites, joining and leaving, profiles, and a joined agent's own adapter."""

from dataclasses import replace

from litestar import delete, get, post, put
from litestar.params import FromPath, JSONBody

from ....rules.authority import Access
from ....rules.draft import request_key
from ....rules.joining import Invite, Join, Joined, Leave, NewInvite
from ....rules.link.loopback import is_loopback_url
from ....rules.mail import Receipt
from ....rules.refusal import Refusal
from ....rules.roster import Agent, Profile, Whoami
from ....rules.wakes import Binding, Due, Submitted, TurnChange
from ....store.agents import invites, joins, wake_claims
from ....store.db import topics
from ....store.db.sql import Transaction
from ....store.roster import identities, member_views, members
from ..call import ADMIN, OWNER, PUBLIC, SEND, Call, DeliveryId, Key, Wait, identify
from ..request_keys import Keyed, once_in_memory

_ONLY_HERE = "From another machine, forward this port with `ssh -L`, or give the hub a public URL."
_JOINED = Access(None, ("joined",))
_AGENTS = Access(None, ("joined", "launched"))


@post("/v1/invites", access=SEND)
async def create_invite(request: Call, data: JSONBody[NewInvite], once: Keyed) -> Invite:
    """Make a single-use invite. Re-keying hands over someone's mail, so it takes the `admin` scope."""
    if data.agent is not None:
        ADMIN.check(request.caller)
    create = once(Invite, lambda tx: invites.create(tx, request.caller, data), secret="invite")
    invite = await once_in_memory(request, once, lambda: request.controller.write_with_room(create))
    hub = request.site.public_url
    return replace(invite, hub=hub, warning=_ONLY_HERE if is_loopback_url(hub) else None)


@get("/v1/invites", access=SEND)
async def list_invites(request: Call) -> list[Invite]:
    """Invites that have not expired, without their codes."""
    return await request.controller.read(invites.every)


@delete("/v1/invites/{invite:str}", access=SEND, status_code=200)
async def revoke_invite(request: Call, invite: FromPath[str], once: Keyed) -> Invite:
    """End an invite, by its id."""
    return await request.controller.write(once(Invite, lambda tx: invites.revoke(tx, request.caller, invite)))


@post("/v1/join", access=PUBLIC, security=[{}])
async def join(request: Call, data: JSONBody[Join], key: Key = None) -> Joined:
    """Trade an invite for a name and a token. If the reply is lost, repeat it with the same key."""
    key = request_key(key)
    if data.invite is not None:
        joins.check_invite(request.controller.db, key, data.invite)  # strangers queue no writes
    else:
        try:
            OWNER.check(identify(request))
        except Refusal:
            cause = "Joining takes an invite, except from the controller's own account."
            raise Refusal("bad-invite", cause, "Ask an operator for `runbus invite`.") from None
    return await request.controller.write_with_room(lambda tx: joins.join(tx, key, data))


@post("/v1/leave", access=_JOINED, status_code=200)
async def leave(request: Call, data: JSONBody[Leave], once: Keyed) -> Whoami:
    """Leave the run. The name and token stay good for joining another."""
    caller, hub = request.caller, request.site.public_url

    def depart(tx: Transaction) -> Whoami:
        joins.leave(tx, caller.name, data.cancel_unread)
        return member_views.whoami(tx, caller, hub)

    return await request.controller.write(once(Whoami, depart))


@get("/v1/profile", access=_AGENTS)
async def get_profile(request: Call) -> Profile:
    """The caller's own profile."""
    return identities.profile(identities.get(request.controller.db, request.caller.name))


@put("/v1/adapter", access=_JOINED)
async def bind_adapter(request: Call, data: JSONBody[Binding]) -> Agent:
    """Say that the caller can be woken, in which session, and what that session is doing."""
    await request.controller.write(lambda tx: wake_claims.bind(tx, request.caller, data))
    return member_views.for_agents(member_views.view(members.own(request.controller.db, request.caller)))


@get("/v1/adapter", access=_JOINED)
async def due_for_adapter(request: Call, wait: Wait = 0) -> Due:
    """The next delivery to submit, and the earlier ones that want proof. It claims nothing."""
    controller = request.controller

    def look() -> Due:
        return wake_claims.due(controller.db, identify(request))

    await controller.signals.until(
        lambda: look().next, wait, topics.mailbox(request.caller.name), topics.CREDENTIALS
    )
    return look()


@post("/v1/adapter/turns", access=_JOINED, status_code=204)
async def report_turns(request: Call, data: JSONBody[list[TurnChange]]) -> None:
    """Say that the caller's turns began or ended. A failed one shows it as `error`, and holds its wakes."""
    await request.controller.write(lambda tx: wake_claims.report_turns(tx, request.caller, data))


@post("/v1/adapter/deliveries/{delivery:int}", access=_JOINED, status_code=200)
async def report_submission(
    request: Call, delivery: DeliveryId, data: JSONBody[Submitted], once: Keyed
) -> Receipt:
    """Claim a delivery before submitting it, or say how its submission went."""
    return await request.controller.write(
        once(Receipt, lambda tx: wake_claims.report(tx, request.caller, delivery, data))
    )
