"""What a hub does on learning that a later state of it existed: its ids leap, and its nodes are held.

The new ids follow from the time of day, since no count says how far any other state has got.
"""

import time

from peewee import fn

from ...rules.refusal import Refusal
from ..db.models import Delivery, Hub, Identity, Launch, Node, Sequence
from ..db.sql import Session, Statement, Transaction, slot, slots
from . import nodes

_EPOCH = 1_767_225_600  # 2026-01-01
# How many ids each second has room for. No hub keeps up such a rate.
_SEQS = 10_000
_RATES = {"delivery": 100_000, "task": 100, "landing": 100}

_THIS = Sequence.name == slot("name")
_RAISE = Statement(Sequence.update(seq=fn.MAX(Sequence.seq, slot("seq"))).where(_THIS))
_BEGIN = Statement(Sequence.insert(**slots("name", "seq")))
_LEAP = Statement(Hub.update(seq_floor=fn.MAX(Hub.seq_floor, slot("floor")), **slots("name_tag")))
_SET_HELD = Statement(Node.update(**slots("to_adopt")).where(Node.name == slot("name")))
_HELD = Statement(Node.select(Node.to_adopt).where(Node.name == slot("name")))
_NODES = Statement(Node.select(Node.name, Node.state, Node.to_adopt).where(Node.state != "lost"))
_AT_HUB = ~Delivery.resolved & (Delivery.state == "host-stored")
_DOUBT = Statement(
    Delivery.update(state="host-uncertain", **slots("since")).where(
        _AT_HUB, Delivery.recipient.in_(Launch.select(Launch.name))
    )
)
_JOINED = Identity.select(Identity.name).where(Identity.kind == "joined")
_END_WAKES = Statement(
    Delivery.update(wake=None, **slots("detail")).where(
        _AT_HUB, Delivery.wake.is_null(False), Delivery.recipient.in_(_JOINED)
    )
)


def restored(tx: Transaction) -> None:
    """Make a restored snapshot safe to start: its ids leap, and each node waits to be adopted."""
    leap(tx)
    for name in nodes.names(tx):
        hold(tx, name)


def leap(tx: Transaction) -> None:
    """Move new ids past those of every other state, and doubt the mail that one may have handed over."""
    seconds = max(time.time() - _EPOCH, 0)
    tx.change(_LEAP, floor=int(seconds * _SEQS), name_tag=f"_{int(seconds) % 16**7:x}")
    for table, rate in _RATES.items():
        raise_counter(tx, table, int(seconds * rate))
    tx.change(_DOUBT, since=tx.now)
    tx.change(
        _END_WAKES, detail="The hub was put back, so it may have been submitted. It waits in the inbox."
    )


def highest_seq() -> int:
    """Return a `seq` that no hub has reached, even one whose clock is a day ahead."""
    return int(max(time.time() + 86_400 - _EPOCH, 86_400) * _SEQS)


def raise_counter(tx: Transaction, table: str, least: int) -> None:
    """Have a table's next id lie above `least`."""
    if not tx.change(_RAISE, name=table, seq=least):
        tx.insert(_BEGIN, name=table, seq=least)


def note_behind(tx: Transaction, name: str) -> None:
    """Leap, on first finding that this node has seen a later state."""
    if name not in nodes.names(tx) or nodes.find(tx, name)["state"] != "diverged":
        leap(tx)


def hold(tx: Transaction, name: str) -> None:
    tx.change(_SET_HELD, name=name, to_adopt=1)
    nodes.set_state(tx, name, "diverged", unadopted(name).message)


def release(tx: Transaction, name: str) -> None:
    tx.change(_SET_HELD, name=name, to_adopt=0)
    nodes.set_state(tx, name, "connecting")


def is_held(db: Session, name: str) -> bool:
    return bool(db.value(_HELD, name=name))


def is_connecting(db: Session) -> bool:
    """Tell whether a node has yet to say if this hub is behind it."""
    return any(row["state"] == "connecting" for row in db.rows(_NODES))


def why_behind(db: Session) -> str | None:
    """Return the sign that another state of this hub is newer, if there is one."""
    rows = db.rows(_NODES)
    if ahead := [row["name"] for row in rows if row["state"] == "diverged" and not row["to_adopt"]]:
        return f"{ahead[0]} has diverged from it"
    return "it has adopted no node yet" if rows and all(row["to_adopt"] for row in rows) else None


def unadopted(name: str) -> Refusal:
    cause = "This hub was restored or put back, and sends the node nothing until it is adopted."
    return Refusal("diverged", cause, f"Run `runbus node adopt {name}`.")
