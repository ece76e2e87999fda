"""Full-text search.

FTS5 writes a segment for each commit, so messages are indexed some at a time, and before any search.
Run and audience are words in the index too: an agent's search never walks past other people's mail.
"""

from collections.abc import Iterator
from math import ceil

import msgspec
from peewee import SQL, Cast, fn

from ...rules import mail
from ...rules.authority import Caller
from ...rules.text.search import indexed_text, match_expression
from ..db import hub
from ..db.models import Hub, Message, Search
from ..db.sql import Session, Statement, Transaction, insert_all, slot
from ..roster import members
from . import messages

MOST_BEHIND = 512

_Entry = tuple[int, str, str, str]

# One statement indexes about so much, since it holds several copies of the text.
_STRETCH, _STRETCH_BYTES = 1024, 600_000

_FACTS = fn.json_array(
    *(Message.id, Message.run, Message.sender, Message.subject), fn.json(Message.audience), Message.body
)
_SIZE = fn.TOTAL(fn.LENGTH(Cast(Message.body, "BLOB")))
_IN_STRETCH = Message.id.between(slot("first"), slot("last"))
# For the whole hub and for one run: a stretch's size, and its messages.
_OF_HUB, _OF_RUN = (
    [
        Statement(Message.select(each).where(among))
        for each in (_SIZE, Cast(fn.json_group_array(_FACTS), "BLOB"))
    ]
    for among in (_IN_STRETCH, _IN_STRETCH & (Message.run == slot("run")))
)
_ADD = insert_all(Search, "rowid", "who", "words", "parts")
_REMOVE = insert_all(Search, "rowid", "who", "words", "parts", "search")
_MARK = Statement(Hub.update(indexed=slot("position")))
_MATCHES = Statement(
    Search.select(Search.rowid)
    .where(SQL("search MATCH :expression"), Search.rowid < slot("before"))
    .order_by(Search.rowid.desc())
)


def _word(name: str) -> str:
    """One token that the tokenizer does not change."""
    return name.encode().hex()


def _entries(facts: bytes) -> list[_Entry]:
    return [
        (
            position,
            " ".join(map(_word, [run, sender, *to, *cc])),
            *indexed_text(subject, msgspec.json.decode(body)),
        )
        for position, run, sender, subject, (to, cc), body in msgspec.json.decode(facts)
    ]


def behind(db: Session) -> int:
    return messages.last_position(db) - hub.facts(db)["indexed"]


def _stretches(db: Session, run: str | None, first: int, last: int) -> Iterator[list[_Entry]]:
    size_of, facts_of = _OF_RUN if run else _OF_HUB
    while first <= last:
        count = min(_STRETCH, last - first + 1)
        size = db.value(size_of, run=run, first=first, last=first + count - 1)
        count = ceil(count * _STRETCH_BYTES / max(size, _STRETCH_BYTES))
        yield _entries(db.value(facts_of, run=run, first=first, last=first + count - 1))
        first += count


def catch_up(tx: Transaction) -> None:
    while catch_up_some(tx):
        pass


def catch_up_some(tx: Transaction) -> bool:
    """Index a bounded number of messages, and say whether more remain. After a migration all of them do."""
    indexed, newest = hub.facts(tx)["indexed"], messages.last_position(tx)
    last = min(newest, indexed + 2 * MOST_BEHIND)
    for entries in _stretches(tx, None, indexed + 1, last):
        tx.change_all(_ADD, entries)
    if last > indexed:
        tx.change(_MARK, position=last)
    return last < newest


def remove(tx: Transaction, run: str, first: int, last: int) -> None:
    """Forget the run's messages between these positions."""
    for entries in _stretches(tx, run, first, last):
        tx.change_all(_REMOVE, [(*entry, "delete") for entry in entries])


def find(
    db: Session, caller: Caller, run: str | None, query: str, before: int, limit: int
) -> list[mail.Message]:
    """Newest first."""
    words = match_expression(query)
    if not words:
        return []
    # A word of every message is slow to seek in. Only an import can put this agent's name in another run.
    settled = caller.viewer and len(members.called(db, caller.viewer, None)) == 1
    who = [caller.viewer] if settled else [run, caller.viewer]
    expression = " AND ".join([words, *(f'who:"{_word(each)}"' for each in who if each)])
    found: list[mail.Message] = []
    for (position,) in db.each(_MATCHES, expression=expression, before=before):
        if (row := messages.at(db, caller, position)) and run in (None, row["run"]):
            found.append(messages.view(row))
            if len(found) == limit:
                break
    return found
