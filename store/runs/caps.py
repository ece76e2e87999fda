"""A run's caps on tokens and cost. The column `run.capped` says whether either is reached."""

from peewee import fn

from ...rules.authority import Caller
from ...rules.work.usage import ChangeCaps, check_caps
from ..db import audit, topics
from ..db.models import Run
from ..db.sql import Statement, Transaction, slot
from ..mail import wakes

_CAPS = ("max_tokens", "max_cost")
_THIS_RUN = Run.id == slot("run")
_REMOVE = Statement(Run.update(**dict.fromkeys(_CAPS)).where(_THIS_RUN))
_SET = Statement(
    Run.update(**{cap: fn.COALESCE(slot(cap), getattr(Run, cap)) for cap in _CAPS}).where(_THIS_RUN)
)


def change(tx: Transaction, caller: Caller, run: str, request: ChangeCaps) -> None:
    check_caps(request.max_tokens, request.max_cost)
    caps = {cap: getattr(request, cap) for cap in _CAPS}
    if request.remove:
        tx.change(_REMOVE, run=run)
    tx.change(_SET, run=run, **caps)
    wakes.release(tx, run)
    announce(tx, run)
    changes = ["remove"] * request.remove + [f"{cap} {most}" for cap, most in caps.items() if most]
    audit.record(tx, caller, "run.cap", run, ", ".join(changes))


def announce(tx: Transaction, run: str) -> None:
    """Tell the run's adapters, and the service that interrupts turns, that `run.capped` may have changed."""
    wakes.announce(tx, run)
    tx.topics.add(topics.AGENTS)
