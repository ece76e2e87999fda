"""The saves of agents' checkouts: which are due, what they found, and what could not be saved.

Triggers ask for a save at each turn's end, exit and stop.
"""

import json
from collections.abc import Iterable

from peewee import SQL, fn

from ...rules.records import Changes
from ...rules.text.phrases import being, sentence
from ..db import models, topics
from ..db.models import Launch, Member, Node, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import members

MAX_LISTED = 5000  # changed files that are kept for one agent
_MOST_SHOWN = 100
_LONGEST_TROUBLE = 2000

_SAVE = models.Save
_THIS = _SAVE.agent == slot("agent")
_MEMBER = Member.select(Member.state).where(Member.run == _SAVE.run, Member.name == _SAVE.agent)
_PROGRESS = (
    _SAVE.select(*(getattr(_SAVE, name) for name in ("agent", "run", "asked", "tried", "digest", "onto")))
    .select_extend(_SAVE.trouble, _SAVE.retry, _SAVE.removed, _SAVE.under_way, Launch.node, Launch.write_off)
    .select_extend(SQL("json_extract(record, '$.workspace') AS path"))
    .select_extend(_MEMBER.alias("state"))
    .select_extend(Node.select(Node.state).where(Node.name == Launch.node).alias("node_state"))
    .select_extend(Run.select(Run.state).where(Run.id == _SAVE.run).alias("run_state"))
    .join(Launch, on=Launch.name == _SAVE.agent)
)
_FIND = Statement(_PROGRESS.where(_THIS))
_PRESENT = Statement(_PROGRESS.where(_SAVE.run == slot("run"), ~_SAVE.removed))
_BEHIND = Statement(_PROGRESS.where((_SAVE.asked > _SAVE.tried) | _SAVE.trouble.is_null(False)))
_OF_RUN = Statement(_SAVE.select().where(_SAVE.run == slot("run")).order_by(_SAVE.agent))
_ASKING = _SAVE.update(asked=_SAVE.asked + 1).where(_THIS, ~_SAVE.removed)
_ASK = Statement(_ASKING)
_HAS_TURNS = Member.last_turn.is_null(False) | Member.turn_began.is_null(False)
_ASK_UNLESS_TURNS = Statement(_ASKING.where(~fn.EXISTS(_MEMBER.where(_HAS_TURNS))))
_SAVED = Statement(_SAVE.update(**slots("digest", "saved", "under_way")).where(_THIS))
_FORGET_DIGEST = Statement(_SAVE.update(digest=None).where(_THIS))
_CHANGED = Statement(_SAVE.update(**slots("onto", "changed", "files")).where(_THIS))
_TRIED = Statement(_SAVE.update(**slots("tried", "trouble", "retry")).where(_THIS))
_REMOVED = Statement(_SAVE.update(removed=1, tried=_SAVE.asked, trouble=None, retry=0).where(_THIS))
_REPOSITORY = models.Repository
_NODES = Statement(Launch.select(Launch.node).distinct().where(Launch.run == slot("run")))
_SHARING = _REPOSITORY.select(_REPOSITORY.run).where(
    _REPOSITORY.id == slot("id"), _REPOSITORY.run != slot("run")
)
_SHARED = Statement(
    Launch.select(Launch.name).where(Launch.run.in_(_SHARING), Launch.node == slot("node")).limit(1)
)


def find(db: Session, agent: str) -> Row | None:
    """Return how far an agent's saves have got, if it was given a checkout."""
    return db.row(_FIND, agent=agent)


def present(db: Session, run: str) -> list[Row]:
    """Return the same of each checkout of a run that has not been removed."""
    return db.rows(_PRESENT, run=run)


def behind(db: Session) -> list[Row]:
    """Return the same of each checkout whose save is due or has left something out."""
    return db.rows(_BEHIND)


def of_run(db: Session, run: str) -> list[Row]:
    return db.rows(_OF_RUN, run=run)


