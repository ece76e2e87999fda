"""Full-text search.

FTS5 writes a segment for each commit, so messages are indexed some at a time, and before any search.
Run and audience are words in the index too: an agent's search never walks past other people's mail.
"""

import msgspec
from peewee import SQL

from ..rules import mail
from ..rules.authority import Caller
from ..rules.words import indexed_text, match_expression
from . import hub, messages
from .models import Hub, Message, Search
from .sql import Row, Session, Statement, Transaction, slot, slots

MOST_BEHIND = 512

_UNINDEXED = Statement(Message.select().where(Message.id > slot("after")).order_by(Message.id))
_ADD = Statement(Search.insert(**slots("rowid", "who", "words")))
_REMOVE = Statement(Search.insert(search="delete", **slots("rowid", "who", "words")))
_MARK = Statement(Hub.update(indexed=slot("position")))
_MATCHES = Statement(
    Search.select(Search.rowid)
    .where(SQL("search MATCH :expression"), Search.rowid < slot("before"))
    .order_by(Search.rowid.desc())
)


def _word(name: str) -> str:
    """One token that neither the tokenizer nor the stemmer changes."""
    return f"{name.encode().hex()}0"


def _entry(row: Row) -> dict[str, object]:
    to, cc = msgspec.json.decode(row["audience"])
    who = " ".join(map(_word, [row["run"], row["sender"], *to, *cc]))
    return {
        "rowid": row["id"],
        "who": who,
        "words": indexed_text(row["subject"], msgspec.json.decode(row["body"])),
    }


def behind(db: Session) -> int:
    return messages.last_position(db) - hub.facts(db)["indexed"]


def catch_up(tx: Transaction) -> None:
    if behind(tx) > 0:
        tx.change_many(_ADD, map(_entry, tx.each(_UNINDEXED, after=hub.facts(tx)["indexed"])))
        tx.change(_MARK, position=messages.last_position(tx))


def remove(tx: Transaction, rows: list[Row]) -> None:
    tx.change_many(_REMOVE, map(_entry, rows))


def find(
    db: Session, caller: Caller, run: str | None, query: str, before: int, limit: int
) -> list[mail.Message]:
    """Newest first."""
    words = match_expression(query)
    if not words:
        return []
    expression = " AND ".join(
        [f"words:({words})", *(f'who:"{_word(each)}"' for each in (run, caller.viewer) if each)]
    )
    found: list[mail.Message] = []
    for (position,) in db.each(_MATCHES, expression=expression, before=before):
        if row := messages.at(db, caller, position):
            found.append(messages.view(row))
            if len(found) == limit:
                break
    return found
