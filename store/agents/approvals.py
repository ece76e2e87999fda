"""Approval requests, from the runtime's prompt until they are settled. Triggers end them with their agent."""

import secrets
from typing import Literal

import msgspec
from peewee import fn

from ...rules.link.reports import Prompt, PromptClosed, Question
from ...rules.names import known_as
from ...rules.refusal import Refusal, quote
from ...rules.states import GONE
from ...rules.work import approvals as public
from ..db.models import Approval, Decision, Member, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import members
from ..runs import runs

MOST_OPEN = 32  # for one agent, as is the next
MOST_KEPT = 1024

_ENDINGS = {
    "exited": "its agent exited",
    "stopping": "its agent was told to stop",
    "stopped": "its agent was stopped",
    "lost": "its agent was declared lost",
    "restarted": "its agent was started again",
    "interrupt": "an operator interrupted its agent's turn",
    "cap": "the run's cap on usage interrupted its agent's turn",
    "surplus": f"its agent has {MOST_OPEN} newer ones open. Its terminal may still show it",
}

_FULL = (
    Approval.select(Approval, Member.label, Run.name.alias("run_name"))
    .join_from(Approval, Member, on=(Member.run == Approval.run) & (Member.name == Approval.agent))
    .join_from(Approval, Run, on=Run.id == Approval.run)
)
_THIS = Approval.id == slot("id")
_OWN = Approval.agent == slot("agent")
_NEWEST = Approval.select(Approval.position).where(_OWN).order_by(Approval.position.desc())
_END = Approval.update(state="ended", **slots("why", "settled"))

_FIND = Statement(_FULL.where(_THIS))
_OPEN = Statement(_FULL.where(Approval.state == "open").order_by(Approval.position))
_OF_PROMPT = Statement(Approval.select(Approval.id).where(_OWN, Approval.prompt == slot("prompt")))
_ADD = Statement(
    Approval.insert(**slots("id", "run", "agent", "prompt", "tool", "detail", "questions", "cut", "asked"))
)
_END_BEYOND = Statement(
    _END.where(Approval.position.in_(_NEWEST.where(Approval.settled.is_null()).offset(slot("kept"))))
)
_TRIM = Statement(
    Approval.delete().where(Approval.position.in_(_NEWEST.offset(MOST_KEPT)), Approval.state != "open")
)
_LAST_SETTLED = Statement(Approval.select(fn.MAX(Approval.settled)).where(_OWN))
_ANY_OPEN = Statement(Approval.select(Approval.id).where(_OWN, Approval.settled.is_null()))
_EXPECT = Statement(Approval.update(**slots("why")).where(_OWN, Approval.settled.is_null()))
_NOTE_TAKEN = Statement(Approval.update(taken=1).where(_THIS))
_SETTLE = Statement(
    Approval.update(state=slot("state"), settled=fn.COALESCE(Approval.settled, slot("now"))).where(_THIS)
)
_DECISIONS = Statement(Decision.select().where(Decision.approval == slot("id")).order_by(Decision.id))
_SET_OUTCOME = Statement(Decision.update(**slots("outcome")).where(Decision.id == slot("decision")))


def opened(tx: Transaction, run: str, agent: str, prompt: Prompt, at: str) -> None:
    """Store a runtime's prompt as a request, unless it is known. If its agent is gone, it ends at once."""
    member = members.find(tx, agent, run)
    if member["kind"] != "launched" or tx.row(_OF_PROMPT, agent=agent, prompt=prompt.id):
        return  # no answer could reach a joined window
    tx.insert(
        _ADD,
        id=f"ask-{secrets.token_hex(5)}",  # random, so that a mistyped id names no other request
        run=run,
        agent=agent,
        prompt=prompt.id,
        tool=prompt.tool,
        detail=prompt.detail,
        questions=msgspec.json.encode(prompt.questions).decode(),
        cut=prompt.cut,
        asked=at,
    )
    state = member["state"]
    kept, why = (0, state) if state in ("stopping", *GONE) else (MOST_OPEN, "surplus")
    tx.change(_END_BEYOND, agent=agent, kept=kept, why=why, settled=tx.now)
    tx.change(_TRIM, agent=agent)


def closed(tx: Transaction, run: str, agent: str, closed: PromptClosed) -> None:
    """Record that the runtime no longer asks. A prompt that the hub does not know is ignored."""
    if approval := tx.value(_OF_PROMPT, agent=agent, prompt=closed.id):
        if closed.how == "taken":
            tx.change(_NOTE_TAKEN, id=approval)
        settle(tx, approval)