def changes(db: Session, run: str) -> list[Changes]:
    return [
        Changes(row["agent"], count, json.loads(row["files"])[: min(count, _MOST_SHOWN)], row["saved"])
        for row in of_run(db, run)
        if (count := row["changed"])
    ]


def ask(tx: Transaction, agent: str) -> None:
    """Have an agent's checkout saved, if it has one."""
    if tx.change(_ASK, agent=agent):
        tx.topics.add(topics.SAVES)


def note_send(tx: Transaction, agent: str) -> None:
    """Ask for a save if the agent has reported no turn, since a send is then its only sign of work."""
    if tx.change(_ASK_UNLESS_TURNS, agent=agent):
        tx.topics.add(topics.SAVES)


def forget_digest(tx: Transaction, agent: str) -> None:
    tx.change(_FORGET_DIGEST, agent=agent)


def record_saved(tx: Transaction, agent: str, digest: str, under_way: str | None) -> None:
    tx.change(_SAVED, agent=agent, digest=digest, saved=tx.now, under_way=under_way)


def record_changes(tx: Transaction, agent: str, onto: str, files: list[list[str]]) -> None:
    """Record the paths of each changed file. A renamed one counts once. Old paths go last, for overlaps."""
    paths = [each[0] for each in files] + [old for each in files for old in each[1:]]
    tx.change(_CHANGED, agent=agent, onto=onto, changed=len(files), files=json.dumps(paths[:MAX_LISTED]))


def record_try(tx: Transaction, agent: str, asked: int, trouble: str | None, *, retry: bool) -> None:
    """Record that the requests up to `asked` are served, and what is not saved."""
    tx.change(_TRIED, agent=agent, tried=asked, trouble=trouble and trouble[:_LONGEST_TROUBLE], retry=retry)
    tx.topics.add(topics.SAVES)


def record_removal(tx: Transaction, agent: str) -> None:
    tx.change(_REMOVED, agent=agent)
    tx.topics.add(topics.SAVES)


def stores_of(db: Session, run: str, repository: str) -> dict[str, bool]:
    """Return the nodes of a run, and for each whether no other run has used this repository there."""
    nodes = [row["node"] for row in db.rows(_NODES, run=run)]
    return {node: not db.row(_SHARED, id=repository, run=run, node=node) for node in nodes}


def why_unsaved(db: Session, row: Row) -> str | None:
    """Return what keeps a checkout's work from the controller, or None if its last save took it all."""
    who = members.describe(db, row["agent"], row["run"])
    if row["trouble"]:
        return f"The work of {who} is not all saved. {sentence(row['trouble'])}"
    if row["asked"] == row["tried"]:
        return None
    if row["node_state"] != "connected":
        return f"The latest work of {who} is not saved, since {row['node']} {being(row['node_state'])}."
    return f"The latest work of {who} is still being saved."


def way_out(row: Row) -> str:
    agent, where = row["agent"], f"{row['node']}:{row['path']}"
    if not row["trouble"]:
        step = "It is saved as soon as its node answers."
    elif row["retry"]:
        step = "Mend that, and runbus tries again by itself."
    else:
        again = f"runbus agent stop {agent}" if row["state"] == "stopped" else f"runbus run pull {row['run']}"
        step = f"Move away, delete or ignore what is named, and run `{again}`."
    if row["state"] != "stopped":
        return f"Its checkout is {where}. {step}"
    leave = f"To leave it there: `runbus agent write-off {agent} --spool --reason TEXT`."
    return f"Its checkout is kept at {where}. {step} {leave}"


def blocking(db: Session, rows: Iterable[Row]) -> list[str]:
    """Return a line for each of these checkouts that holds work which the controller may lack."""
    kept = (row for row in rows if not row["write_off"])
    return [f"{why} {way_out(row)}" for row in kept if (why := why_unsaved(db, row))]
