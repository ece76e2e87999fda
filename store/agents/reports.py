"""Takes in an agent's reports: bounds each one, drops repeats, and records it with its feature."""

from datetime import UTC, datetime

from peewee import fn

from ...rules.link.report_limits import bounded
from ...rules.link.reports import Report as AgentReport
from ...rules.link.wire import StoredReport
from ...rules.refusal import Refusal
from ..db import topics
from ..db.models import Report
from ..db.sql import Row, Statement, Transaction, slot, slots
from ..roster import members
from ..runs import usage
from . import approvals, turns

REMEMBERED = 10_000  # keys for each agent

_MINE = (Report.run == slot("run")) & (Report.agent == slot("agent"))
_LAST = Statement(Report.select(fn.MAX(Report.number)).where(_MINE))
_ADD = Statement(Report.insert(**slots("agent", "key", "run", "number")).on_conflict_ignore())
_FORGET = Statement(Report.delete().where(_MINE, Report.number <= slot("number")))


def record(tx: Transaction, run: str, agent: str, reports: list[AgentReport]) -> None:
    """Record an agent's reports in order. One that is malformed or refused holds up no other."""
    if not reports or not members.current(tx, agent):
        return
    for report in filter(None, map(bounded, reports)):
        outcome = tx.attempt(lambda tx, report=report: _record(tx, run, agent, report))
        if isinstance(outcome, Exception) and not isinstance(outcome, Refusal):
            raise outcome


def record_stored(tx: Transaction, launch: Row, stored: list[StoredReport]) -> None:
    """Record a launched agent's reports, less the prompts and turns that an earlier attempt left open."""
    current = [each.report for each in stored if each.attempt >= launch["attempt"] or not _opens(each.report)]
    record(tx, launch["run"], launch["name"], current)


def _opens(report: AgentReport) -> bool:
    return bool(report.prompt or (report.turn and report.turn.state == "started"))


def _record(tx: Transaction, run: str, agent: str, report: AgentReport) -> None:
    # A node's clock may be ahead.
    at = min(datetime.fromtimestamp(report.at, UTC).isoformat(timespec="milliseconds"), tx.now)
    if report.usage:
        usage.record(tx, run, agent, report.key, report.usage, at)  # it drops repeats, across agents too
    elif not _is_new(tx, run, agent, report.key):
        return
    elif report.turn:
        turns.record(tx, run, agent, report.turn, at)
    elif report.prompt:
        approvals.opened(tx, run, agent, report.prompt, at)
    elif report.closed:
        approvals.closed(tx, run, agent, report.closed)
    if report.prompt or (report.turn and report.turn.state == "failed"):
        tx.topics.add(topics.CONCERNS)


def _is_new(tx: Transaction, run: str, agent: str, key: str) -> bool:
    number = (tx.value(_LAST, run=run, agent=agent) or 0) + 1
    tx.change(_FORGET, run=run, agent=agent, number=number - REMEMBERED - 1)
    return bool(tx.change(_ADD, agent=agent, key=key, run=run, number=number))
