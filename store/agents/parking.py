"""Parking: an agent's processes end, and all else is kept until it is resumed.

A member's `parking` is `asked` until its node has ended the processes, and then `done`.
"""

from ..db import topics
from ..db.models import Member
from ..db.sql import Row, Statement, Transaction, slot, slots
from ..roster import member_views
from . import restarts

_THIS = (Member.run == slot("run")) & (Member.name == slot("name"))
_ASK = Statement(Member.update(parking="asked", turn_at_parking=Member.last_turn).where(_THIS))
_SET = Statement(Member.update(**slots("parking")).where(_THIS))


def ask(tx: Transaction, launch: Row) -> None:
    tx.change(_ASK, run=launch["run"], name=launch["name"])
    tx.topics.update((topics.AGENTS, topics.mailbox(launch["name"])))


def confirm(tx: Transaction, launch: Row, attempt: int) -> None:
    """Record that the node has ended this attempt, unless the agent was resumed or stopped meanwhile."""
    if launch["parking"] and launch["attempt"] == attempt:
        tx.change(_SET, run=launch["run"], name=launch["name"], parking="done")
        tx.topics.add(topics.AGENTS)


def end(tx: Transaction, launch: Row) -> None:
    tx.change(_SET, run=launch["run"], name=launch["name"], parking=None)


def note_exit(tx: Transaction, launch: Row) -> None:
    """Have the agent told to go on once it is resumed, if its work was cut short.

    This follows its last reports, so a turn that it completed while its node was down does not count.
    """
    last = member_views.turn(launch["last_turn"])
    was_cut = last and last.outcome == "interrupted" and launch["last_turn"] != launch["turn_at_parking"]
    is_busy = launch["old_bridge"] and launch["presence"] in ("busy", "approval")
    if launch["go_on"] or launch["turn_began"] or launch["error"] or was_cut or is_busy:
        restarts.set_go_on(tx, launch["name"], "operator")
