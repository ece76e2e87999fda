"""Long waits: for a message in a run, or for an agent to be gone or to stop answering."""

import time
from dataclasses import dataclass, replace
from functools import partial

from ..rules.authority import Caller
from ..rules.records import Waited
from ..rules.refusal import Refusal
from ..rules.roster import Agent
from ..rules.states import GONE
from ..rules.text.turns import in_vain
from ..store.agents import exchanges, questions, restarts
from ..store.db import topics
from ..store.db.sql import Session
from ..store.mail import listings, messages
from ..store.roster import member_views, members
from ..store.runs import runs
from .controller import Controller


@dataclass(frozen=True)
class Wanted:
    """The message to wait for: past position `after`, and from one of `senders` if any are given."""

    after: int
    senders: list[str]
    type: str | None


def gone(db: Session, run: str | None, name: str) -> Agent | None:
    """Return the agent of this name if it is gone. Operators never are."""
    rows = members.called(db, name, run)
    if not rows or any(row["state"] not in GONE for row in rows):
        return None
    agent, waiting = member_views.view(rows[-1]), rows[-1]["waiting"]
    return replace(agent, detail=f"Its outbox still holds mail, which waits: {waiting}") if waiting else agent


def stalled(db: Session, run: str | None, name: str, waiter: str) -> Agent | None:
    """Return the agent if a wait for its mail is in vain: it is gone, has failed, or ignored a question.

    It is not while the hub means to try again. Words from before the waiter's question are left out.
    """
    row = members.current(db, name)
    if row and member_views.shown_state(row) == "parking":
        return None
    if row and (row["halted"] or row["state"] == "exited") and restarts.announcement(db, name):
        return None
    if row and run in (None, row["run"]) and row["state"] not in GONE and not row["turn_began"]:
        failed = member_views.error(row)
        if row["halted"] if failed else questions.was_ignored(db, row["run"], name, waiter):
            return member_views.view(row)
    agent = gone(db, run, name)
    if (
        agent
        and (turn := agent.last_turn)
        and questions.asked_since(db, agent.run_id, name, waiter, turn.ended)
    ):
        return replace(agent, last_turn=replace(turn, words=None))
    return agent


async def in_run(
    controller: Controller,
    caller: Caller,
    run: str,
    wanted: Wanted | None,
    exited: str | None,
    seconds: float,
) -> Waited:
    """Wait for a message in the run, or for the agent `exited` to be gone. Refuse once all senders stall."""
    exited = None if exited is None else members.find(controller.db, exited, run)["name"]
    after = wanted.after if wanted else 0

    def look(db: Session) -> Waited | None:
        nonlocal after
        # An exit or a closing is recorded after the last message, so it is read first.
        found_run = runs.find(db, caller, run)
        left = gone(db, run, exited) if exited else None
        silent = [stalled(db, run, each, caller.name) for each in wanted.senders] if wanted else []
        if wanted:
            newest = messages.last_position(db)
            # Bounded by `newest`, or a commit between two senders' looks could hide an earlier message.
            found = [
                row
                for sender in wanted.senders or [None]
                for row in listings.oldest(db, caller, after, 1, run=run, sender=sender, type=wanted.type)
                if row["id"] <= newest
            ]
            if found:
                return Waited(message=messages.view(min(found, key=lambda row: row["id"])))
            after = newest
        if not left and seconds and found_run["state"] != "open":
            cause = f"The run {found_run['name']} is closed, and holds no such message."
            raise Refusal("run-closed", cause, f"See `runbus log --run {run}`.")
        if not left and silent and all(silent):
            raise in_vain([each for each in silent if each], "no such message came")
        return Waited(exited=left) if left else None

    # The first look may pass over much history. Later ones see only what is new.
    topic = topics.EVENTS if wanted else topics.AGENTS
    first = await controller.read(look)
    return first or await controller.signals.until(partial(look, controller.db), seconds, topic) or Waited()


async def departure(
    controller: Controller, caller: Caller, run: str, name: str, seconds: float, or_stalled: bool
) -> Agent | None:
    """Wait until an agent is gone and, for a launched caller, its last mail has reached the caller's node."""
    db, signals, deadline = controller.db, controller.signals, time.monotonic() + seconds
    look = partial(stalled, db, run, name, caller.name) if or_stalled else partial(gone, db, run, name)
    agent = await signals.until(look, seconds, topics.AGENTS)
    if agent and not caller.is_operator:
        agent = member_views.for_agents(agent, with_words=questions.is_owed(db, run, name, caller.name))
    if not agent or caller.kind != "launched":
        return agent
    left = deadline - time.monotonic()
    arrived = await signals.until(
        lambda: not exchanges.in_transit(db, name, caller.name), left, topics.EVENTS
    )
    return agent if arrived else None
