"""Tokens. Only their hashes are stored."""

import re
import secrets
from base64 import urlsafe_b64encode
from dataclasses import replace
from hashlib import sha256
from typing import Any

from peewee import JOIN

from ...rules.authority import Caller
from ...rules.records import Token
from ...rules.refusal import Refusal, quote
from ...rules.requests import NewToken
from ...rules.roster import OWNER, Scope
from ..db import audit, topics
from ..db.models import Credential, Identity, Member
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from . import identities

_WITH_KIND = Credential.select(Credential, Identity.kind).join(Identity, on=Identity.name == Credential.name)
_LIVE = Credential.revoked.is_null()
WITH_SESSIONS = (Credential.id == slot("token")) | (Credential.parent == slot("token"))
_NAMED = WITH_SESSIONS | (Credential.name == slot("token"))

_ADD = Statement(Credential.insert(**slots("id", "name", "hash", "scopes", "created")))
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
_BY_ID = Statement(Credential.select(Credential.id).where(Credential.id == slot("id"), _LIVE))
_OF_NAME = Statement(Credential.select(Credential.id).where(Credential.name == slot("name"), _LIVE))
_REVOKE = Statement(Credential.update(revoked=slot("now")).where(_NAMED, _LIVE))


def hash_secret(secret: str) -> bytes:
    """Secrets are long and random, so a fast hash is enough."""
    return sha256(secret.encode()).digest()


def authenticate(db: Session, secret: str) -> Caller:
    found = db.row(_BY_HASH, hash=hash_secret(secret))
    if not found:
        raise Refusal("unauthenticated", "The token is unknown or revoked.", "Ask an operator for a new one.")
    return Caller(found["name"], found["kind"], tuple(found["scopes"].split()), found["id"], found["run"])


def is_live(db: Session, credential: str) -> bool:
    return bool(db.row(_BY_ID, id=credential))


def has_live(db: Session, name: str) -> bool:
    return bool(db.row(_OF_NAME, name=name))


def secret_from(seed: bytes) -> str:
    return "runbus_" + urlsafe_b64encode(seed).decode().rstrip("=")


def mint(tx: Transaction, name: str, scopes: list[Scope], secret: str | None = None) -> Token:
    token = Token(f"tok-{secrets.token_hex(5)}", name, scopes, tx.now, None)
    secret = secret or secret_from(secrets.token_bytes(32))
    tx.insert(_ADD, id=token.id, name=name, hash=hash_secret(secret), scopes=" ".join(scopes), created=tx.now)
    return replace(token, token=secret)


def create(tx: Transaction, caller: Caller, request: NewToken) -> Token:
    """The first token with a name makes that operator."""
    name = request.name
    # Names become file names on nodes, where case may not tell two apart.
    if not re.fullmatch(r"(?!tok-)[a-z0-9][a-z0-9_.-]{0,79}", name):
        remedy = "Use 1 to 80 characters: a small letter or digit, then also `_`, `.` and `-`."
        raise Refusal("invalid", f"{quote(name)} cannot be an operator's name.", remedy)
    if name == OWNER and caller.name != OWNER:
        raise Refusal("forbidden", "Only the owner can make a token in the owner's name.", "Pick another.")
    if identities.is_free(tx, name):
        identities.add(tx, name, "operator")
    elif name not in identities.operators(tx):
        raise Refusal("name-taken", f"{name} is an agent's name or label.", "Pick another.")
    token = mint(tx, name, sorted(set(request.scopes)) or ["observe"])
    audit.record(tx, caller, "token.create", token.id, f"{name}: {' '.join(token.scopes)}")
    return token


def tokens(db: Session) -> list[Token]:
    return [_token(row) for row in db.rows(_OPERATORS)]


def recipients(db: Session) -> list[str]:
    """The operators who take mail: the owner, and each whose live tokens do more than observe."""
    return list(dict.fromkeys([OWNER, *(name for (name,) in db.rows(_ACTING))]))


def admins(db: Session) -> list[str]:
    return list(
        dict.fromkeys(
            [OWNER, *(each.name for each in tokens(db) if "admin" in each.scopes and not each.revoked)]
        )
    )


def revoke(tx: Transaction, caller: Caller, token: str) -> list[Token]:
    """`token` is an id, or an operator's name for all of theirs."""
    if not any(token in (each.id, each.name) for each in tokens(tx)):
        raise Refusal(
            "unknown-token", f"There is no token or operator {quote(token)}.", "See `runbus token list`."
        )
    end_all(tx, token)
    audit.record(tx, caller, "token.revoke", token)
    return [each for each in tokens(tx) if token in (each.id, each.name)]


def end_all(tx: Transaction, token: str) -> None:
    tx.change(_REVOKE, token=token, now=tx.now)
    tx.topics.add(topics.CREDENTIALS)


def _token(row: Row) -> Token:
    scopes: Any = row["scopes"].split()
    return Token(row["id"], row["name"], scopes, row["created"], row["revoked"])
