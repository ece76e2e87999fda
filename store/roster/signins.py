"""Console sessions, and revoking a token with the grants and invites that end with it.

A session is an ordinary token that never expires, because launches' grants are tied to it.
It ends with the token that asked for its link. One that has a device's name is remembered by that browser.
"""

import secrets
import time
from dataclasses import dataclass, replace

from ...rules.authority import Access, Caller, operator_token
from ...rules.records import Token
from ...rules.refusal import Refusal, quote
from ...rules.signins import CODE_SECONDS, NewSignIn, check_device
from ...rules.states import FINAL
from ..db import audit, confirmations
from ..db.models import Credential, Invite, Launch, Member, Run
from ..db.sql import Session, Statement, Transaction, slot, timestamp
from . import credentials, identities

_MOST_CODES = 256
_FROM_THE_OWNER = "@owner"

INVITE_ADMITS = Invite.run.is_null() | Invite.run.in_(Run.select(Run.id).where(Run.state == "open"))
_ENDING = Credential.select(Credential.id).where(credentials.WITH_SESSIONS, Credential.revoked.is_null())

_PARENT = Statement(Credential.select(Credential.parent).where(Credential.id == slot("token")))
_GRANTS = Statement(
    Launch.select(Launch.name)
    .join(Member, on=Member.name == Launch.name)
    .where(Launch.credential.in_(_ENDING), Member.state.not_in(FINAL))
)
_INVITES = Statement(
    Invite.select(Invite.id).where(
        Invite.credential.in_(_ENDING), Invite.used_by.is_null(), Invite.expires > slot("now"), INVITE_ADMITS
    )
)


@dataclass(frozen=True)
class TokenUse:
    """A token, and what ends with it and its sessions: the grants of `agents`, and the unused `invites`."""

    token: Token
    console: bool
    agents: list[str]
    invites: list[str]
    confirmation: str


@dataclass(frozen=True)
class User:
    name: str
    tokens: list[TokenUse]


class Codes:
    """Sign-in codes that wait to be used. They live in memory, so a restart ends them."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, tuple[Caller, str | None, float]] = {}

    def issue(self, db: Session, caller: Caller, device: str | None) -> str:
        if device is not None:
            check_device(device)
        if _is_session(db, caller.credential):
            raise Refusal("forbidden", "A console session cannot start another.", "Run `runbus console`.")
        if len(self._waiting) >= _MOST_CODES:
            del self._waiting[next(iter(self._waiting))]
        code = secrets.token_urlsafe(24)
        self._waiting[credentials.hash_secret(code)] = caller, device, time.time() + CODE_SECONDS
        return code

    def spend(self, code: str) -> tuple[Caller, str | None]:
        """Use up a code, and return the caller who asked for it and the device to remember."""
        found = self._waiting.pop(credentials.hash_secret(code), None)
        if not found or found[2] < time.time():
            raise _spent()
        return found[:2]


def limited(caller: Caller, request: NewSignIn) -> Caller:
    """Return the caller with only the scopes that the session is to have. It must have each of them."""
    for scope in request.scopes:
        Access(scope).check(caller)
    return replace(caller, scopes=tuple(sorted(set(request.scopes))) or caller.scopes)


def begin(tx: Transaction, asker: Caller, device: str | None = None) -> Token:
    """Start a console session. A token is never the owner, so the owner's session is at most an admin's."""
    parent = operator_token(asker)
    if parent and not credentials.is_live(tx, parent):
        raise _spent()
    token = credentials.mint(tx, asker.name, list(asker.scopes), None, parent or _FROM_THE_OWNER, device)
    remembered = f", remembered as {device}" if device else ""
    audit.record(tx, asker, "console.signin", token.id, " ".join(token.scopes) + remembered)
    return token


def own(db: Session, caller: Caller) -> TokenUse:
    if not _is_session(db, caller.credential):
        raise Refusal("invalid", "This is not a console session.", "`runbus token revoke ID` ends a token.")
    return _use(db, _named(db, caller.credential)[0])


def end(tx: Transaction, caller: Caller, confirmation: str | None) -> None:
    use = own(tx, caller)
    confirmations.check(confirmation, use.confirmation)
    credentials.revoke(tx, use.token.id)
    audit.record(tx, caller, "console.signout", use.token.id)


def revoke(tx: Transaction, caller: Caller, token: str, confirmation: str | None) -> list[Token]:
    """Revoke an operator's token by its id, or all of theirs by name."""
    if not (found := _named(tx, token)):
        cause = f"There is no token or operator {quote(token)}."
        raise Refusal("unknown-token", cause, "See `runbus token list`.")
    for each in found:
        confirmations.check(confirmation, _use(tx, each).confirmation)
    credentials.revoke(tx, token)
    audit.record(tx, caller, "token.revoke", token)
    return _named(tx, token)


def users(db: Session) -> list[User]:
    """Return the operators, with their live tokens."""
    live = [_use(db, token) for token in credentials.tokens(db) if not token.revoked]
    names = identities.operators(db)
    return [User(name, [each for each in live if each.token.name == name]) for name in names]


def _named(db: Session, token: str | None) -> list[Token]:
    return [each for each in credentials.tokens(db) if token in (each.id, each.name)]


def _is_session(db: Session, token: str | None) -> bool:
    return bool(db.value(_PARENT, token=token))


def _use(db: Session, token: Token) -> TokenUse:
    agents = [name for (name,) in db.rows(_GRANTS, token=token.id)]
    invites = [invite for (invite,) in db.rows(_INVITES, token=token.id, now=timestamp())]
    confirmation = confirmations.of([token.id, *agents, *invites])
    return TokenUse(token, _is_session(db, token.id), agents, invites, confirmation)


def _spent() -> Refusal:
    cause = "This sign-in link is used, expired or unknown."
    return Refusal("bad-signin", cause, "Run `runbus console` for a new one.")
