"""Resumes and continues agents when their restarts fall due. The store holds all that is planned."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

from ..rules.authority import Caller
from ..rules.refusal import Refusal
from ..rules.roster import HUB
from ..store.agents import launches, restarts, turns
from ..store.agents.restarts import Plan
from ..store.db import audit, topics
from ..store.db.sql import Transaction, timestamp
from .controller import Controller

_HUB = Caller(HUB, "operator")
_LONGEST_PAUSE_SECONDS = 60  # before a planned step, since the clock may leap


async def restart_agents(controller: Controller) -> None:
    """Take each step when it is due, until cancelled."""
    while True:
        await _take_steps(controller)


async def _take_steps(controller: Controller) -> None:
    """Take the steps that are due, and return when the next is, or when the plans may have changed."""
    signals = controller.signals
    with signals.watch(topics.AGENTS) as changed:
        plans = [plan for plan in restarts.plans(controller.db) if plan.step != "give-up"]
        now = timestamp()
        due = [plan for plan in plans if plan.due <= now]
        # A change to a run's wakes is announced to its agents' mailboxes.
        with signals.watch(topics.AGENTS, *(topics.mailbox(plan.agent) for plan in due)) as released:
            for plan in due:
                await controller.write(partial(_take, plan=plan))
            later = [datetime.fromisoformat(plan.due).timestamp() for plan in plans if plan.due > now]
            seconds = min(min(later) - time.time(), _LONGEST_PAUSE_SECONDS) if later else None
            with suppress(TimeoutError):
                await asyncio.wait_for((released if due else changed).wait(), seconds)


def _take(tx: Transaction, plan: Plan) -> None:
    """Take a step, unless the plan has changed or the run holds its wakes."""
    name = plan.agent
    if restarts.plan_for(tx, name) != plan:
        tx.topics.add(topics.AGENTS)
        return
    if plan.step == "resume":
        launches.next_attempt(tx, launches.find(tx, name), {})
        tx.topics.add(topics.mailbox(name))
    else:
        try:
            turns.go_on(tx, name, by_operator=plan.by_operator)
        except Refusal as refusal:
            if refusal.code == "wakes-held":
                return
            raise
        restarts.set_go_on(tx, name, None)
    if plan.step != "go-on":
        restarts.note_try(tx, name)
    audit.record(tx, _HUB, "agent.resume" if plan.step == "resume" else "agent.continue", name)
