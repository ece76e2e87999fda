"""Retiring the terminals and logs that archived agents left on their nodes."""

from ..actors.node import CallNode
from ..rules.authority import Caller
from ..rules.link.archives import RetireHistory
from ..rules.refusal import Refusal
from ..rules.retention import RetiredHistory
from ..rules.states import FINAL
from ..store.agents import launches
from ..store.db import audit
from ..store.roster import members, nodes
from ..store.runs import runs
from .controller import Controller

_RETIRE_SECONDS = 600


async def retire_history(controller: Controller, caller: Caller) -> RetiredHistory:
    retired, refused = list[str](), list[str]()
    for node in nodes.every(controller.db):
        if node.state == "lost":
            continue
        refused += [
            f"{members.describe(controller.db, row['name'])} on {node.name}: "
            + _why_kept(controller, row["run"])
            for row in launches.unarchived_on(controller.db, node.name)
            if row["state"] in FINAL
        ]
        try:
            retired += await retire_on(controller, node.name)
        except Refusal as refusal:
            refused.append(f"All on {node.name}: {refusal.message}")
    await controller.write(
        lambda tx: audit.record(tx, caller, "history.archive", f"{len(retired)} terminals")
    )
    return RetiredHistory(retired, refused)


def _why_kept(controller: Controller, run: str) -> str:
    if runs.by_id(controller.db, run)["state"] == "open":
        return "its run is open, so its history stays for now."
    return f"first archive its run, with `runbus bus-archive --run {run} --output {run}`."


async def retire_on(controller: Controller, node: str) -> list[str]:
    """Retire the history of a node's archived agents, and return their names."""
    actor = await controller.node(node)
    keep = [row["name"] for row in launches.unarchived_on(controller.db, node)]
    return await actor.ask(CallNode(RetireHistory(keep), _RETIRE_SECONDS))
