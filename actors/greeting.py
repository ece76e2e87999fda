"""The first words on a new link: the check that this hub is not behind the node, and then `Hello`."""

from collections.abc import Awaitable, Callable
from typing import Any

from ..rules.refusal import Refusal
from ..rules.wire import Facts, Hello, Recall
from ..store import hub, nodes, starts
from ..store.sql import Transaction
from .link import Link
from .surroundings import DEADLINE

Writer = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]


async def greet(link: Link, node: str, write: Writer) -> Facts:
    """On the loop. Raises `diverged` before the node's present helper is fenced out."""
    instance, start = await write(lambda tx: (hub.facts(tx)["instance"], starts.current(tx)))
    marks = await link.call(Recall(instance, node), DEADLINE)
    if not await write(lambda tx: all(starts.has_passed(tx, mark) for mark in marks)):
        raise behind(node, instance, "It has seen later work of this hub than this state holds.")
    return await link.call(Hello(instance, node, start, marks), DEADLINE)


def behind(node: str, instance: str, evidence: str) -> Refusal:
    give_up = (
        f"end its agents' processes, move local/{instance} out of the state folder, "
        f"and run `runbus node login {node}`"
        if node == nodes.LOCAL
        else f"run `runbus node lost {node}`, and add the machine under another name"
    )
    return Refusal(
        "diverged",
        f"{evidence} This hub is an older copy, or a second controller on a copy, and sends it nothing.",
        f"Stop this controller, and use the newest state. If that is gone for good, {give_up}.",
    )
