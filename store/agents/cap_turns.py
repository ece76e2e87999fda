"""The turns that a run's cap interrupts, and continuing their agents once it is raised."""

from ...rules.refusal import Refusal
from ..db.models import Launch, Member, Node, Run
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import member_views
from . import turns

_STRANDED = ""

_CAPPED = Run.select(Run.id).where(Run.state == "open", Run.capped)
_THIS = (Member.run == slot("run")) & (Member.name == slot("name"))
_MEMBERS = Member.select(Member.run, Member.name, Member.label, Member.turn_began, Member.last_turn)
_UNPARKED = _MEMBERS.where(Member.parking.is_null())
_IN_TURN = _MEMBERS.where(Member.run.in_(_CAPPED), Member.turn_began.is_null(False))

_RUNNING = Statement(_IN_TURN.where(Member.run == slot("run")))
_TO_INTERRUPT = Statement(
    _IN_TURN.join(Launch, on=Launch.name == Member.name)
    .join(Node, on=Node.name == Launch.node)
    .where(Node.state == "connected", Member.state != "stopping")
)
_MARK = Statement(Member.update(cap_turn=Member.turn_began).where(_THIS, Member.turn_began.is_null(False)))
_SET = Statement(Member.update(**slots("cap_turn")).where(_THIS))
_TO_CONTINUE = Statement(
    _UNPARKED.where(Member.cap_turn > _STRANDED, Member.turn_began.is_null(), Member.run.not_in(_CAPPED))
)
_LEFT_STRANDED = Statement(_UNPARKED.where(Member.cap_turn == _STRANDED))


def running(db: Session, run: str) -> list[Row]:
    """Return the members that are in a turn although their run is at its cap."""
    return db.rows(_RUNNING, run=run)


def to_interrupt(db: Session) -> set[tuple[str, str, str]]:
    """Return the run, the agent and the start of each turn that runs beyond a cap and can be reached."""
    return {(row["run"], row["name"], row["turn_began"]) for row in db.rows(_TO_INTERRUPT)}


def mark(tx: Transaction, run: str, name: str) -> bool:
    """Note that the cap interrupts this agent's turn. Return False if that is no longer called for."""
    return bool(running(tx, run) and tx.change(_MARK, run=run, name=name))


def to_continue(db: Session) -> list[Row]:
    """Return the members whose marked turn has ended, and whose run is below its caps again."""
    return db.rows(_TO_CONTINUE)


def continue_all(tx: Transaction) -> None:
    """Tell those agents to go on, unless their turn ended by itself. It spends no wake."""
    for row in to_continue(tx):
        last, outcome = member_views.turn(row["last_turn"]), None
        if last and last.outcome == "interrupted":
            outcome = tx.attempt(lambda tx, row=row: turns.go_on(tx, row["name"], by_operator=True))
        if outcome and not isinstance(outcome, Refusal):
            raise outcome
        tx.change(_SET, run=row["run"], name=row["name"], cap_turn=_STRANDED if outcome else None)


def stranded(db: Session) -> list[Row]:
    """Return the members that could not be told to go on, and have begun no turn since."""
    return db.rows(_LEFT_STRANDED)
