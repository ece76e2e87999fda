"""Usage: the model calls of a run's agents, each counted once, and their totals."""

import re
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

from peewee import JOIN, SQL, Tuple, fn

from ...rules.link.reports import CallUsage
from ...rules.text.phrases import counted
from ...rules.work.usage import KINDS, ModelUsage, RunUsage
from ..db import models, topics
from ..db.sql import Row, Session, Statement, Transaction, slot, slots
from ..roster import member_views
from . import caps, prices

# Bounds on what a node says: of one call, and of one agent.
MOST_TOKENS, MOST_COST, LONGEST_MODEL = 10**9, 10_000, 100
MOST_MODELS, CALLS_KEPT = 32, 100_000
_OTHER_MODELS = "(other)"
_NAMED = 3

_CALL = models.ModelCall
_TOTAL, _MEMBER = models.Usage, models.Member
_NODE = Statement(models.Launch.select(models.Launch.node).where(models.Launch.name == slot("agent")))
_CAPPED = Statement(models.Run.select(models.Run.capped).where(models.Run.id == slot("run")))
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
_TOTALS = Statement(
    _TOTAL.select(_TOTAL.agent, _MEMBER.label, _TOTAL.model, *(getattr(_TOTAL, kind) for kind in KINDS))
    .select_extend(_TOTAL.cost, _TOTAL.calls, _TOTAL.unpriced_calls)
    .join(_MEMBER, on=(_MEMBER.run == _TOTAL.run) & (_MEMBER.name == _TOTAL.agent))
    .where(_TOTAL.run == slot("run"))
    .order_by(fn.COALESCE(_MEMBER.label, _MEMBER.name), _TOTAL.agent, _TOTAL.model)
)
_SINCE = Statement(
    _CALL.select(_CALL.agent, _MEMBER.label, _CALL.model, *(fn.SUM(getattr(_CALL, kind)) for kind in KINDS))
    .select_extend(fn.ROUND(fn.SUM(_CALL.cost), 9), fn.COUNT(SQL("*")), fn.SUM(_CALL.cost.is_null()))
    .join(_MEMBER, on=(_MEMBER.run == _CALL.run) & (_MEMBER.name == _CALL.agent))
    .where(_CALL.run == slot("run"), _CALL.at >= slot("since"))
    .group_by(_CALL.model, _CALL.agent)
)
_UNPRICED: Any = fn.SUM(_TOTAL.unpriced_calls)
_UNPRICED_CALLS = Statement(
    _MEMBER.select(_MEMBER, models.Identity.kind, _UNPRICED.alias("unpriced"))
    .join(models.Identity, on=models.Identity.name == _MEMBER.name)
    .join_from(
        _MEMBER, _TOTAL, JOIN.LEFT_OUTER, on=(_MEMBER.run == _TOTAL.run) & (_MEMBER.name == _TOTAL.agent)
    )
    .where(_MEMBER.run == slot("run"))
    .group_by(_MEMBER.name)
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
    number, was_capped = sum(known.values()) + 1, tx.value(_CAPPED, run=run)
    tx.insert(_ADD, run=run, number=number, at=at, model=model, cost=cost, **source, **tokens)
    tx.change(_FORGET, run=run, agent=agent, number=number - CALLS_KEPT)
    tx.topics.add(topics.USAGE)
    if tx.value(_CAPPED, run=run) != was_capped:
        caps.announce(tx, run)


def by_model(db: Session, run: str, since: str | None = None) -> list[ModelUsage]:
    """Return the totals of each agent and model; with `since`, of the kept calls from that time on."""
    return [ModelUsage(*row) for row in db.rows(_SINCE if since else _TOTALS, run=run, since=since)]


def of_run(db: Session, run: Row) -> RunUsage:
    """Return a run's totals and caps, and the agents that they leave out."""
    agents = db.rows(_UNPRICED_CALLS, run=run["id"])
    unpriced = {it["name"]: it["label"] or it["name"] for it in agents if it["unpriced"]}
    silent = (it for it in agents if it["unpriced"] is None and _may_have_worked(it))
    unmeasured = {it["name"]: it["label"] or it["name"] for it in silent}
    caveats = [
        f"Not counted, having reported no usage: {some(unmeasured.values())}." if unmeasured else "",
        f"The cost leaves out calls with no known price, by {some(unpriced.values())}." if unpriced else "",
    ]
    figures = run["tokens"], run["cost"], run["max_tokens"], run["max_cost"], bool(run["capped"])
    return RunUsage(*figures, [*unpriced], [*unmeasured], " ".join(filter(None, caveats)))


def some(agents: Iterable[str]) -> str:
    """Name a few agents, and count the others."""
    names = sorted(agents)
    more = f" and {counted(len(names) - _NAMED, 'other')}" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more


def _may_have_worked(member: Row) -> bool:
    return bool(member["last_turn"] or member["turn_began"] or not member_views.turns_known(member))


def _bounded(call: CallUsage) -> CallUsage:
    """Bring a node's figures into range. A cost of 0 is dropped: runtimes give it when they know no price."""
    return replace(
        call,
        model=re.sub(r"[^ -~]", "?", call.model[:LONGEST_MODEL]) or "(unknown)",
        cost=call.cost if call.cost and 0 < call.cost <= MOST_COST else None,
        **{kind: min(max(getattr(call, kind), 0), MOST_TOKENS) for kind in KINDS},
    )
