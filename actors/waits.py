"""Long waits: for a message in a run, or for an agent to be gone."""

import time
from dataclasses import dataclass
from functools import partial

from ..rules.authority import Caller
from ..rules.records import Waited
from ..rules.roster import Agent
from ..rules.states import GONE
from ..store import exchanges, members, messages, topics
from ..store.sql import Session
from .controller import Controller


@dataclass(frozen=True)
class Wanted:
    after: int
    sender: str | None
    type: str | None


def _gone(db: Session, run: str, name: str) -> Agent | None:
    """Operators are in every run, and never go."""
    return next((members.view(row) for row in members.called(db, name, run) if row["state"] in GONE), None)


async def in_run(
    controller: Controller,
    caller: Caller,
    run: str,
    wanted: Wanted | None,
    exited: str | None,
    seconds: float,
) -> Waited:
    exited = exited and members.find(controller.db, exited, run)["name"]
    after = wanted.after if wanted else 0

    def look(db: Session) -> Waited | None:
        nonlocal after
        # An exit is recorded after the agent's last message, so it is read first.
        gone = _gone(db, run, exited) if exited else None
        if wanted:
            newest = messages.last_position(db)
            if found := messages.log(db, caller, run, after, 1, wanted.sender, wanted.type):
                return Waited(message=found[0])
            after = newest
        return Waited(exited=gone) if gone else None

    # The first look may pass over much history. Later ones see only what is new.
    topic = topics.EVENTS if wanted else topics.AGENTS
    first = await controller.read(look)
    return first or await controller.signals.until(partial(look, controller.db), seconds, topic) or Waited()


async def departure(
    controller: Controller, caller: Caller, run: str, name: str, seconds: float
) -> Agent | None:
    db, signals, deadline = controller.db, controller.signals, time.monotonic() + seconds
    gone = await signals.until(lambda: _gone(db, run, name), seconds, topics.AGENTS)
    if not gone or caller.kind != "launched":
        return gone
    left = deadline - time.monotonic()
    arrived = await signals.until(
        lambda: not exchanges.in_transit(db, name, caller.name), left, topics.EVENTS
    )
    return gone if arrived else None
