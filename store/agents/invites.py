"""Invites. Each works once, is stored as a hash, and ends when it expires or its token is revoked."""

import secrets
from dataclasses import replace

from peewee import JOIN

from ...rules import joining
from ...rules.authority import Caller, operator_token
from ...rules.joining import DEFAULT_INVITE_SECONDS, DEFAULT_RUN, MAX_INVITE_SECONDS, NewInvite
from ...rules.refusal import Refusal, quote
from ..db import audit
from ..db.models import Credential, Invite
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp
from ..roster import members
from ..roster.credentials import hash_secret
from ..roster.signins import INVITE_ADMITS
from ..runs import runs

_LIVE = (
    Invite.select()
    .join_from(Invite, Credential, JOIN.LEFT_OUTER, on=Credential.id == Invite.credential)
    .where(Invite.expires > slot("now"), Credential.revoked.is_null())
)
_THIS = Invite.id == slot("id")

# An invite to a run that has closed is still found by its code, so that its holder is told why it fails.
_ALL = Statement(_LIVE.where(INVITE_ADMITS).order_by(Invite.expires))
_BY_ID = Statement(_LIVE.where(_THIS))
_BY_HASH = Statement(_LIVE.where(Invite.hash == slot("hash")))
_ADD = Statement(Invite.insert(**slots("id", "hash", "run", "agent", "made_by", "credential", "expires")))
_USE = Statement(Invite.update(**slots("used_by")).where(_THIS))
_REMOVE = Statement(Invite.delete().where(_THIS))
_REMOVE_REKEYS = Statement(Invite.delete().where(Invite.agent == slot("agent")))
_SWEEP = Statement(Invite.delete().where(Invite.expires <= slot("now")))


def _view(db: Session, row: Row) -> joining.Invite:
    run = run_of(db, row)
    name = run["name"] if run else DEFAULT_RUN
    return joining.Invite(row["id"], name, row["agent"], row["made_by"], row["expires"], row["used_by"])


def run_of(db: Session, invite: Row) -> Row | None:
    """Return the invite's run, or None for `general`. A re-key with no run means the agent's own."""
    if invite["run"]:
        return runs.by_id(db, invite["run"])
    last = invite["agent"] and members.find(db, invite["agent"])["run"]
    run = runs.by_id(db, last) if last else None
    return run if run and run["state"] == "open" else None


def create(tx: Transaction, caller: Caller, request: NewInvite) -> joining.Invite:
    seconds = DEFAULT_INVITE_SECONDS if request.seconds is None else request.seconds
    if not 0 < seconds <= MAX_INVITE_SECONDS:
        raise Refusal("invalid", "An invite lasts from one second to 30 days.")
    agent = None if request.agent is None else members.find_joined(tx, request.agent)
    run = None
    if request.run not in (None, DEFAULT_RUN):
        run = runs.find(tx, caller, request.run, to_change=True)
        runs.check_open(run)
    elif agent and request.run:
        run = runs.general(tx)
    invite, code = f"inv-{secrets.token_hex(5)}", f"invite_{secrets.token_urlsafe(24)}"
    tx.change(_SWEEP, now=tx.now)
    tx.insert(
        _ADD,
        id=invite,
        hash=hash_secret(code),
        run=run and run["id"],
        agent=agent and agent["name"],
        made_by=caller.name,
        credential=operator_token(caller),
        expires=timestamp(seconds),
    )
    made = _view(tx, tx.one(_BY_ID, id=invite, now=tx.now))
    audit.record(tx, caller, "invite.create", invite, f"re-key {made.agent}" if agent else made.run)
    return replace(made, invite=code)


def every(db: Session) -> list[joining.Invite]:
    return [_view(db, row) for row in db.rows(_ALL, now=timestamp())]


def revoke(tx: Transaction, caller: Caller, invite: str) -> joining.Invite:
    if not (found := tx.row(_BY_ID, id=invite, now=tx.now)):
        cause = f"There is no live invite with the id {quote(invite)}."
        raise Refusal("unknown-invite", cause, "List the invites.")
    tx.change(_REMOVE, id=invite)
    revoked = _view(tx, found)
    audit.record(tx, caller, "invite.revoke", invite, revoked.run)
    return revoked


def find(db: Session, code: str) -> Row:
    if not (found := db.row(_BY_HASH, hash=hash_secret(code.strip()), now=timestamp())):
        raise spent()
    return found


def use(tx: Transaction, invite: Row, name: str) -> None:
    tx.change(_USE, id=invite["id"], used_by=name)
    audit.record(tx, Caller(name, "joined"), "invite.use", invite["id"], members.find(tx, name)["run"])


def remove_rekeys(tx: Transaction, agent: str) -> None:
    tx.change(_REMOVE_REKEYS, agent=agent)


def spent() -> Refusal:
    cause = "The invite is unknown, expired or used."
    return Refusal("bad-invite", cause, "Ask an operator for `runbus invite`.")
