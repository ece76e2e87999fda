"""Operators' answers to approval requests: checked and stored before they are sent, and completed after."""

import msgspec

from ...rules.authority import Caller
from ...rules.refusal import Refusal, quote
from ...rules.text.phrases import being, counted
from ...rules.work.approvals import MAX_ANSWER_CHARACTERS, Decided, NewDecision
from ..db import audit
from ..db.models import Decision
from ..db.sql import Row, Session, Statement, Transaction, slots
from ..roster import members
from . import approvals

_ADD = Statement(
    Decision.insert(**slots("run", "approval", "operator", "ts", "verdict", "reason", "answers"))
)


def begin(tx: Transaction, caller: Caller, approval: str, run: str | None, new: NewDecision) -> int:
    """Store and audit an answer that is about to be sent, and return its id."""
    row = approvals.find(tx, approval, run)
    if row["state"] != "open":
        raise _too_late(tx, row)
    _check(row, new)
    if (agent := members.find(tx, row["agent"]))["node_state"] != "connected":
        cause = f"The answer was not sent: the node {agent['node']} {being(agent['node_state'])}."
        raise Refusal("node-down", cause, "Answer again once it is connected.")
    verdict = "answered" if new.answers else "allowed" if new.allow else "denied"
    action = f"approval.{'allow' if new.allow else 'deny'}"
    audit.record(tx, caller, action, approval, _audited(row, new), run=row["run"])
    return tx.insert(
        _ADD,
        run=row["run"],
        approval=approval,
        operator=caller.name,
        ts=tx.now,
        verdict=verdict,
        reason=new.reason,
        answers=msgspec.json.encode(new.answers).decode(),
    )


def finish(tx: Transaction, approval: str, decision: int, *, taken: bool) -> None:
    """Record the runtime's reply: it took the answer, or its prompt had ended."""
    approvals.set_outcome(tx, decision, "taken" if taken else "not-taken")
    approvals.settle(tx, approval)


def not_delivered(tx: Transaction, approval: str, decision: int) -> None:
    """Record that an answer never reached the runtime. That may show which other one it took."""
    approvals.set_outcome(tx, decision, "not-taken")
    if approvals.find(tx, approval)["state"] != "open":
        approvals.settle(tx, approval)


def result(db: Session, approval: str, decision: int) -> Decided:
    """Return what is known of an answer by now. Refuse if the runtime did not take it."""
    row = approvals.find(db, approval)
    (given,) = [each for each in approvals.decisions(db, approval) if each["id"] == decision]
    view, who = approvals.view(db, row), approvals.asker(row)
    if given["outcome"] == "taken":
        message = f"{view.state.capitalize()}. The runtime of {who} took the answer."
        answers = msgspec.json.decode(given["answers"], type=list[str])
        for question, answer in zip(view.questions, answers, strict=False):
            if question.options and answer not in question.options:
                message += f" {quote(answer)} is none of the options, so it went as free text."
        return Decided("taken", message, view)
    if given["outcome"] == "unknown":
        advice = " If the request stays open, answer it again." * (view.state == "open")
        return Decided(
            "unknown", f"It is unknown whether the runtime of {who} took the answer.{advice}", view
        )
    if view.state == "open":
        raise Refusal("not-delivered", "The answer did not reach the runtime.", "Answer with a new key.")
    raise _too_late(db, row)


def _too_late(db: Session, row: Row) -> Refusal:
    cause = f"The request {row['id']} of {approvals.asker(row)} is settled, so this answer changed nothing."
    return Refusal("settled", cause, approvals.view(db, row).summary)


def _check(row: Row, new: NewDecision) -> None:
    for text in [*new.answers, *([] if new.reason is None else [new.reason])]:
        if not text.strip() or len(text) > MAX_ANSWER_CHARACTERS or "\0" in text or not _is_unicode(text):
            cause = f"An answer or a reason has 1 to {MAX_ANSWER_CHARACTERS:,} characters, and no NUL."
            raise Refusal("invalid", cause)
    if new.reason if new.allow else new.answers:
        raise Refusal("invalid", "A reason goes only with a denial, and answers never do.")
    if new.allow and row["cut"]:
        cause = f"{row['id']} is too long to show whole, so it cannot be allowed from here."
        raise Refusal("cut-short", cause, f"Deny it, or read it in `runbus agent terminal {row['agent']}`.")
    if new.allow and len(new.answers) != (asked := len(approvals.questions(row))):
        if not asked:
            raise Refusal(
                "invalid", f"{row['id']} asks for permission, not a question.", "Leave out --answer."
            )
        cause = (
            f"{row['id']} asks {counted(asked, 'question')}, and got {counted(len(new.answers), 'answer')}."
        )
        raise Refusal("invalid", cause, "Give one --answer for each, in order.")


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= each <= "\udfff" for each in text)


def _audited(row: Row, new: NewDecision) -> str:
    """Return the audit entry's detail. It outlives the request, so it holds the start of what was asked."""
    said = "; ".join(new.answers) or new.reason
    return f"{row['agent']}, {row['tool'][:80]}: {row['detail'][:200]}" + (
        f" -> {said[:200]}" if said else ""
    )
