"""Gathers the digest."""

from ...rules.limits import Limits
from ...rules.records import Digest, Run, RunDigest
from ...rules.states import FINAL
from ..db.sql import Session
from ..roster import member_views, members
from ..runs import runs, usage
from . import concerns


def gather(db: Session, limits: Limits, run: str | None, since: str | None) -> Digest:
    """Return the digest of one run, or of the open runs and of the closed ones that worked after `since`."""
    needs = [it for it in concerns.every(db, limits) if run is None or it.run_id in (run, None)]
    if run:
        return Digest(since, needs, [_of_run(db, runs.view(db, runs.by_id(db, run)), since)])
    parts = (_of_run(db, it, since) for it in runs.every(db) if it.state == "open" or since)
    return Digest(since, needs, [it for it in parts if it.run.state == "open" or it.agents])


def _of_run(db: Session, run: Run, since: str | None) -> RunDigest:
    """With `since`, leave out the agents that have gone for good and did nothing from then on."""
    used = usage.by_model(db, run.id, since)
    agents = [member_views.view(row) for row in members.rows_of_run(db, run.id)]
    if since:
        worked = {it.agent for it in used}
        worked |= {it.name for it in agents if it.last_turn and it.last_turn.ended >= since}
        agents = [it for it in agents if it.state not in FINAL or it.name in worked]
    return RunDigest(run, agents, used)
