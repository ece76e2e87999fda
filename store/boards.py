"""What a run has produced, sorted by kind, and who talks to whom."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from peewee import JOIN, SQL, fn

from ..rules import mail
from ..rules.authority import Caller
from ..rules.records import Run
from ..rules.roster import Agent
from . import identities, members, messages, runs
from .models import Delivery, Message
from .sql import Row, Session, Statement, slot

BoardName = Literal["findings", "questions", "handoffs", "costs"]

_RANKS_SHOWN = 8
_fn: Any = fn
_COUNT = _fn.COUNT(SQL("*"))
_ID = Message.sender.concat("-").concat(Message.seq)


def _field(name: str) -> Any:
    return _fn.json_extract(Message.body, f"$.{name}")


def _of_type(kind: str, *columns: Any) -> Any:
    """The last term lets SQLite use the partial index, which spares plain notes its cost."""
    return Message.select(*columns).where(
        Message.run == slot("run"), Message.type == kind, Message.type != "note"
    )


# One vote for each ranker: SQLite takes a group's bare columns from the row that holds its MAX.
_VOTES = (
    _of_type(
        "rank", _field("re").alias("re"), _field("score").alias("score"), _fn.MAX(Message.id).alias("id")
    )
    .group_by(_field("re"), Message.sender)
    .alias("votes")
)
_SCORES = (
    _VOTES.select_from(
        _VOTES.c.re, _fn.AVG(_VOTES.c.score).alias("score"), _fn.json_group_array(_VOTES.c.id).alias("ranks")
    )
    .group_by(_VOTES.c.re)
    .alias("scores")
)
_ANSWERED = _of_type("answer", _field("re"))
_LAST_OF_PATH = _of_type("handoff", _fn.MAX(Message.id)).group_by(Message.sender, _field("path"))
_CARDS: dict[BoardName, Any] = {
    "findings": _of_type("finding", Message.id),
    "questions": _of_type("question", Message.id).where(_ID.not_in(_ANSWERED)),
    "handoffs": _of_type("handoff", Message.id).where(Message.id.in_(_LAST_OF_PATH)),
    "costs": _of_type("cost", Message.id),
}
_TOTALS: dict[BoardName, Statement] = {
    name: Statement(cards.select(_COUNT)) for name, cards in _CARDS.items()
}
_PAGES = {
    name: Statement(
        cards.select_extend(_SCORES.c.score, _SCORES.c.ranks)
        .join(_SCORES, JOIN.LEFT_OUTER, on=_SCORES.c.re == _ID)
        .order_by(*([_SCORES.c.score.desc()] if name == "findings" else []), Message.id.desc())
        .limit(slot("limit"))
        .offset(slot("offset"))
    )
    for name, cards in _CARDS.items()
}
_PAIRS = Statement(
    Delivery.select(Message.sender, Delivery.recipient, _COUNT)
    .join(Message, on=Message.id == Delivery.message)
    .where(Delivery.run == slot("run"))
    .group_by(Message.sender, Delivery.recipient)
    .order_by(_COUNT.desc(), Message.sender, Delivery.recipient)
    .limit(slot("limit"))
)


@dataclass(frozen=True)
class Card:
    """`score` is the mean of each ranker's latest rank. `ranks` holds the newest few of those."""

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
    """`unresolved` counts deliveries by agent, and `boards` counts cards by board."""

    run: Run
    agents: list[Agent]
    operators: list[str]
    unresolved: dict[str, int]
    boards: dict[str, int]


def summary(db: Session, run: Row) -> Summary:
    rows = members.rows_of_run(db, run["id"])
    return Summary(
        runs.view(db, run),
        [members.view(row) for row in rows],
        identities.operators(db),
        {row["name"]: row["unresolved"] for row in rows if row["state"] != "left"},
        {name: db.value(total, run=run["id"]) for name, total in _TOTALS.items()},
    )


def board(db: Session, caller: Caller, run: str, name: BoardName, offset: int, limit: int) -> Board:
    def at(*positions: int) -> list[mail.Message]:
        return [messages.view(row) for each in positions if (row := messages.at(db, caller, each))]

    cards: list[Card] = []
    for position, score, ranks in db.rows(_PAGES[name], run=run, offset=offset, limit=limit):
        votes = sorted(msgspec.json.decode(ranks or "[]"), reverse=True)
        cards += [Card(message, score, len(votes), at(*votes[:_RANKS_SHOWN])) for message in at(position)]
    return Board(db.value(_TOTALS[name], run=run), cards)


def pairs(db: Session, run: str, limit: int) -> list[Pair]:
    return [Pair(*row) for row in db.rows(_PAIRS, run=run, limit=limit)]
