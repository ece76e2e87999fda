"""Gathers the digest."""

from ...rules.authority import Caller
from ...rules.limits import Limits
from ...rules.records import Digest, Run, RunDigest
from ...rules.states import FINAL
from ..db.sql import Session, timestamp
from ..mail import deliveries, messages
from ..roster import member_views, members
from ..runs import landings, runs, saves, tasks, usage
from . import concern_rows, concerns, incidents, question_concerns

_MOST_INCIDENTS, _MOST_QUESTIONS = 20, 10


def gather(db: Session, caller: Caller, limits: Limits, run: str | None, since: str | None) -> Digest:
    """Return the digest of one run, or of the open runs and of the closed ones that worked after `since`."""
    survey = concerns.survey_hub(db, limits)
    needs = [it for it in concern_rows.identified(db, survey) if run is None or it.run_id in (run, None)]
    listed = {(key.run, key.subject) for key in survey.found if key.kind == "question"}
    if run:
        parts = [_of_run(db, caller, runs.view(db, runs.by_id(db, run)), since, listed)]
    else:
        found = (
            _of_run(db, caller, it, since, listed) for it in runs.every(db) if it.state == "open" or since
        )
        parts = [it for it in found if it.run.state == "open" or it.agents]
    shown = {None, *(it.run.id for it in parts)}
    start = since or min((it.run.created for it in parts), default=timestamp())
    over = [it for it in incidents.since(db, start) if it.run_id in shown]
    latest, unread = over[-_MOST_INCIDENTS:], deliveries.unread_count(db, caller.name)
    return Digest(since, needs, parts, latest, len(over) - len(latest), unread)


def _of_run(
    db: Session, caller: Caller, run: Run, since: str | None, listed: set[tuple[str | None, str]]
) -> RunDigest:
    """With `since`, leave out the agents that have gone for good and did nothing from then on."""
    used = usage.by_model(db, run.id, since)
    agents = [member_views.view(row) for row in members.rows_of_run(db, run.id)]
    if since:
        worked = {it.agent for it in used} | landings.askers(db, run.id, since)
        worked |= {it.name for it in agents if it.last_turn and it.last_turn.ended >= since}
        agents = [it for it in agents if it.state not in FINAL or it.name in worked]
    positions = question_concerns.unanswered(db, run.id, _MOST_QUESTIONS + len(listed))
    asked = (messages.view(row) for position in positions if (row := messages.at(db, caller, position)))
    questions = [it for it in asked if (run.id, it.id) not in listed][:_MOST_QUESTIONS]
    shown = {it.name for it in agents}
    changes = [it for it in saves.changes(db, run.id) if it.agent in shown]
    refused = [it for it in landings.last_refused(db, run.id, since) if it.asker in shown]
    ended = landings.counts(db, run.id, since)
    return RunDigest(run, agents, used, questions, changes, tasks.summary(db, run.id), ended, refused)
