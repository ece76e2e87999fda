"""The handshake on a new link: check that this hub is not behind the node, then send `Hello`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..rules.link.greeting import Hello, NodeInfo, Recall, Runner
from ..rules.refusal import Refusal, quote
from ..store.agents import launches
from ..store.db import hub, starts
from ..store.db.sql import Transaction
from ..store.roster import nodes
from .context import DEADLINE
from .link import Link

Writer = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

_MOST_RUNNERS = 1000
_OLDER = "This hub is an older copy, or a second controller on a copy, and sends it nothing."
_USE_NEWEST = "Stop this controller, and use the newest state. If that is gone for good,"


async def greet(link: Link, node: str, write: Writer) -> NodeInfo:
    """Do the handshake, on the loop. Any `diverged` is raised before the present helper is fenced out."""
    instance, start = await write(lambda tx: (hub.facts(tx)["instance"], starts.current(tx)))
    recalled = await link.call(Recall(instance, node), DEADLINE)
    marks, runners = recalled.marks, recalled.runners[:_MOST_RUNNERS]
    if not await write(lambda tx: all(starts.has_passed(tx, mark) for mark in marks)):
        raise behind(node, instance, "It has seen later work of this hub than this state holds.", runners)
    if unknown := await write(lambda tx: [each for each in runners if not launches.has_begun(tx, each)]):
        names = ", ".join(quote(each.agent) for each in unknown)
        raise Refusal(
            "diverged",
            f"It runs {names}, started later than this state knows. {_OLDER}",
            f"{_USE_NEWEST} end them on that machine{_with_kill(unknown)}, "
            f"and run `runbus node login {node}`.",
        )
    return await link.call(Hello(instance, node, start, marks), DEADLINE)


def behind(node: str, instance: str, evidence: str, runners: Sequence[Runner] = ()) -> Refusal:
    """Return the `diverged` refusal for a hub whose state is older than the node's."""
    give_up = (
        f"end its agents' processes{_with_kill(runners)}, move local/{instance} out of the state folder, "
        f"and run `runbus node login {node}`"
        if node == nodes.LOCAL
        else f"run `runbus node lost {node}`, and add the machine under another name"
    )
    return Refusal("diverged", f"{evidence} {_OLDER}", f"{_USE_NEWEST} {give_up}.")


def _with_kill(runners: Sequence[Runner]) -> str:
    groups = " ".join(f"-{each.pid}" for each in runners if each.pid > 1)  # -1 would mean every process
    return f" with `kill -s HUP -- {groups}`" if groups else ""
