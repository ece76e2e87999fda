"""Questions that agents have yet to answer, and the notice that tells an asker who waits in vain.

A trigger adds a row for each agent that a question is put `to`. Any later mail from that agent to the asker
counts as its answer. A question causes at most two notices: one if the agent fails or exits before it has
read it, and one for the turn that takes it in. If the hub means to get the agent going again, one more says
so, and leaves the question open. A notice is a note, so it causes none.
"""

from collections import defaultdict
from typing import Any, Literal

from peewee import SQL, fn

from ...rules.names import known_as
from ...rules.roster import Turn
from ...rules.states import FINAL, GONE, RECEIVING, UNREAD
from ...rules.text import turns as wording
from ...rules.text.notices import NO_REPLY, REST_IS_QUOTED
from ...rules.text.phrases import being
from ...rules.text.wrapper import printable
from ..db import topics
from ..db.models import Delivery, Member, Message, Pair, Question
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp
from ..mail import messages, notices, wakes
from ..roster import credentials, member_views, members, newcomers
from ..runs import runs
from . import restarts

Cause = Literal["silence", "failure", "exit", "cap"]

# The proof that mail was taken in can follow its turn's end, and so can the start of a turn for queued mail.
_GRACE_SECONDS = 1
_TAKEN_IN = ("tool-read", "session-included")
_MOST_NAMED = 10
_SUBJECTS = {"silence": "No answer from {}", "failure": "{} has stopped working", "exit": "{} is gone"}
_DELAYED = "delay"  # in place of the cause, in `told`, when the asker was told to go on waiting
_AFTER_CAP = "It is told to go on once the cap is raised."


def _sent(sender: Any, recipient: Any) -> Any:
    between = (Pair.run == Question.run) & (Pair.sender == sender) & (Pair.recipient == recipient)
    return fn.IFNULL(Pair.select(Pair.count).where(between), 0)


_HEARD, _SAID = _sent(Question.agent, Question.asker), _sent(Question.asker, Question.agent)
_TO_AGENT = (Question.run == slot("run")) & (Question.agent == slot("agent"))
_THIS = _TO_AGENT & (Question.message == slot("message"))
_MEMBER = (Member.run == slot("run")) & (Member.name == slot("agent"))

_OPEN = Statement(
    Question.select(Question, Message.id, Message.sender, Message.seq, Message.thread, Delivery.state)
    .select_extend((Question.heard < _HEARD).alias("answered"))
    .join_from(Question, Message, on=Message.id == Question.message)
    .join_from(
        Question, Delivery, on=(Delivery.message == Question.message) & (Delivery.recipient == Question.agent)
    )
    .where(_TO_AGENT)
    .order_by(Question.message)
)
_UNHEARD = Question.select(SQL("1")).where(
    _TO_AGENT, Question.asker == slot("asker"), Question.heard == _HEARD
)
_IS_OWED = Statement(_UNHEARD)
_WAS_IGNORED = Statement(_UNHEARD.where(Question.told == "silence", Question.said == _SAID))
_ASKED_SINCE = Statement(
    _UNHEARD.join(Message, on=Message.id == Question.message).where(Message.ts > slot("since"))
)
_FORGET = Statement(Question.delete().where(_THIS))
_FORGET_TOLD = Statement(Question.delete().where(_TO_AGENT, Question.passed, Question.told.is_null(False)))
_RENEW = Statement(Question.update(heard=_HEARD).where(_THIS))
_PASS = Statement(Question.update(passed=1, told=None).where(_THIS))
_TELL = Statement(Question.update(said=_SAID, **slots("told", "passed")).where(_THIS))
_REVIEW_AT = Statement(Member.update(**slots("review_at")).where(_MEMBER))
_REVIEWS = Statement(
    Member.select(Member.run, Member.name, Member.review_at)
    .where(Member.review_at > "")
    .order_by(Member.review_at)
)


