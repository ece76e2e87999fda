"""Full-text search.

FTS5 writes a segment for each commit, so messages are indexed some at a time, and before any search.
Run and audience are words in the index too: an agent's search never walks past other people's mail.
"""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import msgspec
from peewee import SQL, Cast, fn

from ...rules import mail
from ...rules.authority import Caller
from ...rules.text.search import Hits, indexed_text, match_expression
from ..db import hub
from ..db.models import Hub, Message, Search
from ..db.sql import Session, Statement, Transaction, insert_all, slot, unless_null
from ..roster import members
from . import messages

MOST_BEHIND = 512

_Entry = tuple[int, str, str, str]

# One statement indexes about this much at most, since it holds several copies of the text.
_CHUNK, _CHUNK_BYTES = 1024, 600_000

_FIELDS = fn.json_array(
    *(Message.id, Message.run, Message.sender, Message.subject), fn.json(Message.audience), Message.body
)
_SIZE = fn.TOTAL(fn.LENGTH(Cast(Message.body, "BLOB")))
_IN_CHUNK = Message.id.between(slot("first"), slot("last"))
# For the whole hub and for one run: a chunk's size, and its messages.
_OF_HUB, _OF_RUN = (
    [
        Statement(Message.select(each).where(among))
        for each in (_SIZE, Cast(fn.json_group_array(_FIELDS), "BLOB"))
    ]
    for among in (_IN_CHUNK, _IN_CHUNK & (Message.run == slot("run")))
)
_ADD = insert_all(Search, "rowid", "who", "words", "parts")
_REMOVE = insert_all(Search, "rowid", "who", "words", "parts", "search")
_MARK = Statement(Hub.update(indexed=slot("position")))
_OF_TYPE = Message.select(SQL("1")).where(Message.id == Search.rowid, Message.type == slot("type"))
_MATCHES = Statement(
    Search.select(Search.rowid)
    .where(SQL("search MATCH :expression"), Search.rowid < slot("before"))
    .where(unless_null("type", fn.EXISTS(_OF_TYPE)))
    .order_by(Search.rowid.desc())
)


def _word(name: str) -> str:
    """Encode a name as one token that the tokenizer does not change."""
    return name.encode().hex()


def _entry(position: int, run: str, sender: str, subject: str | None, audience: Any, body: str) -> _Entry:
    who = " ".join(map(_word, [run, sender, *audience[0], *audience[1]]))
    return position, who, *indexed_text(subject, msgspec.json.decode(body))


def behind(db: Session) -> int:
    """Return the number of messages that are not indexed yet."""
    return messages.last_position(db) - hub.facts(db)["indexed"]


def _chunks(db: Session, run: str | None, first: int, last: int) -> Iterator[list[_Entry]]:
    size_of, fields_of = _OF_RUN if run else _OF_HUB
    while first <= last:
        count = min(_CHUNK, last - first + 1)
        size = db.value(size_of, run=run, first=first, last=first + count - 1)
        count = ceil(count * _CHUNK_BYTES / max(size, _CHUNK_BYTES))
        fields = db.value(fields_of, run=run, first=first, last=first + count - 1)
        yield [_entry(*each) for each in msgspec.json.decode(fields)]
        first += count


def catch_up(tx: Transaction) -> None:
    while catch_up_some(tx):
        pass


def catch_up_some(tx: Transaction) -> bool:
    """Index a bounded number of messages, and say whether more remain. After a migration all of them do."""
    indexed, newest = hub.facts(tx)["indexed"], messages.last_position(tx)
    last = min(newest, indexed + 2 * MOST_BEHIND)
    for entries in _chunks(tx, None, indexed + 1, last):
        tx.change_all(_ADD, entries)
    if last > indexed:
        tx.change(_MARK, position=last)
    return last < newest


def remove(tx: Transaction, run: str, first: int, last: int) -> None:
    """Take the run's messages between these positions out of the index."""
    for entries in _chunks(tx, run, first, last):
        tx.change_all(_REMOVE, [(*entry, "delete") for entry in entries])


def find(
    db: Session,
    caller: Caller,
    run: str | None,
    query: str,
    before: int,
    limit: int,
    *,
    senders: Sequence[str] = (),
    recipient: str | None = None,
    type: str | None = None,
) -> list[mail.Found]:
    """Return the matching messages, newest first."""
    words = match_expression(query)
    if not words:
        return []
    # The run's token is in all its messages, and so slow to match. An agent of one run can do without it;
    # its name in an imported run is filtered out below.
    one_run = caller.viewer and len(members.called(db, caller.viewer, None)) == 1
    who = [caller.viewer, recipient] if one_run else [run, caller.viewer, recipient]
    terms = [words, *(f'who:"{_word(each)}"' for each in who if each)]
    if senders:  # the sender's token follows the run's, which tells it from a recipient's
        phrases = (f'"{_word(run or "")} {_word(each)}"' for each in senders)
        terms.append(f"who:({' OR '.join(phrases)})")
    hits, found = Hits(query), list[mail.Found]()
    for (position,) in db.each(_MATCHES, expression=" AND ".join(terms), before=before, type=type):
        row = messages.at(db, caller, position)
        if not row or run not in (None, row["run"]) or (senders and row["sender"] not in senders):
            continue
        it = messages.view(row)
        if recipient in (None, *it.to, *it.cc):
            spelled, excerpt = hits.of(it.subject, it.body)
            found.append(mail.Found(**vars(it), hits=spelled, excerpt=excerpt))
            if len(found) == limit:
                break
    return found
