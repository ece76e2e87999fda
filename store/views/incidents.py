"""Finds what went wrong and is over: the concerns that have ended, and the restarts."""

from peewee import fn

from ...rules.roster import HUB
from ...rules.work.concerns import Incident
from ..db.models import Audit, Concern, Launch, Member, Run
from ..db.sql import Session, Statement, slot
from ..roster import members
from .concern_survey import EXPLAINED

_AUDIT_ENTRIES = 5000  # the newest, so that the search stays as short as history grows
_RESTARTS = {"agent.resume": "resumed", "agent.restart": "restarted", "agent.continue": "told to continue"}

# A request, a question and a pause are no faults.
_ENDED = Statement(
    Concern.select(Concern.started, Concern.ended, Concern.cause, Concern.run, Concern.agent)
    .where(Concern.ended >= slot("since"), Concern.kind.not_in(["approval", "question"]))
    .where(Concern.subject.not_in(["paused", EXPLAINED]))
)
_RESTARTED = Statement(
    Audit.select(Audit.ts, Audit.operator, Audit.action, Member.name, Member.label, Member.run)
    .select_extend(Run.name.alias("run_name"))
    .join_from(Audit, Launch, on=Launch.name == Audit.target)
    .join_from(Launch, Member, on=(Member.run == Launch.run) & (Member.name == Launch.name))
    .join_from(Member, Run, on=Run.id == Member.run)
    .where(Audit.id > Audit.select(fn.MAX(Audit.id) - _AUDIT_ENTRIES))
    .where(Audit.ts >= slot("since"), Audit.action.in_(list(_RESTARTS)))
)


def since(db: Session, moment: str) -> list[Incident]:
    """Return the incidents that were not over before that time, oldest first."""
    found = [Incident(*row) for row in db.rows(_ENDED, since=moment)]
    for row in db.rows(_RESTARTED, since=moment):
        by = "the hub" if row["operator"] == HUB else row["operator"]
        text = f"{members.known_as(row)} was {_RESTARTS[row['action']]} by {by}."
        found.append(Incident(row["ts"], None, text, row["run"], row["name"]))
    return sorted(found, key=lambda it: it.started)