def turn_began(tx: Transaction, run: str, agent: str) -> None:
    """Let waits for the agent go on, and leave its open questions to the end of this turn."""
    tx.change(_FORGET_TOLD, run=run, agent=agent)


def turn_ended(tx: Transaction, member: Row) -> None:
    """Tell askers of a failure at once, and of silence once it is certain."""
    if member["parking"]:
        return
    this = {"run": member["run"], "agent": member["name"]}
    waiting = _unanswered(tx, member)
    if member["error"] == member["last_turn"]:
        _tell_of_stop(tx, member, "failure", waiting)
        return
    if _is_cut_short(tx, member):
        if member["cap_turn"]:
            _tell_of_stop(tx, member, "cap", waiting)
        return
    if not member["waiting"]:  # or else the answer may be in its outbox
        _tell(tx, member, "silence", [row for row in waiting if row["passed"] and not row["told"]])
    for row in waiting:
        if row["state"] in UNREAD:  # what it has sent so far answers something else
            tx.change(_RENEW, **this, message=row["message"])
        elif row["state"] in _TAKEN_IN and not row["passed"]:
            tx.change(_PASS, **this, message=row["message"])
    if waiting:
        tx.change(_REVIEW_AT, **this, review_at=timestamp(_GRACE_SECONDS))


def outbox_cleared(tx: Transaction, member: Row) -> None:
    """Look again at the questions whose answer might have been in the outbox."""
    if any(row["passed"] and not row["told"] for row in _unanswered(tx, member)):
        tx.change(_REVIEW_AT, run=member["run"], agent=member["name"], review_at=timestamp(_GRACE_SECONDS))


def next_review(db: Session) -> str | None:
    """Return the time at which `review` next has work."""
    return row["review_at"] if (row := db.row(_REVIEWS)) else None


def review(tx: Transaction, until: str) -> None:
    """Send the notices for each agent that has exited, or has rested since its turn, by that time."""
    for run, agent, due in tx.rows(_REVIEWS):
        if due > until:
            break
        tx.change(_REVIEW_AT, run=run, agent=agent, review_at=None)
        member = members.find(tx, agent, run)
        if member["parking"]:  # its questions stay open for when it is resumed
            continue
        waiting = _unanswered(tx, member)
        if member["state"] in GONE:
            _tell_of_stop(tx, member, "exit", waiting)
        elif member["turn_began"] or member["waiting"] or _is_cut_short(tx, member):
            continue
        elif member["last_turn"] != member["error"]:
            taken_in = (row for row in waiting if row["state"] in _TAKEN_IN)
            _tell(tx, member, "silence", [row for row in taken_in if not (row["told"] and row["passed"])])


def is_owed(db: Session, run: str, agent: str, asker: str) -> bool:
    """Whether the asker has a question to this agent, and no mail from it since."""
    return bool(db.row(_IS_OWED, run=run, agent=agent, asker=asker))


def was_ignored(db: Session, run: str, agent: str, asker: str) -> bool:
    """Whether the agent's last turn left the asker unanswered, with no mail between them since."""
    return bool(db.row(_WAS_IGNORED, run=run, agent=agent, asker=asker))


def asked_since(db: Session, run: str, agent: str, asker: str, since: str) -> bool:
    """Whether the asker is owed an answer to a question that it put after that time."""
    return bool(db.row(_ASKED_SINCE, run=run, agent=agent, asker=asker, since=since))


def _is_cut_short(db: Session, member: Row) -> bool:
    """Whether a cap or a restart interrupted the last turn, so that the agent will be told to go on."""
    turn = member_views.turn(member["last_turn"])
    if not turn or turn.outcome != "interrupted":
        return False
    plan = restarts.plan_for(db, member["name"])
    return bool(member["cap_turn"] or (plan and plan.step == "go-on"))


