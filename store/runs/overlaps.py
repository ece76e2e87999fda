"""Tells two agents, with no wake, when both have unlanded changes to one file."""

import json

from ...rules.refusal import quote
from ...rules.states import FINAL
from ...rules.text.notices import NO_REPLY
from ...rules.text.phrases import counted
from ..db.models import Overlap
from ..db.sql import Session, Statement, Transaction, slot, slots
from ..mail import notices
from ..roster import members
from . import saves

MOST_NOTICES = 10  # for one pair of agents
_NAMED = 10

_OF_RUN = Overlap.select().where(Overlap.run == slot("run"))
_OF_AGENT = Statement(_OF_RUN.where((Overlap.first == slot("agent")) | (Overlap.second == slot("agent"))))
_OF_PAIR = Statement(_OF_RUN.where(Overlap.first == slot("first"), Overlap.second == slot("second")))
_SET = Statement(Overlap.insert(**slots("run", "first", "second", "notices", "files")).on_conflict_replace())


def find(db: Session, run: str, agent: str) -> dict[str, list[str]]:
    """Return the files that an agent shares with each other one, where that is not what the two were told."""
    here = {row["name"] for row in members.present(db, run) if row["state"] not in ("stopping", *FINAL)}
    files = {row["agent"]: json.loads(row["files"]) for row in saves.of_run(db, run) if row["agent"] in here}
    own = set(files.pop(agent, ()))
    told = {
        row["second" if row["first"] == agent else "first"]: json.loads(row["files"])
        for row in db.rows(_OF_AGENT, run=run, agent=agent)
    }
    shared = {other: sorted(own.intersection(theirs)) for other, theirs in files.items()}
    return {other: both for other, both in shared.items() if both != told.get(other, [])}


def tell(tx: Transaction, run: str, agent: str, other: str, files: list[str]) -> None:
    """Record the files that two agents have both changed, and tell each of those that are new."""
    first, second = sorted((agent, other))
    row = tx.row(_OF_PAIR, run=run, first=first, second=second)
    count, told = (row["notices"], json.loads(row["files"])) if row else (0, list[str]())
    new = sorted(set(files).difference(told))
    if new and count < MOST_NOTICES:
        count += 1
        for reader, peer in ((agent, other), (other, agent)):
            if (member := members.current(tx, reader)) and member["state"] != "stopping":
                text = _text(members.describe(tx, peer, run), new, is_last=count == MOST_NOTICES)
                notices.send(tx, run, reader, notices.OVERLAP, text)
    tx.change(_SET, run=run, first=first, second=second, notices=count, files=json.dumps(files))


def _text(peer: str, files: list[str], *, is_last: bool) -> str:
    more = f", and {len(files) - _NAMED:,} more" if len(files) > _NAMED else ""
    named = ", ".join(map(quote, files[:_NAMED])) + more
    last = " No more overlaps between you two will be reported." * is_last
    return (
        f"You and {peer} both have unlanded changes to {counted(len(files), 'file')}: {named}. "
        f"Whoever lands second may have a conflict.{last}{NO_REPLY}"
    )
