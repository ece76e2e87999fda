"""Resolves a draft's recipients, its parent message, and whom it wakes. It writes nothing."""

import hmac
import secrets
from typing import NamedTuple

import msgspec

from ...rules.authority import Caller
from ...rules.body import RANKABLE
from ...rules.draft import ALL, HOST, MAX_RECIPIENTS, Draft
from ...rules.federation import authority_of, split_address
from ...rules.link.outbox import Submission
from ...rules.names import suggest
from ...rules.refusal import Refusal, quote
from ...rules.roster import HUB, OWNER
from ...rules.states import FINAL, RECEIVING
from ...rules.text.phrases import being
from ..db import hub
from ..db.sql import Row, Session
from ..federation import peers
from ..mail import messages
from ..roster import credentials, identities, members

# Confirmations need not outlast the controller: a stored send is found by its key first.
_CONFIRMATION_KEY = secrets.token_bytes(32)


class Addressed(NamedTuple):
    """A draft's resolved recipients, each named once. `woken` are those who get a direct delivery."""

    to: list[str]
    cc: list[str]
    woken: list[str]
    parent: Row | None
    subject: str | None


def load_roster(db: Session, run: str) -> dict[str, Row]:
    """Return the members by name and by label. A label that was reused means its present holder."""
    rows = sorted(members.rows_of_run(db, run), key=lambda row: row["state"] not in FINAL)
    return {name: row for row in rows for name in (row["name"], row["label"]) if name}


def confirmation(submission: Submission, addressed: Addressed) -> str:
    """Return the code that a preview gives and an operator's direct send must bring back."""
    shown = [submission.sender, submission.key, submission.content, addressed.to, addressed.cc]
    return hmac.digest(_CONFIRMATION_KEY, msgspec.json.encode(shown), "sha256").hex()


class Addressing:
    def __init__(self, db: Session, run: Row, roster: dict[str, Row]) -> None:
        self._db, self._run, self._roster = db, run, roster

    def resolve(self, caller: Caller, draft: Draft) -> Addressed:
        if caller.kind == "joined" and self._roster[caller.name]["state"] == "left":
            raise members.in_no_run()
        parent = self._parent(caller, draft)
        earlier = messages.view(parent) if parent and draft.reply_to else None
        written = draft.to
        if earlier and not written:
            written = earlier.to if earlier.agent == caller.name else [earlier.agent]
        to = self._names(caller, written)
        cc = [name for name in self._names(caller, draft.cc) if name not in to]
        if ALL in written or ALL in draft.cc:
            self._check_all(len(to) + len(cc))
        if not to and not cc:
            raise Refusal("invalid", "The message has no recipient.", "Name one in `to`.")
        subject = draft.subject
        # A reply keeps the subject, unless that would show it to someone new.
        if earlier and not subject and {*to, *cc} <= {earlier.agent, *earlier.to, *earlier.cc}:
            subject = earlier.subject
        return Addressed(to, cc, self._woken(caller, draft, to + cc), parent, subject)

    def _parent(self, caller: Caller, draft: Draft) -> Row | None:
        """Return the message named by `reply_to`, or else by `re`, after checking both."""
        parent = None
        if (re := draft.body.get("re")) is not None:
            parent = messages.find(self._db, caller, self._run["id"], re)
            if draft.type == "rank" and parent["type"] not in RANKABLE:
                raise Refusal(
                    "invalid", f"{re} is a {parent['type']}.", "A rank names a finding or a handoff."
                )
        if draft.reply_to is not None and draft.reply_to != re:
            parent = messages.find(self._db, caller, self._run["id"], draft.reply_to)
        return parent

    def _names(self, caller: Caller, written: list[str]) -> list[str]:
        names: list[str] = []
        for each in written:
            if each == ALL:
                names += [row["name"] for row in self._others(caller)]
            else:
                names += self._hosts(caller) if each == HOST else [self._name(each)]
        return list(dict.fromkeys(names))

    def _others(self, caller: Caller) -> list[Row]:
        """Return the run's other agents that can receive. One with a label is there twice."""
        return [
            row for row in self._roster.values() if row["state"] in RECEIVING and row["name"] != caller.name
        ]

    def _check_all(self, count: int) -> None:
        if not count:
            cause = f"{ALL} stands for nobody: no other agent in the run {self._run['name']} takes mail."
            raise Refusal("unknown-recipient", cause, f"Nothing was sent. The hub's owner is {OWNER}.")
        if count > MAX_RECIPIENTS:
            cause = f"With {ALL} the message has {count} recipients; the limit is {MAX_RECIPIENTS}."
            raise Refusal("invalid", cause, "Nothing was sent. Name them, in several messages.")

    def _hosts(self, caller: Caller) -> list[str]:
        hosts = [row["name"] for row in self._others(caller) if row["role"] == "host"]
        return hosts or credentials.admins(self._db)

    def _name(self, written: str) -> str:
        if "@" in written:
            return self._address(written)
        if written == HUB:
            cause = f"{HUB} is the hub itself, which sends notices and reads no mail. Nothing was sent."
            raise Refusal("unknown-recipient", cause, f"Write to the agent that it is about, or to {OWNER}.")
        if member := self._roster.get(written):
            if member["state"] not in RECEIVING:
                cause = f"{members.known_as(member)} {being(member['state'])}, and takes no more mail."
                if (holder := self._roster.get(member["label"])) and holder["state"] in RECEIVING:
                    cause += f" Its label now means {holder['name']}."
                raise Refusal("recipient-gone", cause, "Nothing was sent; leave them out.")
            return member["name"]
        operators = [OWNER] if written == OWNER else credentials.recipients(self._db)
        if written in operators:
            return written
        if written in identities.operators(self._db):
            cause = f"{written} takes no mail, since it has no token that does more than observe."
            raise Refusal("unknown-recipient", cause, f"Nothing was sent. The hub's owner is {OWNER}.")
        known = operators + [name for name, member in self._roster.items() if member["state"] in RECEIVING]
        raise Refusal(
            "unknown-recipient",
            f"{quote(written)} is not in the run {self._run['name']}, so nothing was sent.",
            suggest(written, known, f"Here are: {', '.join(known[:20])}."),
        )

    def _address(self, written: str) -> str:
        user, authority = split_address(written)
        if authority == authority_of(hub.facts(self._db)["public_url"] or ""):
            return self._name(user)
        return f"{user}@{peers.usable(self._db, authority)['authority']}"

    def _woken(self, caller: Caller, draft: Draft, recipients: list[str]) -> list[str]:
        by_default = draft.mode is None and self._run["wake"] and not caller.is_operator
        if draft.mode != "direct" and not by_default:
            return []
        wakeable = [name for name in recipients if name in self._roster and self._roster[name]["direct"]]
        if by_default:
            return wakeable
        if not (caller.is_operator or self._run["wake"] or self._roster[caller.name]["may_wake"]):
            remedy = (
                f"Send it to the inbox, or ask an operator for `runbus run wakes {self._run['name']} --on`."
            )
            raise Refusal("forbidden", "You may not wake other agents.", remedy)
        for name in recipients:
            if name not in wakeable:
                who = members.describe(self._db, name, self._run["id"])
                cause = (
                    f"{who} has no adapter, so nothing can be handed to its runtime, and nothing was sent."
                )
                raise Refusal("no-adapter", cause, "Send it to the inbox instead.")
        return wakeable
