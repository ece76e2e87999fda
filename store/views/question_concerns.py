"""Finds the questions that have no answer. Those that an operator has yet to read are concerns."""

import json
from typing import Any

from peewee import SQL, fn

from ...rules.text.wrapper import printable
from ..db.models import Card, Delivery, Member, Message
from ..db.sql import Session, Statement, slot
from ..mail import messages
from ..roster import identities, members
from .concern_survey import ConcernKey, Survey

_MOST_FOR_AN_OPERATOR = 50
_QUOTED = 200

_UNANSWERED = Card.select(SQL("1")).where(
    Card.run == Message.run,
    Card.type == "question",
    Card.key == Message.sender.concat("-").concat(Message.seq),
)
_TEXT: Any = fn.SUBSTR(fn.json_extract(Message.body, "$.text"), 1, _QUOTED + 1)
_ON_BOARD = Statement(
    Card.select(Card.message)
    .join(Message, on=Message.id == Card.message)
    .join(Member, on=(Member.run == Card.run) & (Member.name == Message.sender))
    .where(Card.run == slot("run"), Card.type == "question")
    .order_by(Card.score.desc(), Card.message.desc())
    .limit(slot("limit"))
)
_UNREAD = Statement(
    Delivery.select(Message.run, Message.sender, Message.seq, _TEXT.alias("text"))
    .join(Message, on=Message.id == Delivery.message)
    .where(Delivery.recipient == slot("name"), ~Delivery.resolved, Delivery.state == "host-stored")
    .where(Delivery.asks == 1, fn.EXISTS(_UNANSWERED))
    .order_by(Delivery.message)
    .limit(_MOST_FOR_AN_OPERATOR)
)


def unanswered(db: Session, run: str, limit: int) -> list[int]:
    """Return the positions of the newest questions of the run's agents that have had no answer."""
    return [row["message"] for row in db.rows(_ON_BOARD, run=run, limit=limit)]


def check_questions(survey: Survey) -> None:
    """Add each operator's oldest open questions. One that went to several operators is one concern."""
    db = survey.db
    for operator in identities.operators(db):
        for row in db.rows(_UNREAD, name=operator):
            run, sender, question = row["run"], row["sender"], messages.message_id(row)
            member = next(iter(members.called(db, sender, run)), None)
            text = " ".join(row["text"][:_QUOTED].split()) + "..." * (len(row["text"]) > _QUOTED)
            who = members.known_as(member) if member else sender
            cause = f"{who} asks {operator}: {printable(json.dumps(text, ensure_ascii=False))}"
            remedy = f"Answer with `runbus reply {question} --run {run} TEXT`."
            survey.add(ConcernKey("question", question, run, sender if member else None), cause, remedy)
