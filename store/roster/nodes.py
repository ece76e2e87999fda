"""Nodes: how to reach each, and what is known of it."""

import msgspec
from peewee import SQL, fn

from ...rules import records
from ...rules.authority import Caller
from ...rules.link.greeting import NodeInfo
from ...rules.names import check_name, suggest
from ...rules.refusal import Refusal, quote
from ...rules.states import FINAL, NodeState
from ...rules.text.phrases import counted
from ..db import audit, topics
from ..db.models import Launch, Member, Node, Shelved
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from . import gaps

LOCAL = "local"

_THIS = Node.name == slot("name")
_ALL = Statement(Node.select().order_by(Node.name))
_FIND = Statement(Node.select().where(_THIS))
_FOLDED = Statement(Node.select(Node.name).where(fn.LOWER(Node.name) == fn.LOWER(slot("name"))))
_ADD = Statement(Node.insert(state="connecting", **slots("name", "route", "fingerprint")))
_SET_ROUTE = Statement(Node.update(**slots("route", "fingerprint")).where(_THIS))
_SET_STATE = Statement(Node.update(**slots("state", "detail")).where(_THIS, Node.state != "lost"))
_SET_INFO = Statement(Node.update(**slots("host", "python")).where(_THIS))
_FORGET_LINKS = Statement(Node.update(state="connecting").where(Node.state == "connected"))
_REMOVE = Statement(Node.delete().where(_THIS))
_ARCHIVES = Statement(
    Shelved.select(fn.COUNT(SQL("*"))).where(Shelved.node == slot("name"), Shelved.copy.is_null())
)
_AGENTS = Statement(
    Launch.select(fn.COUNT(SQL("*")))
    .join(Member, on=Member.name == Launch.name)
    .where(Launch.node == slot("name"), Member.state.not_in(FINAL))
)


def find(db: Session, name: str) -> Row:
    if not (found := db.row(_FIND, name=name)):
        remedy = suggest(name, names(db), "See `runbus node list`.")
        raise Refusal("unknown-node", f"There is no node {quote(name)}.", remedy)
    return found


def find_live(db: Session, name: str) -> Row:
    if (found := find(db, name))["state"] == "lost":
        cause = f"{name} was declared lost, which is final."
        raise Refusal("node-lost", cause, "To use it again, remove and add it.")
    return found


def names(db: Session) -> list[str]:
    return [row["name"] for row in db.rows(_ALL)]


def view(db: Session, row: Row) -> records.Node:
    return records.Node(
        name=row["name"],
        target=msgspec.json.decode(row["route"])["target"],
        state=row["state"],
        # The SSH layer knows no node's name, so it writes NODE in the commands that it suggests.
        detail=row["detail"] and row["detail"].replace(" NODE`", f" {row['name']}`"),
        fingerprint=row["fingerprint"],
        host=row["host"],
        python=row["python"],
        agents=db.value(_AGENTS, name=row["name"]),
        archives=db.value(_ARCHIVES, name=row["name"]),
    )


def get(db: Session, name: str) -> records.Node:
    return view(db, find(db, name))


def every(db: Session) -> list[records.Node]:
    return [view(db, row) for row in db.rows(_ALL)]


def check_new(db: Session, name: str) -> None:
    """Refuse a name that is invalid or taken. It names a folder on the node, so case is ignored."""
    if taken := db.value(_FOLDED, name=check_name(name, "a node's name")):
        remedy = "Pick another name, or remove it first."
        raise Refusal("name-taken", f"There is already a node {taken}.", remedy)


def add(tx: Transaction, caller: Caller, name: str, route: str, fingerprint: str | None) -> None:
    check_new(tx, name)
    tx.insert(_ADD, name=name, route=route, fingerprint=fingerprint)
    audit.record(tx, caller, "node.add", name, fingerprint)


def set_route(tx: Transaction, name: str, route: str, fingerprint: str | None) -> None:
    tx.change(_SET_ROUTE, name=find(tx, name)["name"], route=route, fingerprint=fingerprint)


def reroute(
    tx: Transaction, caller: Caller, action: str, name: str, route: str, fingerprint: str | None
) -> None:
    set_route(tx, name, route, fingerprint)
    audit.record(tx, caller, action, name, fingerprint)


def remove(tx: Transaction, caller: Caller, name: str) -> records.Node:
    node = get(tx, name)
    if name == LOCAL:
        raise Refusal("invalid", "The node `local` is built in.", "It costs nothing while it has no agents.")
    if node.agents:
        cause = f"{name} still has {counted(node.agents, 'agent')}."
        raise Refusal("node-busy", cause, "Stop each with `runbus agent stop AGENT`.")
    tx.change(_REMOVE, name=name)
    gaps.release_sends(tx)
    audit.record(tx, caller, "node.remove", name)
    return node


def set_state(tx: Transaction, name: str, state: NodeState, detail: str | None = None) -> None:
    tx.change(_SET_STATE, name=name, state=state, detail=detail)
    tx.topics.add(topics.AGENTS)


def connected(tx: Transaction, name: str, info: NodeInfo) -> None:
    tx.change(_SET_INFO, name=name, host=info.host[:255], python=info.python[:255])
    set_state(tx, name, "connected")


def forget_links(tx: Transaction) -> None:
    """Mark connected nodes as connecting at start-up, since no link outlives the controller."""
    tx.change(_FORGET_LINKS)