def _unanswered(tx: Transaction, member: Row) -> list[Row]:
    """Forget the questions that are answered or were never delivered, and return the others."""
    waiting: list[Row] = []
    for row in tx.rows(_OPEN, run=member["run"], agent=member["name"]):
        unread = row["state"] in (*UNREAD, "cancelled")  # an agent's stop cancels its unread mail
        if (row["answered"] and not unread) or row["state"] == "failed":
            tx.change(_FORGET, run=row["run"], agent=row["agent"], message=row["message"])
        else:
            waiting.append(row)
    return waiting


def _tell_of_stop(tx: Transaction, member: Row, cause: Cause, waiting: list[Row]) -> None:
    """Tell those who have not been told, and those who were told of a delay that has become a stop."""
    next_step = _AFTER_CAP if cause == "cap" else restarts.announcement(tx, member["name"])
    untold = (None,) if next_step else (None, _DELAYED)
    _tell(tx, member, cause, [row for row in waiting if row["told"] in untold], next_step)


def _tell(tx: Transaction, member: Row, cause: Cause, rows: list[Row], next_step: str | None = None) -> None:
    """Send each asker one notice for all of its questions. With the hub's `next_step`, they stay open."""
    by_asker: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_asker[row["asker"]].append(row)
        key = {"run": row["run"], "agent": row["agent"], "message": row["message"]}
        passed = row["state"] in _TAKEN_IN and not next_step
        tx.change(_TELL, **key, told=_DELAYED if next_step else cause, passed=passed)
        tx.topics.add(topics.AGENTS)
    run = runs.by_id(tx, member["run"])
    if run["state"] != "open" or newcomers.being_finished(tx, run["id"]):
        return
    for asker, asked in by_asker.items():
        peer, wake = members.current(tx, asker), None
        if peer and peer["run"] == run["id"] and peer["state"] in RECEIVING:
            if peer["direct"] and (run["wake"] or member["may_wake"]):
                wake = wakes.allow(tx, run["id"], asker, by_operator=False)
        elif member["state"] == "stopped" or asker not in credentials.recipients(tx):
            continue  # a stop is the operators' own doing
        subject = ("{} is delayed" if next_step else _SUBJECTS[cause]).format(
            member["label"] or member["name"]
        )
        text = _text(member, cause, asked, next_step)
        notices.send(tx, run["id"], asker, subject, text, wake=wake, about=asked[-1])


def _text(member: Row, cause: Cause, asked: list[Row], next_step: str | None) -> str:
    who, turn = known_as(member["name"], member["label"]), member_views.turn(member["last_turn"])
    ids = ", ".join(map(messages.message_id, asked[:_MOST_NAMED])) + " and more" * (len(asked) > _MOST_NAMED)
    yours = f"your question{'s' * (len(asked) > 1)} {ids}"
    by_hand = ""
    if cause == "exit" or not turn:
        code = "" if member["exit_code"] is None else f" with exit code {member['exit_code']}"
        text = f"{who} {being(member['state'])}{code}, and has not answered {yours}."
        by_hand = " An operator can resume it." * (member["state"] not in FINAL)
        turn = turn if any(row["passed"] for row in asked) else None  # an earlier turn's words are no answer
    elif cause == "failure":
        text = f"{who} has not answered {yours}: its turn failed on {wording.cause(turn)}."
        by_hand = f" No mail wakes it until an operator runs `runbus agent continue {member['name']}`."
        by_hand += " It can still answer then, so do not ask it again."
    elif cause == "cap":
        text, turn = f"{who} has not answered {yours} yet: the run's cap on usage interrupted it.", None
    else:
        text = f"{who} {wording.unanswered(turn)} {yours}: it sent you no mail."
    text += " Its outbox still holds mail, which may be the answer." * bool(member["waiting"])
    text += f" {next_step} Wait for its answer: do not ask again or redo the work." if next_step else by_hand
    return f"{text}{NO_REPLY}{_testimony(turn)}"


def _testimony(turn: Turn | None) -> str:
    if not turn or not turn.words:
        return ""
    whose = "Its runtime's words" if turn.failure else "Its last words"
    return f" {whose}{REST_IS_QUOTED}\n{wording.cut(printable(turn.words))}"
