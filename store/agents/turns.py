"""Agents' turns: how the last one ended, the error that a failed one leaves, and continuing after it."""

from datetime import UTC, datetime
from time import time

import msgspec

from ...rules.authority import Caller
from ...rules.link.reports import TurnReport
from ...rules.refusal import Refusal
from ...rules.roster import HUB, Turn
from ...rules.states import FINAL, UNREAD
from ...rules.text import turns as wording
from ...rules.text.notices import NO_REPLY
from ...rules.text.phrases import being
from ..db import audit, topics
from ..db.models import Member
from ..db.sql import Row, Statement, Transaction, slot, slots
from ..mail import messages, notices, wakes
from ..roster import member_views, members
from . import questions

_CONTINUE = "Continue"
_LONGEST_LIMIT_SECONDS = 40 * 24 * 3600
_NOT_READY = {
    **dict.fromkeys(("exited", "parking", "parked"), "Start it again with `runbus agent resume {}`."),
    "suspended": "Run `runbus agent rebind {}` first.",
}

_THIS = (Member.run == slot("run")) & (Member.name == slot("name"))
_BEGIN = Statement(Member.update(old_bridge=0, **slots("turn_began")).where(_THIS))
_END = Statement(
    Member.update(old_bridge=0, turn_began=None, **slots("last_turn", "error", "halted")).where(_THIS)
)
_GO_ON = Statement(Member.update(halted=0).where(_THIS))


def record(tx: Transaction, run: str, agent: str, turn: TurnReport, at: str) -> None:
    """Record a turn's start or end. A failure holds the agent's wakes, and a success releases them."""
    member = members.find(tx, agent, run)
    if member["state"] in FINAL:
        return
    if turn.state == "started":
        tx.change(_BEGIN, run=run, name=agent, turn_began=at)
        questions.turn_began(tx, run, agent)
        tx.topics.add(topics.AGENTS)
        return
    failure = (turn.failure or "other") if turn.state == "failed" else None
    words = wording.cut(turn.words or "") if member["kind"] == "launched" else None
    ended = Turn(turn.state, at, words or None, failure, _retry_at(turn) if failure else None)
    last = msgspec.json.encode(ended).decode()
    error = {"failed": last, "completed": None, "interrupted": member["error"]}[turn.state]
    tx.change(_END, run=run, name=agent, last_turn=last, error=error, halted=error is not None)
    tx.topics.add(topics.AGENTS)
    if error or member["error"]:
        tx.topics.add(topics.mailbox(agent))
        wakes.release(tx, run)
    questions.turn_ended(tx, members.find(tx, agent, run))


def continue_agent(tx: Transaction, caller: Caller, name: str) -> None:
    """Start a turn that tells the agent to go on, at an operator's word."""
    go_on(tx, name, by_operator=True)
    audit.record(tx, caller, "agent.continue", name)


def go_on(tx: Transaction, name: str, *, by_operator: bool) -> None:
    """Wake an agent with a notice to go on, even in `error`. Refuses if it cannot be woken.

    Unless an operator asks, this spends a wake. A notice of this kind that is still unread serves again.
    """
    member = members.find(tx, name)
    _check_wakeable(member)
    run, unread = member["run"], (messages.pending(tx, name, state, -1, sender=HUB) for state in UNREAD)
    wakes.demand(tx, run, by_operator=by_operator)
    if not any(each.subject == _CONTINUE for found in unread for each in found):
        notices.send(tx, run, name, _CONTINUE, _go_on_text(member), wake="granted")
    tx.change(_GO_ON, run=run, name=name)
    tx.topics.update((topics.mailbox(name), topics.AGENTS))


def _check_wakeable(member: Row) -> None:
    who, state = members.known_as(member), member_views.shown_state(member)
    if state in (*_NOT_READY, "stopping", *FINAL):
        remedy = _NOT_READY.get(state, "Launch a new agent.").format(member["name"])
        raise Refusal("not-ready", f"{who} {being(state)}, so no turn can start.", remedy)
    if not member["direct"]:
        cause = f"{who} has no adapter, so the hub cannot start a turn."
        raise Refusal("no-adapter", cause, "Tell it to go on in its own window.")


def _go_on_text(member: Row) -> str:
    error = member_views.turn(member["error"])
    why = f"Your last turn failed on {wording.cause(error)}. " if error else ""
    return f"{why}Continue your work where it stopped.{NO_REPLY}"


def _retry_at(turn: TurnReport) -> str | None:
    if turn.retry_at is None or not abs(turn.retry_at - time()) < _LONGEST_LIMIT_SECONDS:
        return None
    return datetime.fromtimestamp(turn.retry_at, UTC).isoformat(timespec="milliseconds")
