"""Takes an operator's answer to the runtime that asked."""

import asyncio
from weakref import WeakValueDictionary

from ..rules.authority import Caller
from ..rules.link.launches import AnswerPrompt
from ..rules.link.reports import Answer
from ..rules.refusal import Refusal
from ..rules.work.approvals import Decided, NewDecision
from ..store.agents import approvals, decisions
from ..store.db.results import UNKEYED, Once
from .controller import Controller
from .lifecycle import IN_DOUBT, ask_node

# One answer to a request is on its way at a time. These are not stored, so a crash leaves none held.
_locks = WeakValueDictionary[str, asyncio.Lock]()


async def decide(
    controller: Controller,
    caller: Caller,
    approval: str,
    run: str | None,
    new: NewDecision,
    once: Once = UNKEYED,
) -> Decided:
    """Store the answer, send it once, and return what came of it. A repeated key sends nothing."""
    async with _locks.setdefault(approval, asyncio.Lock()):
        if (decision := once.recall(controller.db, int)) is None:
            decision = await controller.write(
                once(int, lambda tx: decisions.begin(tx, caller, approval, run, new))
            )
            await _send(controller, approval, decision, new)
        return decisions.result(controller.db, approval, decision)


async def _send(controller: Controller, approval: str, decision: int, new: NewDecision) -> None:
    row = approvals.find(controller.db, approval)
    answer = Answer(row["prompt"], new.allow, new.reason, new.answers)
    try:
        reply = await ask_node(controller, row["agent"], AnswerPrompt(row["agent"], answer))
    except Refusal as refusal:
        if refusal.code in IN_DOUBT:
            return
        await controller.write(lambda tx: decisions.not_delivered(tx, approval, decision))
        raise
    if reply != "unknown":
        await controller.write(lambda tx: decisions.finish(tx, approval, decision, taken=reply == "taken"))
