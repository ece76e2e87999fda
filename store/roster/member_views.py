"""Members as callers see them, with their presence."""

from collections import Counter
from dataclasses import replace

import msgspec

from ...rules.activity import actor_uri
from ...rules.authority import Caller
from ...rules.link.launches import LaunchRecord
from ...rules.roster import Agent, Presence, Turn, Whoami
from ...rules.states import FINAL, GONE
from ...rules.text.phrases import being, seconds_since, sentence, span
from ...rules.text.search import holds_every_word
from ...rules.text.turns import cause
from ..db.models import Repository
from ..db.sql import Row, Session, Statement, slot, timestamp
from . import identities, members

NOT_WOKEN = "is idle, and was not woken"

_AWAY_AFTER_SECONDS = 120
_REPOSITORY = Statement(Repository.select(Repository.run).where(Repository.run == slot("run")))


def whoami(db: Session, caller: Caller, hub: str) -> Whoami:
    uri = actor_uri(hub, caller.name)
    if me := members.current(db, caller.name):
        where, has_repository = (
            (me["run_name"], me["run"], me["label"]),
            bool(db.value(_REPOSITORY, run=me["run"])),
        )
        found = Whoami(caller.name, caller.kind, me["role"], [], *where, uri, has_repository)
        if not me["record"]:
            return found
        record = msgspec.json.decode(me["record"], type=LaunchRecord)
        return replace(found, brief=record.brief, lead=record.lead, takes_tasks=record.takes_tasks)
    role = "admin" if caller.is_operator else "agent"
    return Whoami(caller.name, caller.kind, role, list(caller.scopes), None, None, None, uri)


def matching(rows: list[Row], words: str | None) -> list[Agent]:
    facts = ("name", "label", "role", "purpose", "model", "project", "machine")
    return [view(row) for row in rows if holds_every_word(words or "", *(row[fact] for fact in facts))]


def presence(row: Row) -> Presence:
    if row["state"] in GONE:
        return "gone"
    if row["kind"] == "launched":
        if row["node_state"] != "connected" or row["state"] == "unknown":
            return "unreachable"
    elif (row["seen"] or "") < timestamp(-_AWAY_AFTER_SECONDS):
        return "away"
    if row["error"] and row["direct"] and row["presence"] != "approval":
        return "error"
    return row["presence"] or ("running" if row["kind"] == "launched" else "active")


def is_parked(row: Row) -> bool:
    """Whether the node has confirmed the parking, and the agent's last sends and reports are in."""
    return row["parking"] == "done" and row["state"] == "exited"


def shown_state(row: Row) -> str:
    """Return a member's `Agent.shown_state`."""
    return "parked" if is_parked(row) else "parking" if row["parking"] else row["state"]


def counts(db: Session) -> dict[str, int]:
    """Count the agents that have not ended for good, by `shown_state`."""
    return dict(Counter(sorted(map(shown_state, members.active(db)))))


def turn(stored: str | None) -> Turn | None:
    """Decode a member's `last_turn` or `error`."""
    return msgspec.json.decode(stored, type=Turn) if stored else None


def error(row: Row) -> Turn | None:
    """Return the failed turn that stops a running agent's work. With no adapter, nothing would end it."""
    return turn(row["error"]) if row["direct"] and row["state"] not in GONE else None


def obstacle(row: Row) -> str | None:
    """Return what keeps an agent from taking in mail, in words that follow its name."""
    if row["parking"]:
        return f"{being(shown_state(row))}, and reads its mail once an operator resumes it"
    if row["state"] == "exited":
        return "has exited"
    if failed := error(row):
        return f"is in error, since its turn failed on {cause(failed)}"
    if row["node_state"] not in (None, "connected"):
        return "is cut off, since its node is not connected"
    if row["state"] == "unknown" or (row["direct"] and presence(row) == "away"):
        return "is cut off, since nothing is heard from it"
    return "is suspended, so no mail wakes it" if row["state"] == "suspended" else None


def rests(row: Row) -> bool:
    """Whether the agent is known to be between turns, so that only a wake makes it read."""
    return row["presence"] == "idle" and not row["turn_began"]


def turns_known(row: Row) -> bool:
    """Whether the agent reports its turns, so that having reported none means that it has had none."""
    is_bridged = row["kind"] == "launched" and row["direct"] and not row["old_bridge"]
    return bool(is_bridged or row["last_turn"] or row["turn_began"])


def _detail(row: Row, failed: Turn | None) -> str | None:
    if is_parked(row):  # how its processes ended is of no interest
        return None
    if row["old_bridge"] and row["direct"] and row["state"] == "ready" and not row["detail"]:
        return "its turns are unknown, since an earlier release started it, so a failure would not show"
    if not failed:
        return row["detail"]
    age = span(seconds_since(failed.ended))
    detail = f"its turn failed on {cause(failed)} {age} ago"
    if row["turn_began"] or not row["halted"]:
        detail += ", and a new one is running" if row["turn_began"] else ", and it was told to continue"
    return f"{sentence(row['detail'])} {sentence(detail)}" if row["detail"] else detail


def for_agents(agent: Agent, *, with_words: bool = False) -> Agent:
    """Return what another agent is shown: no words, and only a presence that the released tool knows."""
    last, failed = (
        it if with_words else it and replace(it, words=None) for it in (agent.last_turn, agent.error)
    )
    shown = "away" if agent.presence == "error" else agent.presence
    detail = "It is parked." if agent.parked else agent.detail  # the released tool knows no `parked`
    return replace(agent, presence=shown, detail=detail, last_turn=last, error=failed)


def view(row: Row) -> Agent:
    failed = error(row)
    return Agent(
        name=row["name"],
        label=row["label"],
        state=row["state"],
        kind=row["kind"],
        role=row["role"],
        run=row["run_name"],
        run_id=row["run"],
        node=row["node"],
        reachable=row["state"] not in FINAL and row["node_state"] in (None, "connected"),
        exit_code=None if is_parked(row) else row["exit_code"],
        detail=_detail(row, failed),
        presence=presence(row),
        seen=row["seen"],
        direct=bool(row["direct"]),
        profile=identities.profile(row),
        last_turn=turn(row["last_turn"]),
        error=failed,
        turn_began=row["turn_began"],
        turns_known=turns_known(row),
        spawned_by=row["spawned_by"],
        parking=shown_state(row) == "parking",
        parked=is_parked(row),
        older_tool=bool(row["older_tool"]) and row["state"] not in GONE,
    )


def search(db: Session, caller: Caller, run: str, q: str | None) -> list[Agent]:
    """Return a run's agents; with `q`, those whose name, label, role or profile holds every word of it."""
    found = matching(members.rows_of_run(db, run), q)
    return found if caller.is_operator else list(map(for_agents, found))
