"""A joined agent's own adapter: the session that it is bound to, and its claims on direct mail."""

from ...rules import mail
from ...rules.authority import Caller
from ...rules.link.reports import Report, TurnReport
from ...rules.refusal import Refusal
from ...rules.states import UNREAD
from ...rules.wakes import Binding, Due, Submitted, TurnChange
from ..db import topics
from ..db.sql import Row, Session, Transaction
from ..mail import deliveries, inboxes, messages, wakes
from ..roster import members
from . import reports

_UNPROVED_SHOWN = 50
_MOST_REPORTS = 100


def bind(tx: Transaction, caller: Caller, binding: Binding) -> None:
    """Record the adapter's session and presence. A session other than the bound one suspends the agent."""
    member = members.own(tx, caller)
    if len(binding.session or "") > 200:
        raise Refusal("invalid", "A session's id has at most 200 characters.")
    members.set_runtime(tx, member, binding.session is not None, binding.presence)
    if binding.session is None:  # nobody is left to look for proof
        for each in messages.pending(tx, caller.name, "adapter-submitted", -1, run=member["run"]):
            _list_again(tx, caller, each.delivery or 0)
    if member["session"] is None:
        members.set_session(tx, member, binding.session)
    elif binding.session not in (None, member["session"]):
        why = f"its runtime's session changed; run `runbus agent rebind {caller.name}` to wake the new one"
        members.move(tx, member["run"], caller.name, "suspended", why)


def rebind(tx: Transaction, member: Row) -> None:
    """Forget the bound session, so that the next one that the adapter names is bound."""
    members.set_session(tx, member, None)
    members.move(tx, member["run"], member["name"], "ready")


def due(db: Session, caller: Caller) -> Due:
    """Return the next message that the adapter may claim, and the claims that still need proof."""
    member = members.own(db, caller)
    ready = wakes.granted(db, caller.name, 1) if _may_claim(db, member) else []
    row = messages.at(db, caller, ready[0]["message"]) if ready else None
    unproved: list[mail.Message] = []
    for state in ("uncertain", "adapter-submitted"):
        unproved += messages.pending(db, caller.name, state, _UNPROVED_SHOWN, run=member["run"])
    return Due(messages.view(row) if row else None, unproved)


def report(tx: Transaction, caller: Caller, delivery: int, submitted: Submitted) -> mail.Receipt:
    """Record an adapter's claim on a delivery, or its outcome. Only the claiming session can settle it."""
    member, row = members.own(tx, caller), deliveries.addressed_to(tx, caller, delivery)
    if submitted.state == "uncertain":
        due = row["wake"] == "granted" and row["state"] in UNREAD and _may_claim(tx, member)
        if not due or member["session"] not in (None, submitted.session):
            cause = f"Delivery {delivery} is {row['state']} and not due."
            raise Refusal("too-late", cause, "Do not submit it.")
        members.set_session(tx, member, submitted.session)
        deliveries.claim(tx, delivery, submitted.session)
    elif submitted.state == "missed":  # also from a later session, which cannot find the proof
        _list_again(tx, caller, delivery)
    elif row["session"] != submitted.session:
        raise Refusal("wrong-session", f"This session never claimed delivery {delivery}.")
    else:
        deliveries.move(tx, [delivery], submitted.state, submitted.detail and submitted.detail[:1000])
    return deliveries.view(deliveries.addressed_to(tx, caller, delivery))


def report_turns(tx: Transaction, caller: Caller, changes: list[TurnChange]) -> None:
    """Record that a joined agent's turns began or ended."""
    if len(changes) > _MOST_REPORTS:
        raise Refusal("invalid", f"One call takes at most {_MOST_REPORTS} reports.", "Send them in parts.")
    turns = [Report(c.key, c.at, TurnReport(c.state, None, c.failure, c.retry_at)) for c in changes]
    reports.record(tx, members.own(tx, caller)["run"], caller.name, turns)


def _list_again(tx: Transaction, caller: Caller, delivery: int) -> None:
    row = deliveries.addressed_to(tx, caller, delivery)
    if row["state"] == "adapter-submitted" and row["detail"] is None:
        deliveries.explain(tx, delivery, inboxes.MISSED)
        tx.topics.add(topics.mailbox(caller.name))


def _may_claim(db: Session, member: Row) -> bool:
    ready = member["direct"] and member["state"] == "ready" and not member["halted"]
    return bool(ready) and not wakes.is_paused(db, member["run"])
