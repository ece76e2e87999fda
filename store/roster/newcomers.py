"""Adding a member to a run. Its label must be free, and the run must not be finishing."""

from ...rules.refusal import Refusal
from ...rules.states import AgentState
from ..db import topics
from ..db.models import Member, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots, timestamp
from . import members

_FINISH_SECONDS = 600

_ADD = Statement(
    Member.insert(**slots("run", "name", "label", "state", "may_wake", "direct")).on_conflict_replace()
)
_FINISHING = Statement(Run.select().where(Run.id == slot("run"), Run.finishing > slot("since")))
_FORGET_FINISH = Statement(
    Run.update(finishing=None).where(Run.id == slot("run"), Run.state == "open", Run.finishing.is_null(False))
)


def being_finished(db: Session, run: str) -> Row | None:
    """Return the run if a finish keeps newcomers out. An interrupted finish does so for ten minutes."""
    return db.row(_FINISHING, run=run, since=timestamp(-_FINISH_SECONDS))


def forget_finish(tx: Transaction, run: str) -> None:
    tx.change(_FORGET_FINISH, run=run)


def enrol(
    tx: Transaction,
    run: str,
    name: str,
    label: str | None,
    state: AgentState,
    *,
    may_wake: bool = False,
    direct: bool = False,
) -> None:
    if ending := being_finished(tx, run):
        remedy = f"Use another run. If the finish was interrupted, `{ending['resume']}` resumes it."
        cause = f"The run {ending['name']} is being finished, and takes nobody new."
        raise Refusal("run-finishing", cause, remedy)
    forget_finish(tx, run)  # one that was interrupted long ago: the run is in use again
    members.check_label(tx, run, label)
    tx.insert(_ADD, run=run, name=name, label=label, state=state, may_wake=may_wake, direct=direct)
    tx.topics.add(topics.AGENTS)
