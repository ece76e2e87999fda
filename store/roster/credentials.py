"""Operators' and joined agents' tokens. Only their hashes are stored."""

import re
import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256

from peewee import JOIN

from ...rules.authority import Caller
from ...rules.records import Token
from ...rules.refusal import Refusal, quote
from ...rules.requests import NewToken
from ...rules.roster import OWNER, Scope
from ..db import audit, topics
from ..db.models import Credential, Identity, Member
from ..db.sql import Session, Statement, Transaction, slot, slots
from . import identities

_WITH_KIND = Credential.select(Credential, Identity.kind).join(Identity, on=Identity.name == Credential.name)
_LIVE = Credential.revoked.is_null()
WITH_SESSIONS = (Credential.id == slot("token")) | (Credential.parent == slot("token"))
_NAMED = WITH_SESSIONS | (Credential.name == slot("token"))

_ADD = Statement(Credential.insert(**slots("id", "name", "hash", "scopes", "created", "parent", "device")))
_USED = Statement(Credential.update(used=slot("now")).where(Credential.id == slot("token")))
_BY_HASH = Statement(
    _WITH_KIND.select_extend(Member.run)
    .join_from(
        Credential, Member, JOIN.LEFT_OUTER, on=(Member.name == Credential.name) & (Member.state != "left")
    )
    .where(Credential.hash == slot("hash"), _LIVE)
)
_OPERATORS = Statement(_WITH_KIND.where(Identity.kind == "operator").order_by(Credential.created))
_ACTING = Statement(
    Identity.select(Identity.name)
    .join(Credential, on=Identity.name == Credential.name)
    .where(Identity.kind == "operator", _LIVE, Credential.scopes != "observe")
)
_ANY_LIVE = Statement(Credential.select(Credential.id).where(_NAMED, _LIVE))
_REVOKE = Statement(Credential.update(revoked=slot("now")).where(_NAMED, _LIVE))


def hash_secret(secret: str) -> bytes:
    """Hash a token or code. These are long and random, so a fast hash is enough."""
    return sha256(secret.encode()).digest()


def authenticate(db: Session, secret: str) -> Caller:
    if not (found := db.row(_BY_HASH, hash=hash_secret(secret))):
        raise Refusal("unauthenticated", "The token is unknown or revoked.", "Ask an operator for a new one.")
    scopes, is_device = tuple(found["scopes"].split()), bool(found["device"])
    return Caller(found["name"], found["kind"], scopes, found["id"], found["run"], is_device=is_device)


def mark_used(tx: Transaction, token: str) -> None:
    tx.change(_USED, token=token, now=tx.now)


def is_live(db: Session, token: str) -> bool:
    """Return whether the token with this id, or any token of this name, is not revoked."""
    return bool(db.row(_ANY_LIVE, token=token))


def secret_from(seed: bytes) -> str:
    return "runbus_" + urlsafe_b64encode(seed).decode().rstrip("=")


def mint(
    tx: Transaction,
    name: str,
    scopes: list[Scope],
    secret: str | None,
    parent: str | None,
    device: str | None = None,
) -> Token:
    """Store a new token, with a random secret if none is given. Only a console session has a `parent`."""
    secret = secret or secret_from(secrets.token_bytes(32))
    token = Token(f"tok-{secrets.token_hex(5)}", name, scopes, tx.now, None, secret, device)
    stored = {"hash": hash_secret(secret), "scopes": " ".join(scopes), "parent": parent, "device": device}
    tx.insert(_ADD, id=token.id, name=name, created=tx.now, **stored)
    return token


def create(tx: Transaction, caller: Caller, request: NewToken) -> Token:
    """Make an operator's token. The first one with a name also makes that operator."""
    name = request.name
    # Names become file names on nodes, where case may not tell two apart.
    if not re.fullmatch(r"(?!tok-)[a-z0-9][a-z0-9_.-]{0,79}", name):
        remedy = "Use 1 to 80 characters: a small letter or digit, then also `_`, `.` and `-`."
        raise Refusal("invalid", f"{quote(name)} cannot be an operator's name.", remedy, field="name")
    if name == OWNER and caller.name != OWNER:
        raise Refusal("forbidden", "Only the owner can make a token in the owner's name.", "Pick another.")
    identities.check_unreserved(name)
    if identities.is_free(tx, name):
        identities.add(tx, name, "operator")
    elif name not in identities.operators(tx):
        raise Refusal("name-taken", f"{name} is an agent's name or label.", "Pick another.")
    token = mint(tx, name, sorted(set(request.scopes)) or ["observe"], secret=None, parent=None)
    audit.record(tx, caller, "token.create", token.id, f"{name}: {' '.join(token.scopes)}")
    return token


def tokens(db: Session) -> list[Token]:
    """Return the operators' tokens, revoked ones too, oldest first."""
    return [
        Token(
            it["id"],
            it["name"],
            it["scopes"].split(),
            it["created"],
            it["revoked"],
            device=it["device"],
            used=it["used"],
        )
        for it in db.rows(_OPERATORS)
    ]


def recipients(db: Session) -> list[str]:
    """Return the operators who take mail: the owner, and each whose live tokens do more than observe."""
    return list(dict.fromkeys([OWNER, *(name for (name,) in db.rows(_ACTING))]))


def admins(db: Session) -> list[str]:
    names = (each.name for each in tokens(db) if "admin" in each.scopes and not each.revoked)
    return list(dict.fromkeys([OWNER, *names]))


def revoke(tx: Transaction, token: str) -> None:
    """Revoke the token with this id, or all tokens of this name, and their console sessions."""
    tx.change(_REVOKE, token=token, now=tx.now)
    tx.topics.add(topics.CREDENTIALS)
