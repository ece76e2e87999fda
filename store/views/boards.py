"""A run's summary, its boards of findings, questions, handoffs and costs, and who writes to whom."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ...rules import mail
from ...rules.authority import Caller
from ...rules.records import Run
from ...rules.roster import Agent
from ..db import models
from ..db.sql import Row, Session, Statement, slot
from ..mail import messages
from ..roster import credentials, member_views, members
from ..runs import runs

BoardName = Literal["findings", "questions", "handoffs", "costs"]

_TYPES = {"findings": "finding", "questions": "question", "handoffs": "handoff", "costs": "cost"}
_RANKS_SHOWN = 8

_CARDS = Statement(
    models.Card.select(models.Card.message)
    .where(models.Card.run == slot("run"), models.Card.type == slot("type"))
    .order_by(models.Card.score.desc(), models.Card.message.desc())
    .limit(slot("limit"))
    .offset(slot("offset"))
)
_VOTES = Statement(
    models.Vote.select()
    .where(models.Vote.run == slot("run"), models.Vote.re == slot("re"))
    .order_by(models.Vote.message.desc())
)
_TOTAL = Statement(
    models.Board.select(models.Board.count).where(
        models.Board.run == slot("run"), models.Board.type == slot("type")
    )
)
_PAIRS = Statement(
    models.Pair.select(models.Pair.sender, models.Pair.recipient, models.Pair.count)
    .where(models.Pair.run == slot("run"))
    .order_by(models.Pair.count.desc(), models.Pair.sender, models.Pair.recipient)
    .limit(slot("limit"))
)


@dataclass(frozen=True)
class Card:
    """A message on a board. `score` is the mean of each ranker's latest rank; `ranks` has a few of them."""

    message: mail.Message
    score: float | None
    rankers: int
    ranks: list[mail.Message]


@dataclass(frozen=True)
class Board:
    total: int
    cards: list[Card]


@dataclass(frozen=True)
class Pair:
    sender: str
    recipient: str
    messages: int


@dataclass(frozen=True)
class Summary:
    """A run and who is in it. `unresolved` counts deliveries by agent, and `boards` cards by board."""

    run: Run
    agents: list[Agent]
    operators: list[str]
    unresolved: dict[str, int]
    boards: dict[str, int]


def summary(db: Session, run: Row) -> Summary:
    rows = members.rows_of_run(db, run["id"])
    return Summary(
        runs.view(db, run),
        [member_views.view(row) for row in rows],
        credentials.recipients(db),
        {row["name"]: row["unresolved"] for row in rows if row["state"] != "left"},
        {name: _total(db, run["id"], name) for name in _TYPES},
    )


def board(db: Session, caller: Caller, run: str, name: BoardName, offset: int, limit: int) -> Board:
    """Return a page of a board: the best ranked first, then the newest."""

    def visible(rows: list[Row]) -> list[mail.Message]:
        return [messages.view(found) for row in rows if (found := messages.at(db, caller, row["message"]))]

    cards: list[Card] = []
    for message in visible(db.rows(_CARDS, run=run, type=_TYPES[name], offset=offset, limit=limit)):
        votes = db.rows(_VOTES, run=run, re=message.id)
        score = fmean(vote["score"] for vote in votes) if votes else None
        cards.append(Card(message, score, len(votes), visible(_shown(votes))))
    return Board(_total(db, run, name), cards)


def _shown(votes: list[Row]) -> list[Row]:
    """Keep the lowest and the highest of many votes, so that no dissent is left out."""
    half = _RANKS_SHOWN // 2
    between = {vote["message"] for vote in sorted(votes, key=lambda vote: vote["score"])[half:-half]}
    return [vote for vote in votes if vote["message"] not in between]


def _total(db: Session, run: str, name: str) -> int:
    return db.value(_TOTAL, run=run, type=_TYPES[name]) or 0


def pairs(db: Session, run: str, limit: int) -> list[Pair]:
    """Return how many messages each sender wrote to each recipient, the busiest pair first."""
    return [Pair(*row) for row in db.rows(_PAIRS, run=run, limit=limit)]