def expect_end(tx: Transaction, agent: str, why: Literal["interrupt", "cap"] | None) -> None:
    """Note what is about to close the agent's open requests or, with None, that it has not."""
    tx.change(_EXPECT, agent=agent, why=why)


def set_outcome(tx: Transaction, decision: int, outcome: str) -> None:
    tx.change(_SET_OUTCOME, decision=decision, outcome=outcome)


def settle(tx: Transaction, approval: str) -> None:
    """Close a request that the runtime no longer asks, and work out which answer it took, if that is known.

    The reply to an answer and the report of the prompt's end come in either order, and each calls this.
    """
    row, given = find(tx, approval), decisions(tx, approval)
    in_doubt = [each for each in given if each["outcome"] == "unknown"]
    winner = next((each for each in given if each["outcome"] == "taken"), None)
    if not winner and row["taken"] and len(in_doubt) == 1:
        winner = in_doubt[0]
    if winner:
        for each in in_doubt:
            set_outcome(tx, each["id"], "taken" if each is winner else "not-taken")
    if winner or row["state"] == "open":
        tx.change(_SETTLE, id=approval, state=winner["verdict"] if winner else "closed", now=tx.now)


def find(db: Session, approval: str, run: str | None = None) -> Row:
    """Return a request, or refuse. With `run`, it must be that run's."""
    if not (row := db.row(_FIND, id=approval)):
        cause = f"There is no request {quote(approval)}: the id is wrong, or its run has been archived."
        raise Refusal("unknown-approval", cause, "`runbus approvals` lists the open ones.")
    if run not in (None, row["run"]):
        cause = f"{approval} belongs to the run {row['run_name']}, not to {runs.by_id(db, run)['name']}."
        raise Refusal("other-run", f"{cause} {view(db, row).summary}", f"Use `--run {row['run']}`.")
    return row


def get(db: Session, approval: str) -> public.Approval | None:
    row = db.row(_FIND, id=approval)
    return view(db, row) if row else None


def open_rows(db: Session) -> list[Row]:
    return db.rows(_OPEN)


def waiting(db: Session, run: str | None = None) -> list[public.Approval]:
    """Return the open requests, oldest first."""
    return [view(db, row) for row in open_rows(db) if run in (None, row["run"])]


def has_open(db: Session, agent: str) -> bool:
    return bool(db.row(_ANY_OPEN, agent=agent))


def last_settled(db: Session, agent: str) -> str | None:
    return db.value(_LAST_SETTLED, agent=agent)


def decisions(db: Session, approval: str) -> list[Row]:
    return db.rows(_DECISIONS, id=approval)


def asker(row: Row) -> str:
    return known_as(row["agent"], row["label"], row["run_name"])


def questions(row: Row) -> list[Question]:
    return msgspec.json.decode(row["questions"], type=list[Question])


def view(db: Session, row: Row) -> public.Approval:
    given = [
        public.Decision(
            **{name: each[name] for name in ("operator", "ts", "verdict", "reason", "outcome")},
            answers=msgspec.json.decode(each["answers"]),
        )
        for each in decisions(db, row["id"])
    ]
    return public.Approval(
        **{
            name: row[name]
            for name in ("id", "position", "agent", "label", "tool", "detail", "asked", "state", "settled")
        },
        run=row["run_name"],
        run_id=row["run"],
        questions=questions(row),
        cut=bool(row["cut"]),
        summary=_summary(row, given),
        decisions=given,
        is_edit=row["tool"] in public.EDIT_TOOLS,
    )


def _summary(row: Row, given: list[public.Decision]) -> str:
    for each in given:
        if each.outcome == "taken":
            return f"It was {each.verdict} by {each.operator}, and the runtime took that answer."
    in_doubt = dict.fromkeys(f"{it.verdict} by {it.operator}" for it in given if it.outcome == "unknown")
    doubt = f" It was {' and '.join(in_doubt)}, which the runtime has not confirmed." if in_doubt else ""
    if row["state"] == "open":
        return f"It is open.{doubt}"
    if row["why"]:
        return f"It ended because {_ENDINGS[row['why']]}.{doubt}"
    if in_doubt:
        return f"The runtime no longer asks.{doubt}"
    return "It was answered in the agent's own terminal, or its runtime withdrew it."
