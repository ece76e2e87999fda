"""Joined agents: joining, moving to another run, leaving, and being revoked."""

import hmac
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

import msgspec

from ...rules.authority import THE_OWNER, Caller
from ...rules.joining import DEFAULT_RUN, Join, Joined
from ...rules.refusal import Refusal, quote
from ...rules.roster import OWNER
from ...rules.text.phrases import counted
from ..db import audit, request_keys, topics
from ..db.sql import Row, Session, Transaction
from ..mail import deliveries
from ..roster import credentials, identities, members, newcomers
from ..runs import runs
from . import invites


def check_invite(db: Session, key: str, code: str) -> None:
    """Refuse a code that can neither admit anyone nor repeat a join."""
    if not request_keys.was_used(db, _asker(code), key):
        invites.find(db, code)


def join(tx: Transaction, key: str, request: Join) -> Joined:
    """Put an agent in a run, and return its token. Without an invite, the route admits only the owner."""
    code = request.invite and request.invite.strip()
    asker, content = _asker(code), _content(tx, request)
    # The same invite and key give the same token, so a repeat needs no stored secret.
    secret = code and credentials.secret_from(hmac.digest(code.encode(), key.encode(), "sha256"))
    if first := request_keys.recall(tx, asker, key, content):
        if not (code or request.token):  # the first token was random, so it cannot be given again
            secret = credentials.mint(tx, first["agent"], [], None, parent=None).token
        return _joined(tx, first["agent"], secret, request.token)

    invite = None if code is None else invites.find(tx, code)
    rekeyed = invite["agent"] if invite else None
    # The token that a re-key replaces may no longer work.
    known = None if rekeyed or request.token is None else credentials.authenticate(tx, request.token)
    if known and known.kind != "joined":
        raise Refusal("forbidden", "That token is not a joined agent's.", "Join without it.")
    if invite and invite["used_by"]:
        if request_keys.was_used(tx, f"join:{invite['id']}", key):  # as format 1 scoped it
            return _joined(tx, invite["used_by"], secret, request.token)
        if not (known and known.run and known.name == invite["used_by"]):
            raise invites.spent()
        return _joined(tx, known.name, request.token)

    if rekeyed:
        credentials.revoke(tx, rekeyed)
        if member := members.current(tx, rekeyed):  # its adapter's token has just ended
            members.set_runtime(tx, member, False, None)
    name = rekeyed or (known.name if known else identities.issue(tx, "joined"))
    _place(tx, name, invite, request)
    if request.profile:
        identities.change_profile(tx, name, request.profile)
    identities.mark_seen(tx, name)
    if invite:
        invites.use(tx, invite, name)
    request_keys.remember(tx, request_keys.Use(asker, key, content, agent=name))
    token = request.token if known else credentials.mint(tx, name, [], secret, parent=None).token
    return _joined(tx, name, token)


def leave(tx: Transaction, name: str, cancel_unread: bool) -> None:
    if not (member := members.current(tx, name)):
        return
    check_read(tx, member, cancel_unread)
    members.move(tx, member["run"], name, "left")  # first, so that its answered questions stay answered
    deliveries.withdraw_unread(tx, name)
    tx.topics.add(topics.CREDENTIALS)


def check_read(db: Session, member: Row, cancel_unread: bool) -> None:
    if not cancel_unread and (unread := deliveries.unread_count(db, member["name"])):
        cause = f"{members.known_as(member)} has {counted(unread, 'unread message')}."
        raise Refusal("unread-mail", cause, "Read them first, or cancel them with --cancel-unread.")


def move(tx: Transaction, caller: Caller, agent: str, to: str, cancel_unread: bool) -> str:
    member, run = members.find_joined(tx, agent), runs.find(tx, caller, to, to_change=True)
    if not credentials.is_live(tx, member["name"]):
        remedy = f"Use `runbus agent rekey {member['name']} --to {run['name']}`."
        cause = f"{members.known_as(member)} has no token, so it could read nothing there."
        raise Refusal("agent-gone", cause, remedy)
    _enter(tx, member["name"], run, member["label"], cancel_unread)
    audit.record(tx, caller, "agent.move", member["name"], run["id"])
    return member["name"]


def revoke(tx: Transaction, caller: Caller, name: str) -> None:
    members.find_joined(tx, name)
    leave(tx, name, cancel_unread=True)
    credentials.revoke(tx, name)
    invites.remove_rekeys(tx, name)
    audit.record(tx, caller, "agent.revoke", name)


def _place(tx: Transaction, name: str, invite: Row | None, request: Join) -> None:
    member = members.current(tx, name)
    if invite:
        run = invites.run_of(tx, invite) or runs.general(tx)
    elif member:
        run = runs.by_id(tx, member["run"])
    elif request.run in (None, DEFAULT_RUN):
        run = runs.general(tx)
    else:
        run = runs.find(tx, THE_OWNER, request.run, to_change=True)
    if request.run not in (None, run["id"], run["name"]):
        cause = f"The invite is for {run['name']}" if invite else f"{name} is in {run['name']}"
        remedy = "Moving takes an invite to that run, or an operator's `runbus agent move AGENT --to RUN`."
        raise Refusal("wrong-run", f"{cause}, not {quote(request.run)}.", remedy)
    _enter(tx, name, run, request.label or (member["label"] if member else None), request.cancel_unread)


def _enter(tx: Transaction, name: str, run: Row, label: str | None, cancel_unread: bool) -> None:
    runs.check_open(run)
    member = members.current(tx, name)
    if member and member["run"] == run["id"]:
        members.relabel(tx, member, label)
    else:
        leave(tx, name, cancel_unread)
        newcomers.enrol(tx, run["id"], name, label, "ready")
        if member and (moved := members.current(tx, name)):  # its window and its adapter are the same
            members.set_runtime(tx, moved, bool(member["direct"]), member["presence"])
            members.set_session(tx, moved, member["session"])
            if member["state"] == "suspended":
                members.move(tx, run["id"], name, "suspended", member["detail"])


def _joined(db: Session, name: str, *tokens: str | None) -> Joined:
    """Return a join's answer, with the first of the tokens that still works."""
    if not (member := members.current(db, name)):
        raise Refusal("agent-gone", f"{name} has since left the bus.", "Join again with a new key.")
    for token in filter(None, tokens):
        with suppress(Refusal):
            credentials.authenticate(db, token)
            return Joined(name, member["run_name"], member["run"], member["label"], token)
    cause = f"The token that this join gave {name} has since been replaced."
    raise Refusal("agent-gone", cause, f"Ask an operator for `runbus agent rekey {name}`.")


def _content(db: Session, request: Join) -> bytes:
    """Hash a request for its key. Stored keys hold this hash, so its form cannot change."""
    holder = request.token
    if holder is not None and request.invite is None:  # a re-key may come with a revoked token
        holder = credentials.authenticate(db, holder).name
    return sha256(msgspec.json.encode([replace(request, invite=None, token=None), holder])).digest()


def _asker(code: str | None) -> str:
    """Return the scope of a join's key. It comes from the code, so that the key outlives the invite."""
    return f"join:{OWNER if code is None else sha256(f'join:{code.strip()}'.encode()).hexdigest()[:32]}"
