"""Grants: a launched agent's right to act, which lasts until it expires or its token is revoked.

A launch made by a launched agent names that parent in `granted_by`. It has the parent's token and expires no
later, and `renew` keeps that so. A launch's own row therefore says whether its grant holds, at any depth.
When an agent is stopped or lost, the grants below it end, until an operator renews them as their own.
"""

from typing import Any

from ...rules.authority import DEFAULT_GRANT_SECONDS, MAX_GRANT_SECONDS, Caller, grant_problem, operator_token
from ...rules.refusal import Refusal
from ...rules.requests import NewLaunch
from ...rules.states import FINAL
from ..db import audit, topics
from ..db.models import Launch, Member
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp
from ..roster import members

Columns = dict[str, Any]  # a launch's `granted_by`, `credential` and `expires`

_CHILDREN = Statement(
    Launch.select(Launch.name, Launch.expires, Member.state)
    .join(Member, on=(Member.run == Launch.run) & (Member.name == Launch.name))
    .where(Launch.run == slot("run"), Launch.granted_by == slot("parent"), Member.state.not_in(FINAL))
)
_ORPHAN = Statement(Launch.update(orphaned=1).where(Launch.name == slot("name")))
_SET = Statement(
    Launch.update(orphaned=0, **slots("granted_by", "credential", "expires")).where(
        Launch.name == slot("name")
    )
)


def lapse(member: Row, now: str | None = None) -> Refusal | None:
    """Return why the member's grant no longer holds. A joined agent has none to lapse."""
    if member["orphaned"]:
        name = member["name"]
        who = members.known_as(member)
        cause = f"{who} can send no mail and change no task: its grant ended with an agent above it."
        remedy = f"An operator can keep it with `runbus agent regrant {name}`,"
        remedy += f" or end it with `runbus agent stop {name}`."
        return Refusal("grant-revoked", cause, remedy)
    return member["expires"] and grant_problem(
        member["name"], members.known_as(member), member["expires"], member["revoked"], now or timestamp()
    )


def for_launch(db: Session, caller: Caller, run: str, request: NewLaunch) -> Columns:
    """Return the grant that the caller can give this launch, or refuse."""
    if caller.kind != "launched":
        return _from_operator(caller, request.grant_seconds)
    parent = members.own(db, caller)
    if parent["run"] != run:
        raise Refusal("forbidden", "An agent can launch only in its own run.", "Ask an operator.")
    if request.may_wake and not parent["may_wake"]:
        raise Refusal("forbidden", "You may not wake agents, so neither may your child.", "Drop may_wake.")
    return _from_parent(parent, request.grant_seconds)


def renew(tx: Transaction, caller: Caller, launch: Row, seconds: int | None) -> None:
    """Replace a grant, within a live parent's. Descendants move to its token, and never gain time."""
    grant = _from_operator(caller, seconds)
    if parent := members.current(tx, launch["granted_by"]):
        grant = _from_parent(parent, seconds)
    pending = [(launch["name"], grant)]
    while pending:
        name, grant = pending.pop()
        tx.change(_SET, name=name, **grant)
        audit.record(tx, caller, "agent.regrant", name, f"until {grant['expires']}")
        tx.topics.update((topics.grant(name), topics.TASKS))
        for child in tx.rows(_CHILDREN, run=launch["run"], parent=name):
            expires = min(child["expires"], grant["expires"])
            pending.append((child["name"], grant | {"granted_by": name, "expires": expires}))


def end_below(tx: Transaction, run: str, name: str) -> None:
    """End the grants of an agent's descendants. One that is stopping keeps its own, for its last sends."""
    pending = [name]
    while pending:
        for child in tx.rows(_CHILDREN, run=run, parent=pending.pop()):
            pending.append(child["name"])
            if child["state"] != "stopping":
                tx.change(_ORPHAN, name=child["name"])
                tx.topics.add(topics.grant(child["name"]))


def _from_operator(caller: Caller, seconds: int | None) -> Columns:
    return {"granted_by": caller.name, "credential": operator_token(caller), "expires": _expiry(seconds)}


def _from_parent(parent: Row, seconds: int | None) -> Columns:
    if problem := lapse(parent):
        raise problem
    expires = min(_expiry(seconds), parent["expires"])
    return {"granted_by": parent["name"], "credential": parent["credential"], "expires": expires}


def _expiry(seconds: int | None) -> str:
    if seconds is not None and not 0 < seconds <= MAX_GRANT_SECONDS:
        raise Refusal("invalid", "A grant lasts from one second to ten years.")
    return timestamp(seconds or DEFAULT_GRANT_SECONDS)
