"""The durable record of each archival, and the deleting of a run's rows."""

import shlex
from pathlib import Path

from peewee import SQL, fn

from ...rules import retention
from ...rules.authority import Caller
from ...rules.limits import way_out
from ...rules.link.inventory import rejected_hash, sent_hash
from ...rules.refusal import Refusal
from ...rules.retention import ArchiveStep
from ..agents import launches
from ..db import audit, topics
from ..db.models import (
    Archive,
    Attachment,
    Delivery,
    Event,
    Launch,
    Message,
    Rejection,
    Request,
    Shelved,
    Thread,
    Upload,
)
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..mail import messages, search
from ..mail.messages import message_id
from ..roster import gaps
from ..runs import runs
from . import bundles, run_tables

_CHUNK = 640  # messages deleted in one commit, so that other writes get their turn and memory stays small
# The write-off of a spool that a node has retained already, with mail that this hub lacks.
ARCHIVED_SINCE = "It was archived by a later state of this hub."
# The states of a delivery that its node may never have stored.
MAYBE_NOT_STORED = ("cancelled", "failed", "host-stored", "host-uncertain")

_THIS = Archive.run == slot("run")
_SPOOLS = Shelved.select(fn.COUNT(SQL("*"))).where(Shelved.run == Archive.run)
_FULL = Archive.select(Archive, _SPOOLS.alias("spools")).order_by(Archive.started)

_ALL = Statement(_FULL)
_FIND = Statement(_FULL.where(_THIS))
_CALLED = Statement(_FULL.where(_THIS | (Archive.name == slot("run"))))
_NEEDED = Launch.select(Launch.run).where(Launch.node == slot("node"), Launch.write_off.is_null())
_WAITING_FOR = Statement(
    Archive.select().where(Archive.step.in_(["exporting", "retaining"]), Archive.run.in_(_NEEDED))
)
_ADD = Statement(Archive.insert(step="exporting", **slots("run", "name", "output", "messages", "started")))
_ADVANCE = Statement(Archive.update(**slots("step", "output", "manifest")).where(_THIS))
_LAUNCHES = Statement(Launch.select().where(Launch.run == slot("run")).order_by(Launch.name))
_ADD_SPOOL = Statement(
    Shelved.insert(**slots("agent", "run", "node", "instance", "location", "digest")).on_conflict_replace()
)
_STILL_ON_NODE = (Shelved.node == slot("node")) & Shelved.copy.is_null()
_ON_NODE = Statement(Shelved.select().where(_STILL_ON_NODE))
_FORGET_NODE = Statement(Shelved.update(copy="lost").where(_STILL_ON_NODE))
_MARK_PULLED = Statement(Shelved.update(**slots("copy")).where(Shelved.agent == slot("agent")))

_RECEIVED = Statement(messages.COPIES.where(Delivery.run == slot("run")))
_SENT = Statement(
    Request.select(Request.key, Request.content, Message.id, Message.sender, Message.seq)
    .join(Message, on=Message.id == Request.message)
    .where(Request.sender == slot("agent"))
)
_REJECTED = Statement(Rejection.select().where(Rejection.agent == slot("agent")))

_OLDEST = Message.select(Message.id).where(Message.run == slot("run")).order_by(Message.id).limit(_CHUNK)
_CHUNK_ENDS = Statement(Message.select(fn.MIN(Message.id), fn.MAX(Message.id)).where(Message.id.in_(_OLDEST)))
_DELETE_CHUNK = [
    Statement(Thread.delete().where(Thread.run == slot("run"), Thread.last.in_(_OLDEST))),
    Statement(Delivery.delete().where(Delivery.message.in_(_OLDEST))),
    Statement(Attachment.delete().where(Attachment.message.in_(_OLDEST))),
    Statement(Message.delete().where(Message.id.in_(_OLDEST))),
]
_DELETE_UPLOADS = Statement(Upload.delete().where(Upload.sender.in_(run_tables.LAUNCHED)))
_SOME_EVENTS = Event.select(Event.id).where(Event.run == slot("run")).limit(25 * _CHUNK)
_DELETE_EVENTS = Statement(Event.delete().where(Event.id.in_(_SOME_EVENTS)))


def view(row: Row) -> retention.Archive:
    return retention.Archive(
        row["run"], row["name"], row["output"], row["step"], row["messages"], row["spools"]
    )


def every(db: Session) -> list[retention.Archive]:
    return [view(row) for row in db.rows(_ALL)]


def command(run: str, output: str) -> str:
    """Return the command that resumes an archival."""
    return f"runbus bus-archive --run {run} --output {shlex.quote(output)} --confirm"


def get(db: Session, run: str) -> Row:
    return db.one(_FIND, run=run)


def find(db: Session, run: str) -> Row | None:
    return db.row(_FIND, run=run)


def resumed(db: Session, run: str, output: Path) -> Row | None:
    """Return the archival that this output belongs to, even if the folder was moved.

    By then, the run's name may mean another run or none.
    """
    manifest = bundles.manifest_hash(output)
    for row in reversed(db.rows(_CALLED, run=run)):
        begun_here = row["step"] != "done" and row["output"] == str(output)
        if begun_here or (manifest and manifest == row["manifest"]):
            return row
    return None


