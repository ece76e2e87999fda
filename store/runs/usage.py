"""Usage: the model calls of a run's agents, each counted once, and their totals."""

import re
from dataclasses import replace
from hashlib import sha256

from peewee import Tuple

from ...rules.link.reports import CallUsage
from ..db import models
from ..db.sql import Statement, Transaction, slot, slots
from . import prices

KINDS = ("input", "output", "cache_read", "cache_write")
# Bounds on what a node says: of one call, and of one agent.
MOST_TOKENS, MOST_COST, LONGEST_MODEL = 10**9, 10_000, 100
MOST_MODELS, CALLS_KEPT = 32, 100_000
_OTHER_MODELS = "(other)"

_CALL = models.ModelCall
_TOTAL = models.Usage
_NODE = Statement(models.Launch.select(models.Launch.node).where(models.Launch.name == slot("agent")))
_SAME_TOKENS = Tuple(*(getattr(_CALL, kind) for kind in KINDS)) == Tuple(*map(slot, KINDS))
_COUNTED = Statement(
    _CALL.select(_CALL.number).where(
        _CALL.key == slot("key"), (_CALL.agent == slot("agent")) | (_CALL.node == slot("node")) | _SAME_TOKENS
    )
)
_CALLS_BY_MODEL = Statement(
    _TOTAL.select(_TOTAL.model, _TOTAL.calls).where(_TOTAL.run == slot("run"), _TOTAL.agent == slot("agent"))
)
_ADD = Statement(
    _CALL.insert(**slots("run", "agent", "number", "node", "key", "at", "model", *KINDS, "cost"))
)
_FORGET = Statement(
    _CALL.delete().where(
        _CALL.run == slot("run"), _CALL.agent == slot("agent"), _CALL.number == slot("number")
    )
)


def record(tx: Transaction, run: str, agent: str, key: str, usage: CallUsage, at: str) -> None:
    """Count a model call, unless it was counted for this agent or for one whose conversation it forked.

    Another node's call is the same only if its tokens are too, so a guessed key cannot hide a call.
    """
    call = _bounded(usage)
    tokens = {kind: getattr(call, kind) for kind in KINDS}
    key = sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]
    source = {"agent": agent, "node": tx.value(_NODE, agent=agent), "key": key}
    if not (call.cost or any(tokens.values())) or tx.row(_COUNTED, **source, **tokens):
        return
    known = {model: calls for model, calls in tx.rows(_CALLS_BY_MODEL, run=run, agent=agent)}  # noqa: C416
    if call.model in known or len(known) < MOST_MODELS:
        model, cost = call.model, call.cost or prices.estimate(call, at)
    else:
        model, cost = _OTHER_MODELS, call.cost
    number = sum(known.values()) + 1
    tx.insert(_ADD, run=run, number=number, at=at, model=model, cost=cost, **source, **tokens)
    tx.change(_FORGET, run=run, agent=agent, number=number - CALLS_KEPT)


def _bounded(call: CallUsage) -> CallUsage:
    """Bring a node's figures into range. A cost of 0 is dropped: runtimes give it when they know no price."""
    return replace(
        call,
        model=re.sub(r"[^ -~]", "?", call.model[:LONGEST_MODEL]) or "(unknown)",
        cost=call.cost if call.cost and 0 < call.cost <= MOST_COST else None,
        **{kind: min(max(getattr(call, kind), 0), MOST_TOKENS) for kind in KINDS},
    )
