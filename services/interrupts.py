"""Ends an agent's running turn, and keeps its session."""

from dataclasses import replace

from ..rules.authority import Caller
from ..rules.link.launches import Interrupt
from ..rules.records import Interrupted
from ..rules.refusal import Refusal
from ..rules.roster import HUB
from ..rules.states import GONE
from ..rules.text.phrases import being
from ..store.agents import approvals, launches
from ..store.db import audit
from ..store.db.results import UNKEYED, Once
from ..store.db.sql import Transaction
from ..store.roster import member_views, members
from .controller import Controller
from .lifecycle import IN_DOUBT, ask_node


async def interrupt(controller: Controller, caller: Caller, name: str, once: Once = UNKEYED) -> Interrupted:
    """Audit the interrupt and send it once. A repeated key sends nothing, or it could end a later turn."""
    outcome = replace(once, caller=f"outcome:{once.caller}")
    if first := outcome.recall(controller.db, Interrupted):
        return first
    who = members.describe(controller.db, name)
    unknown = Refusal(
        "outcome-unknown",
        f"It is unknown whether the turn of {who} was interrupted.",
        f"See `runbus agent show {name}`, and interrupt it again if it is busy.",
    )

    def begin(tx: Transaction) -> None:
        if once.recall(tx, str):
            raise unknown
        _check(tx, name, who)
        audit.record(tx, caller, "agent.interrupt", name)
        approvals.expect_end(tx, name, "cap" if caller.name == HUB else "interrupt")
        once(str, lambda _: name)(tx)

    await controller.write(begin)
    ended = False
    try:
        ended = await ask_node(controller, name, Interrupt(name))
    except Refusal as refusal:
        raise unknown if refusal.code in IN_DOUBT else refusal from None
    finally:
        if not ended and approvals.has_open(controller.db, name):
            await controller.write(lambda tx: approvals.expect_end(tx, name, None))
    message = f"Interrupted the turn of {who}. It keeps its session." if ended else f"{who} was in no turn."
    result = Interrupted(name, ended, message)
    return await controller.write(outcome(Interrupted, lambda _: result)) if once.key else result


def _check(tx: Transaction, name: str, who: str) -> None:
    member = members.find(tx, name)
    if member["kind"] != "launched":
        cause = f"{who} joined by itself, so the hub cannot reach its turn."
        raise Refusal("not-launched", cause, "Interrupt it in its own window.")
    if member["state"] in ("stopping", *GONE):
        state = being(member_views.shown_state(member))
        raise Refusal("agent-gone", f"{who} {state}, so it has no turn to interrupt.")
    if launches.record_of(member).adapter == "generic":
        cause = f"{who} has no adapter, so runbus knows nothing of its turns."
        raise Refusal("no-adapter", cause, f"`runbus agent stop {name}` ends it for good.")
    if member["node_state"] != "connected":
        cause = f"Nothing was interrupted: the node {member['node']} {being(member['node_state'])}."
        raise Refusal("node-down", cause, "Try again once it is connected.")