def launches_of(db: Session, run: str) -> list[Row]:
    return db.rows(_LAUNCHES, run=run)


def on_node(db: Session, node: str) -> list[Row]:
    return db.rows(_ON_NODE, node=node)


def check_capacity(db: Session, run: str, limit: int) -> None:
    """Refuse if the run's spools would take a node over its limit of archived ones."""
    coming = [row for row in launches_of(db, run) if not row["write_off"]]
    for node in {row["node"] for row in coming}:
        archived = {row["agent"] for row in on_node(db, node)}
        if len(archived | {row["name"] for row in coming if row["node"] == node}) > limit:
            raise Refusal(
                "capacity", f"{node} would hold over {limit:,} archived spools.", way_out("node_archives")
            )


def begin(tx: Transaction, caller: Caller, run: str, output: Path, manifest: str | None = None) -> Row:
    """Record an archival, or return the one under way. `manifest` is the hash of what `output` holds now.

    One under way follows its export to a new folder. It starts afresh in another only while no row is
    deleted and its first export is gone.
    """
    earlier = tx.row(_FIND, run=run)
    if not earlier:
        found = runs.by_id(tx, run)
        tx.insert(
            _ADD, run=run, name=found["name"], output=str(output), messages=found["messages"], started=tx.now
        )
        audit.record(tx, caller, "run.archive", run, str(output))
    elif earlier["output"] != str(output):
        exported = earlier["manifest"]
        if exported and manifest == exported:
            return advance(tx, run, earlier["step"], str(output), manifest)
        published = exported and bundles.manifest_hash(Path(earlier["output"])) == exported
        if published or earlier["step"] in ("deleting", "done"):
            cause = f"The archival of {earlier['name']} has begun in {earlier['output']}."
            raise Refusal("archiving", cause, "Resume it with that folder, wherever it is now.")
        advance(tx, run, "exporting", str(output), None)
    return get(tx, run)


def advance(tx: Transaction, run: str, step: ArchiveStep, output: str, manifest: str | None) -> Row:
    tx.change(_ADVANCE, run=run, step=step, output=output, manifest=manifest)
    if step == "deleting":
        runs.mark_archived(tx, run)
    return get(tx, run)


def expected_hashes(db: Session, run: str, agent: str) -> tuple[dict[str, str], set[str]]:
    """Return the hashes that a spool must hold, each with a description, and those that it may also hold."""
    needed: dict[str, str] = {}
    allowed = gaps.hashes(db, run)
    for row in db.each(_RECEIVED, run=run, reader=agent):
        digest = messages.hash_held(row)
        if row["state"] in MAYBE_NOT_STORED:
            allowed.add(digest)
        else:
            needed[digest] = f"the message {message_id(row)}"
    # A refill brings back a spool's mail, but the hub does not keep the files that were sent.
    refilled = launches.find(db, agent)["refilled"]
    for row in db.each(_SENT, agent=agent):
        digest = sent_hash(row["key"], row["content"])
        if row["id"] <= (refilled or 0):
            allowed.add(digest)
        else:
            needed[digest] = f"the sent record of {message_id(row)}"
    for row in db.each(_REJECTED, agent=agent) if refilled is None else ():
        needed[rejected_hash(row["digest"])] = f"the rejected item {row['item']}"
    return needed, allowed


def record_spool(tx: Transaction, launch: Row, location: str, digest: str) -> None:
    """Record where a node keeps a spool that it has archived."""
    where = {"node": launch["node"], "instance": launch["instance"], "location": location}
    tx.insert(_ADD_SPOOL, agent=launch["name"], run=launch["run"], digest=digest, **where)


def forget_node(tx: Transaction, node: str) -> None:
    """Give up the node's archived spools, so that they stop counting."""
    tx.change(_FORGET_NODE, node=node)


def mark_pulled(tx: Transaction, caller: Caller, agent: str, copy: str) -> None:
    tx.change(_MARK_PULLED, agent=agent, copy=copy)
    audit.record(tx, caller, "spool.pull", agent, copy)


def delete_some(tx: Transaction, run: str) -> Row:
    """Delete one chunk of the run's rows, and return the archival. Repeat until its step is `done`."""
    search.catch_up(tx)
    tx.topics.add(topics.CAPACITY)
    for table in run_tables.undeclared(tx):  # first, since they may refer to messages
        tx.change(table.delete, run=run)
    record = get(tx, run)
    first, last = tx.one(_CHUNK_ENDS, run=run)
    if last:
        search.remove(tx, run, first, last)
        for statement in _DELETE_CHUNK:
            tx.change(statement, run=run)
    elif not tx.change(_DELETE_EVENTS, run=run):
        tx.change(_DELETE_UPLOADS, run=run)
        for table in run_tables.every(tx):
            tx.change(table.delete, run=run)
        return advance(tx, run, "done", record["output"], record["manifest"])
    return record


def check_node_unneeded(db: Session, name: str) -> None:
    """Refuse while an unfinished archival has yet to verify a spool on this node."""
    if waiting := db.row(_WAITING_FOR, node=name):
        raise Refusal(
            "node-busy",
            f"The archival of {waiting['name']} still needs {name}.",
            f"First run `{command(waiting['run'], waiting['output'])}`. "
            f"If the machine is gone for good, run `runbus node lost {name}`.",
        )
