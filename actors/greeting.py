"""The handshake on a new link: check that this hub is not behind the node, then send `Hello`."""

from collections.abc import Awaitable, Callable
from typing import Any

from ..rules.link.greeting import Hello, NodeInfo, Recall
from ..rules.refusal import Refusal, quote
from ..store.agents import launches
from ..store.db import hub, starts
from ..store.db.sql import Transaction
from ..store.roster import adoption, nodes
from .context import DEADLINE
from .link import Link

Writer = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

_MOST_RUNNERS = 1000
_OLDER = "This hub is an older copy, or a second controller on a copy, and sends it nothing."
_USE_NEWEST = "Stop this controller, and use the newest state. If that is gone for good,"


class AddedSince(Refusal):
    """The refusal of a node that is new to this state, and has worked for a later one."""

    def __init__(self, node: str) -> None:
        cause = f"{node} has worked for a later state of this hub. It is added, and waits to be adopted."
        remedy = f"After a restore, run `runbus node adopt {node}`. If that state still exists, use it."
        super().__init__("diverged", cause, remedy)


async def greet(link: Link, node: str, write: Writer) -> NodeInfo:
    """Do the handshake, on the loop. Any `diverged` is raised before the present helper is fenced out."""
    instance, start = await write(lambda tx: (hub.facts(tx)["instance"], starts.current(tx)))
    if await write(lambda tx: adoption.is_held(tx, node)):
        raise adoption.unadopted(node)
    recalled = await link.call(Recall(instance, node), DEADLINE)
    marks, runners = recalled.marks, recalled.runners[:_MOST_RUNNERS]
    if not await write(lambda tx: all(starts.has_passed(tx, mark) for mark in marks)):
        evidence = "It has seen later work of this hub than this state holds."
        raise await write(lambda tx: _note_behind(tx, node, recalled.adopter, evidence))
    if unknown := await write(lambda tx: [each for each in runners if not launches.has_begun(tx, each)]):
        names = ", ".join(quote(each.agent) for each in unknown)
        evidence = f"It runs {names}, started later than this state knows."
        raise await write(lambda tx: _note_behind(tx, node, recalled.adopter, evidence))
    return await link.call(Hello(instance, node, start, marks), DEADLINE)


def _note_behind(tx: Transaction, node: str, adopter: str | None, evidence: str) -> Refusal:
    """Record that the node has seen a later state, and return the refusal that says what to do."""
    adoption.note_behind(tx, node)
    if node not in nodes.names(tx):
        return AddedSince(node)
    if adopter and not starts.is_known(tx, adopter):
        cause = "Another hub has adopted it, so this one sends it nothing and cannot take it back."
        return Refusal("diverged", cause, "Use that hub, and end this one with `runbus stop`.")
    return behind(node, evidence)


def behind(node: str, evidence: str) -> Refusal:
    """Return the `diverged` refusal for a hub whose state is older than the node's."""
    return Refusal("diverged", f"{evidence} {_OLDER}", f"{_USE_NEWEST} run `runbus node adopt {node}`.")
