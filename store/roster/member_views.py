"""Members as callers see them, with their presence."""

from ...rules.activity import actor_uri
from ...rules.authority import Caller
from ...rules.roster import Agent, Presence, Whoami
from ...rules.states import FINAL, GONE
from ...rules.text.search import holds_every_word
from ..db.sql import Row, Session, timestamp
from . import identities, members

_AWAY_AFTER_SECONDS = 120


def whoami(db: Session, caller: Caller, hub: str) -> Whoami:
    uri = actor_uri(hub, caller.name)
    if me := members.current(db, caller.name):
        return Whoami(caller.name, caller.kind, me["role"], [], me["run_name"], me["run"], me["label"], uri)
    role = "admin" if caller.is_operator else "agent"
    return Whoami(caller.name, caller.kind, role, list(caller.scopes), None, None, None, uri)


def matching(rows: list[Row], words: str | None) -> list[Agent]:
    facts = ("name", "label", "role", "purpose", "model", "project", "machine")
    return [view(row) for row in rows if holds_every_word(words or "", *(row[fact] for fact in facts))]


def presence(row: Row) -> Presence:
    if row["state"] in GONE:
        return "gone"
    if row["kind"] == "launched":
        unreachable = row["node_state"] != "connected" or row["state"] == "unknown"
        return "unreachable" if unreachable else row["presence"] or "running"
    return "away" if (row["seen"] or "") < timestamp(-_AWAY_AFTER_SECONDS) else row["presence"] or "active"


def view(row: Row) -> Agent:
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
        exit_code=row["exit_code"],
        detail=row["detail"],
        presence=presence(row),
        seen=row["seen"],
        direct=bool(row["direct"]),
        profile=identities.profile(row),
    )


def search(db: Session, caller: Caller, run: str, q: str | None) -> list[Agent]:
    """Return a run's agents; with `q`, those whose name, label, role or profile holds every word of it."""
    return matching(members.rows_of_run(db, run), q)
